"""The environment that an image switches to in root's `.bashrc`, as SWE-bench's images do with conda."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

from chalk.protocol.errors import Transient

_BASHRC = Path("/root/.bashrc")
_PATIENCE_S = 60
# The files that Debian and Ubuntu ship have no such line, so most images pay for no shell.
_MAY_ACTIVATE = re.compile(rb"^[^#\n]*(PATH|activate|\bexport |\bsource |\.sh\b|/env\b|\binit\b)", re.MULTILINE)
_THE_SHELLS_OWN = ("_", "HOME", "LOGNAME", "OLDPWD", "PS1", "PWD", "SHLVL", "USER")
_FINDS_A_TOOLCHAIN = re.compile(
    r".*(PATH|_HOME|ROOT|_DIR|_PREFIX|FLAGS)|(CONDA|NVM|PYENV|RBENV|LC)_.*|VIRTUAL_ENV|LANG|CC|CXX|PYTHON[A-Z]+"
)
_PRINT_VARIABLES = 'for name in $(compgen -e); do printf "%s=%s\\0" "$name" "${!name}"; done'


def activated_variables(*, is_for_root: bool) -> dict[str, str]:
    """What the file changes. A student that is not root cannot read it, and gets only what finds a toolchain."""
    try:
        if not _MAY_ACTIVATE.search(_BASHRC.read_bytes()):
            return {}
    except OSError:
        return {}
    changed = {}
    for name, value in _variables_of_a_shell().items():
        is_wanted = is_for_root or _FINDS_A_TOOLCHAIN.fullmatch(name)
        if is_wanted and name not in _THE_SHELLS_OWN and os.environ.get(name) != value:
            changed[name] = value
    if "PATH" in changed:  # The file may have set it from scratch.
        folders = [*changed["PATH"].split(":"), *os.environ["PATH"].split(":")]
        changed["PATH"] = ":".join(dict.fromkeys(filter(None, folders)))
    return changed


def _variables_of_a_shell() -> dict[str, str]:
    """The shell is interactive, as most such files return at once in any other."""
    with tempfile.NamedTemporaryFile() as printed:
        command = ["bash", "--rcfile", str(_BASHRC), "-i", "-c", f"{_PRINT_VARIABLES} >| {printed.name}"]
        quiet = subprocess.DEVNULL
        shell = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True)
        try:
            shell.wait(_PATIENCE_S)
        except subprocess.TimeoutExpired:
            raise Transient(f"The image's {_BASHRC} did not end within {_PATIENCE_S} s.") from None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        lines = os.fsdecode(printed.read()).split("\0")
    return dict(line.split("=", 1) for line in lines if "=" in line)
