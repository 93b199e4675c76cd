"""The users of the sandbox's image."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from chalk.proctor.student import make_preexec_as
from chalk.protocol.errors import ChalkError

_ROOTS_GROUP = 0


class UnknownAccount(ChalkError):
    pass


class Account(NamedTuple):
    uid: int
    groups: list[int]
    """Its own comes first."""
    env: dict[str, str]

    def make_preexec(self, *fds: int) -> Callable[[], None]:
        """Like the student's `make_preexec`, and with the student's limits."""
        return make_preexec_as(self.uid, self.groups, *fds)


def image_config() -> dict[str, Any]:
    """How the image would have started, in Docker's terms. It is empty with no image."""
    config: dict[str, Any] = json.loads(os.environ.get("CHALK_IMAGE_CONFIG", "{}"))
    return config


def account_in_image(user: str | None) -> Account:
    """That user, or else the image's own. As in Docker, the image's variables win over the account's."""
    image = image_config()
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
    """The mounted interpreter's C library cannot load the image's own means of looking users up."""
    if not os.path.exists(file):
        return []
    entries = (line.split(":") for line in Path(file).read_text(errors="replace").splitlines())
    return [entry for entry in entries if len(entry) == width]
