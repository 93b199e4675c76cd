"""The image's users, and running a command as one."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from chalk import ChalkError
from chalk.subprocess import make_preexec

_STUDENT = "CHALK_DEMOTE_ID"


class Account(NamedTuple):
    uid: int
    env: dict[str, str]

    def start(
        self, argv: Sequence[str], env: Mapping[str, str], output: IO[bytes], cwd: Path | None = None
    ) -> "subprocess.Popen[bytes]":
        # Its processes get the student's limits. Which user that is, is read as the function is made.
        student, os.environ[_STUDENT] = os.environ[_STUDENT], str(self.uid)
        preexec = make_preexec()
        os.environ[_STUDENT] = student
        return subprocess.Popen(
            argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output, preexec_fn=preexec
        )


def look_up(user: str | None) -> Account:
    """From Docker's `USER`: a name or a number, and perhaps a group after a colon."""
    wanted = (user or "0").partition(":")[0]
    # The lent interpreter's C library cannot load the image's own means of looking users up.
    passwd = Path("/etc/passwd")
    for line in passwd.read_text(errors="replace").splitlines() if passwd.exists() else ():
        if len(fields := line.split(":")) == 7 and wanted in (fields[0], fields[2]):
            return Account(int(fields[2]), {"HOME": fields[5], "USER": fields[0], "LOGNAME": fields[0]})
    if not wanted.isdigit():
        raise ChalkError(f"The image has no user {wanted!r}.")
    return Account(int(wanted), {"HOME": "/"})
