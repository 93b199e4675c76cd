"""The venvs that are made inside a sandbox: the student's, a build's, and the one that `sys.executable` starts."""

import contextlib
import os
import sys
from pathlib import Path

from chalk.author.attempt import Attempt
from chalk.proctor.student import as_student, seat, student_id
from chalk.protocol import layout


def make_students_venv(*, is_built: bool) -> None:
    """It is a few small files, and borrows its packages from the judge's."""
    venv = Path(layout.STUDENT_VENV)
    if not venv.parent.exists():
        venv.parent.mkdir()
        os.chown(venv.parent, student_id(), student_id())
    if not (is_built and venv.exists()):
        with as_student():
            _write_venv(venv, _borrowing_from(layout.BUILT if is_built else layout.JUDGE_VENV))
            (venv / ".gitignore").write_text("*\n", encoding="utf-8")
            activation = f'export VIRTUAL_ENV={venv} PATH="{venv}/bin:$PATH"\n'
            (venv / "bin/activate").write_text(activation, encoding="utf-8")
    seat.env["PATH"] = f"{venv}/bin:{layout.JUDGE_VENV}/student-bin:{seat.env['PATH']}"
    seat.env["VIRTUAL_ENV"] = str(venv)


def prepare_to_build(*, has_venv: bool) -> None:
    """Send what `build_cmd` installs to a folder that later sandboxes get read-only, so that judges can rely on it."""
    venv = Path(layout.BUILT)
    os.chown(venv, student_id(), student_id())
    if has_venv:
        with as_student():
            _write_venv(venv, _borrowing_from(layout.JUDGE_VENV))
            # As in the judge's venv, `python` is a script that keeps the student's modules from shadowing a library.
            (venv / "bin/interpreter").symlink_to(layout.PYTHON)
            python = Path(layout.JUDGE_VENV, "bin/python").read_text(encoding="utf-8")
            python = python.replace(layout.JUDGE_VENV, layout.BUILT)
            pip = python.replace('"$@"', '-m pip "$@"')
            for name, script in {"python": python, "python3": python, "pip": pip, "pip3": pip}.items():
                program = venv / "bin" / name
                program.unlink(missing_ok=True)
                program.write_text(script, encoding="utf-8")
                program.chmod(0o755)
        seat.env["PATH"] = f"{layout.JUDGE_VENV}/bin:{seat.env['PATH']}"
        seat.env |= {"VIRTUAL_ENV": layout.BUILT, "UV_PROJECT_ENVIRONMENT": layout.BUILT}
    seat.env["npm_config_prefix"] = layout.BUILT
    use_built_packages(has_venv=has_venv)


def use_built_packages(*, has_venv: bool) -> None:
    seat.env["PATH"] = f"{layout.BUILT}/bin:{seat.env['PATH']}"
    seat.judges_programs = f"{layout.BUILT}/bin:"
    if has_venv:
        Attempt.venv = Path(layout.BUILT)
    else:
        seat.env["PYTHONUSERBASE"] = layout.BUILT  # This is where the image's pip installs for a user.


def _borrowing_from(venv: str) -> str:
    return f"import site; site.addsitedir('{venv}/{layout.VENV_PACKAGES}')"


def share_root_venv() -> None:
    """Make `sys.executable` a Python that imports what this one does, as far as its user may read it."""
    venv = Path(layout.ROOTS_PYTHON)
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
