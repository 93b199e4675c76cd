"""Installing packages from an index."""

import importlib.util
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from chalk.protocol.errors import Fault
from chalk.runtime.venvs.copying import pips_wheel


def install(requirements: Sequence[str], target: Path, platform: str | None, *options: str) -> None:
    """Install packages into a folder, for this Python on this machine, or on `platform` as uv names it.

    `options` must mean the same to uv and to pip.
    """
    from uv import find_uv_bin

    from chalk.runtime.venvs import indexes

    settings = indexes.pips_settings()
    arguments = ["--quiet", "--target", str(target), *options, "--", *requirements]
    uv = [find_uv_bin(), "pip", "install", "--python", sys.executable, "--compile-bytecode", "--link-mode=copy"]
    if platform:
        uv += ["--python-platform", platform]
    if "no-index" in settings:
        uv.append("--no-index")
    variables = {"UV_TLS_CA_STORE": "system,bundled", **os.environ, **indexes.as_uv_variables(settings)}
    failure = _run([*uv, *arguments], variables)
    if failure and settings and not platform:
        # pip gets past things that stop uv, such as one index of several being down.
        pip = [*_pip(), "install", "--no-user", "--no-input", "--upgrade"]
        if not _run([*pip, *arguments], {**os.environ, "PIP_REQUIRE_VIRTUALENV": "0"}):
            return
    if failure:
        raise Fault(f"Could not install {', '.join(requirements)}:\n{failure}")


def _pip() -> list[str]:
    wheel = pips_wheel()
    if wheel and not importlib.util.find_spec("pip"):
        return [sys.executable, "-P", str(wheel / "pip")]
    return [sys.executable, "-P", "-m", "pip"]


def _run(command: list[str], env: Mapping[str, str]) -> str | None:
    """Why the command failed, if it did."""
    done = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        return done.stderr.strip() or f"The installer ended with status {done.returncode}."
    return None
