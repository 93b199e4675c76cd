"""gVisor ignores the setuid bit, so right work that needs `sudo` would fail there."""

import contextlib
import os
import stat

from chalk.proctor.student import demotes, libc, seat, student_env
from chalk.protocol.errors import Fault

_PR_GET_NO_NEW_PRIVS = 39
_IN_EVERY_IMAGE = {"chfn", "chsh", "gpasswd", "mount", "newgrp", "passwd", "sg", "su", "umount"}


def refuse_setuid_programs() -> None:
    """Call this once the student of an imported task has become one of its image's users."""
    if seat.hides_root or not demotes() or not libc.prctl(_PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0):
        return
    for folder in student_env()["PATH"].split(":"):
        with contextlib.suppress(OSError), os.scandir(folder) as programs:
            for program in programs:
                if program.name not in _IN_EVERY_IMAGE and program.stat(follow_symlinks=False).st_mode & stat.S_ISUID:
                    raise Fault(
                        f"The task's user may need {program.path}, and gVisor cannot run setuid programs. "
                        "Run this task with another `oci_runtime`."
                    )
