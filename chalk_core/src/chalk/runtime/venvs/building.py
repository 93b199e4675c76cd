"""The packages that are mounted in a sandbox: the project's in the root venv, and the student's."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from chalk.protocol import layout
from chalk.runtime.cache import cached, fingerprint
from chalk.runtime.venvs.copying import copy_installed, pips_wheel, write_script
from chalk.runtime.venvs.installed import distributions
from chalk.runtime.venvs.installing import install

# The judge's Python is started with -P, so that nothing in the student's folder shadows a library. This puts
# that folder back, last, so that the student's own modules still import.
_SITECUSTOMIZE = """\
import os, sys
if not sys.flags.isolated:
    script = sys.argv[0] not in ("", "-", "-c", "-m")
    sys.path.append(os.path.dirname(os.path.realpath(sys.argv[0])) if script else os.getcwd())
"""


def judge_venv(requirements: Sequence[str], platform: str | None) -> Path:
    """A read-only venv with the student's packages. Judges run it, and the student's own venv imports from it."""

    def build(venv: Path) -> None:
        packages = venv / layout.VENV_PACKAGES
        for folder in (packages, venv / "bin", venv / "student-bin"):
            folder.mkdir(parents=True)
        # What a package needs can differ by platform, and Chalk's environment has only what it needs on this one.
        if requirements and (platform or not copy_installed(requirements, packages)):
            install(requirements, packages, platform)
        if not (packages / "pip").exists():
            _add_pip(packages)
        (packages / "sitecustomize.py").write_text(_SITECUSTOMIZE, encoding="utf-8")
        (venv / "pyvenv.cfg").write_text(layout.VENV_CONFIG, encoding="utf-8")
        (venv / "bin/interpreter").symlink_to(layout.PYTHON)
        programs = {"bin/python": f'#!/bin/sh\nexec {layout.JUDGE_VENV}/bin/interpreter -P "$@"\n'.encode()}
        programs["bin/python3"] = programs["bin/python"]
        for script in packages.glob("bin/*"):
            body = script.read_bytes()
            is_python = body.startswith(b"#!") and os.fsencode(sys.executable) in body[:4096]
            for place, home in (("bin", layout.JUDGE_VENV), ("student-bin", layout.STUDENT_VENV)):
                shebang = f"#!{home}/bin/python\n#".encode() if is_python else b""
                programs[f"{place}/{script.name}"] = shebang + body
        for name, body in programs.items():
            (venv / name).write_bytes(body)
            (venv / name).chmod(0o755)

    return cached("venv", (sorted(requirements), platform, sys.version, fingerprint([Path(__file__)])), build)


def _add_pip(packages: Path) -> None:
    """As `python -m venv` does. It is left uncompiled, as that would take seconds and few students run it."""
    wheel = pips_wheel()
    if wheel:
        shutil.unpack_archive(wheel, packages, "zip")
        for name in ("pip", "pip3"):
            write_script(packages / "bin" / name, "pip._internal.cli.main", "main")


def root_dependencies(requirements: Sequence[str], platform: str | None) -> Path:
    """What the project needs beyond Chalk's environment, at versions that agree with it."""
    pins = sorted({f"{each.name}=={each.version}" for each in distributions() if "+" not in each.version})

    def build(folder: Path) -> None:
        constraints = folder.parent / "constraints.txt"
        constraints.write_text("\n".join(pins), encoding="utf-8")
        install(requirements, folder, platform, "--constraint", str(constraints))

    return cached("dependencies", (sorted(requirements), platform, sys.version, pins), build)
