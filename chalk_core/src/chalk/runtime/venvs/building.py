"""Installing packages for a sandbox: the project's in the root venv, and the student's."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from chalk.protocol import layout
from chalk.protocol.errors import Fault
from chalk.runtime.cache import cached, fingerprint
from chalk.runtime.venvs.installed import distributions

# The judge's Python is started with -P, so that nothing in the student's folder shadows a library. This puts
# that folder back, last, so that the student's own modules still import.
_SITECUSTOMIZE = """\
import os, sys
if not sys.flags.isolated:
    script = sys.argv[0] not in ("", "-", "-c", "-m")
    sys.path.append(os.path.dirname(os.path.realpath(sys.argv[0])) if script else os.getcwd())
"""


def install(requirements: Sequence[str], target: Path, platform: str | None, *options: str) -> None:
    """Install packages into a folder, for this Python on this machine, or on `platform` as uv names it."""
    from uv import find_uv_bin

    command = [find_uv_bin(), "pip", "install", "--quiet", "--python", sys.executable, "--target", str(target)]
    command += ["--compile-bytecode", "--link-mode=copy", *options]
    command += ["--python-platform", platform] if platform else []
    done = subprocess.run([*command, "--", *requirements], capture_output=True, text=True, check=False)
    if done.returncode:
        raise Fault(f"Could not install {', '.join(requirements)}:\n{done.stderr.strip()}")


def judge_venv(requirements: Sequence[str], platform: str | None) -> Path:
    """A read-only venv with the student's packages. Judges run it, and the student's own venv borrows it."""

    def build(venv: Path) -> None:
        packages = venv / layout.VENV_PACKAGES
        for folder in (packages, venv / "bin", venv / "student-bin"):
            folder.mkdir(parents=True)
        if requirements:
            install(requirements, packages, platform)
        (packages / "sitecustomize.py").write_text(_SITECUSTOMIZE, encoding="utf-8")
        (venv / "pyvenv.cfg").write_text(layout.VENV_CONFIG, encoding="utf-8")
        (venv / "bin/interpreter").symlink_to(layout.PYTHON)
        programs = {"bin/python": f'#!/bin/sh\nexec {layout.JUDGE_VENV}/bin/interpreter -P "$@"\n'.encode()}
        programs["bin/python3"] = programs["bin/python"]
        for script in packages.glob("bin/*"):
            body = script.read_bytes()
            for place, home in (("bin", layout.JUDGE_VENV), ("student-bin", layout.STUDENT_VENV)):
                is_python = body.startswith(b"#!") and os.fsencode(sys.executable) in body[:4096]
                shebang = f"#!{home}/bin/python\n#".encode() if is_python else b""
                programs[f"{place}/{script.name}"] = shebang + body
        for name, body in programs.items():
            (venv / name).write_bytes(body)
            (venv / name).chmod(0o755)

    return cached("venv", (sorted(requirements), platform, sys.version, fingerprint([Path(__file__)])), build)


def root_dependencies(requirements: Sequence[str], platform: str | None) -> Path:
    """What the project needs beyond Chalk's environment, at versions that agree with it."""
    pins = sorted({f"{each.name}=={each.version}" for each in distributions() if "+" not in each.version})

    def build(folder: Path) -> None:
        (constraints := folder.parent / "constraints.txt").write_text("\n".join(pins), encoding="utf-8")
        install(requirements, folder, platform, "--constraints", str(constraints))

    return cached("dependencies", (sorted(requirements), platform, sys.version, pins), build)
