"""The image's users, and running a command as one."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from chalk import ChalkError
from chalk.subprocess import make_preexec

_ROOTS_GROUP = 0


class UnknownAccount(ChalkError):
    pass


class Account(NamedTuple):
    uid: int
    groups: list[int]
    """Its own comes first."""
    env: dict[str, str]

    @property
    def seat(self) -> dict[str, str]:
        """The proctor's variables that make this user the student."""
        return {"CHALK_DEMOTE_ID": str(self.uid), "CHALK_DEMOTE_GROUPS": " ".join(map(str, self.groups))}

    def start(
        self, argv: Sequence[str], env: Mapping[str, str], output: IO[bytes], cwd: Path | None = None
    ) -> "subprocess.Popen[bytes]":
        # Its processes get the student's limits. Which user that is, is read as the function is made.
        students_seat = {name: os.environ.get(name, "") for name in self.seat}
        os.environ.update(self.seat)
        preexec = make_preexec()
        os.environ.update(students_seat)
        return subprocess.Popen(
            argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output, preexec_fn=preexec
        )


def in_image(user: str | None) -> Account:
    """That user, or else the image's own. As in Docker, the image's variables win over the account's."""
    image = json.loads(os.environ["CHALK_IMAGE_CONFIG"])
    account = _look_up(user or image.get("User"))
    for name, _, value in (line.partition("=") for line in image.get("Env") or ()):
        if name in account.env:
            account.env[name] = value
    return account


def _look_up(user: str | None) -> Account:
    """From Docker's `USER`: a name or a number, and perhaps a group after a colon."""
    wanted, _, group = (user or "0").partition(":")
    for name, _, uid, gid, _, home, _ in _entries("/etc/passwd", 7):
        if wanted in (name, uid):
            further = [int(entry[2]) for entry in _entries("/etc/group", 4) if name in entry[3].split(",")]
            account = Account(int(uid), [int(gid), *further], {"HOME": home, "USER": name, "LOGNAME": name})
            break
    else:
        if not wanted.isdigit():
            raise UnknownAccount(f"The image has no user {wanted!r}.")
        account = Account(int(wanted), [_ROOTS_GROUP], {"HOME": "/"})
    return account._replace(groups=[_group_id(group)]) if group else account


def _group_id(group: str) -> int:
    for name, _, gid, _ in _entries("/etc/group", 4):
        if name == group:
            return int(gid)
    if not group.isdigit():
        raise UnknownAccount(f"The image has no group {group!r}.")
    return int(group)


def _entries(file: str, width: int) -> list[list[str]]:
    """The lent interpreter's C library cannot load the image's own means of looking users up."""
    if not os.path.exists(file):
        return []
    entries = (line.split(":") for line in Path(file).read_text(errors="replace").splitlines())
    return [entry for entry in entries if len(entry) == width]
