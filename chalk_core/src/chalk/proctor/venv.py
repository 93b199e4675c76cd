"""The two venvs that are made inside a sandbox: the student's, and the one that `sys.executable` starts."""

import contextlib
import os
import sys
from pathlib import Path

from chalk.proctor.student import as_student, seat, student_id
from chalk.protocol import layout


def make_venv() -> None:
    """The student's own venv. It is a few small files, and borrows its packages from the judge's."""
    venv = Path(layout.STUDENT_VENV)
    if not venv.parent.exists():
        venv.parent.mkdir()
        os.chown(venv.parent, student_id(), student_id())
    with as_student():
        _write_venv(venv, f"import site; site.addsitedir('{layout.JUDGE_VENV}/{layout.VENV_PACKAGES}')")
        (venv / ".gitignore").write_text("*\n", encoding="utf-8")
        (venv / "bin/activate").write_text(f'export VIRTUAL_ENV={venv} PATH="{venv}/bin:$PATH"\n', encoding="utf-8")
    seat.env["PATH"] = f"{venv}/bin:{layout.JUDGE_VENV}/student-bin:{seat.env['PATH']}"
    seat.env["VIRTUAL_ENV"] = str(venv)


def share_root_venv() -> None:
    """Make `sys.executable` a Python that imports what this one does, as far as its user may read it."""
    venv = Path(layout.SCRATCH, "python")
    _write_venv(venv, "\n".join(sys.path))
    sys.executable = str(venv / "bin/python")


def _write_venv(venv: Path, paths: str) -> None:
    (venv / layout.VENV_PACKAGES).mkdir(parents=True, exist_ok=True)
    (venv / "bin").mkdir(exist_ok=True)
    (venv / "pyvenv.cfg").write_text(layout.VENV_CONFIG, encoding="utf-8")
    (venv / layout.VENV_PACKAGES / "chalk.pth").write_text(paths + "\n", encoding="utf-8")
    for name in ("python", "python3"):
        with contextlib.suppress(FileExistsError):
            (venv / "bin" / name).symlink_to(layout.PYTHON)
