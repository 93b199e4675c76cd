"""Lints the scripts that run in a ticket's sandbox: their first line, shellcheck, and a real bash 5.2's parser."""

import shutil
import subprocess
import sys
from pathlib import Path

SCRIPTS = Path(__file__).parents[2] / "plugins/chalk-git/src/chalk_git/scripts"
FIRST_LINE = "# bash 5.2 syntax"


def problems(folder):
    for program in ("bash", "shellcheck"):
        if not shutil.which(program):
            yield f"{program} is not on PATH. Install it."
            return
    version = subprocess.check_output(["bash", "-c", "echo $BASH_VERSION"], text=True).strip()
    if not version.startswith("5.2."):
        yield f"The bash on PATH is {version}. Put a bash 5.2 first, as a newer one parses more."
    if not (scripts := sorted(folder.glob("*.sh"))):
        yield f"{folder} has no scripts."
    for script in scripts:
        if script.read_bytes().partition(b"\n")[0] != FIRST_LINE.encode():
            yield f"{script} must start with the line {FIRST_LINE!r}."
        for command in (["bash", "-n"], ["shellcheck", "--shell=bash"]):
            ran = subprocess.run([*command, script], capture_output=True, text=True, check=False)
            if ran.returncode:
                yield f"{' '.join(command)} rejects {script}:\n{ran.stdout}{ran.stderr}"


if __name__ == "__main__":
    sys.exit("\n".join(problems(Path(sys.argv[1]) if sys.argv[1:] else SCRIPTS)) or 0)
