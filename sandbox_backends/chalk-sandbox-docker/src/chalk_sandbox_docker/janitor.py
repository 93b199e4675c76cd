"""Finding and removing the containers of a command that was killed."""

import contextlib
import os
import pkgutil
import secrets
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from chalk.sdk import ChalkError, runtime
from chalk_sandbox_docker.container import OWNER
from chalk_sandbox_docker.engine import Engine

_STALE_S = 600


class Janitor(runtime.Janitor):
    def __init__(self, engine: Engine, address: str | None, hold: Sequence[int]) -> None:
        """`address` is what `engine` was made with. The descriptors in `hold` stay open while the janitor lives."""
        self.owner = f"{socket.gethostname()}/{os.getpid()}/{secrets.token_hex(4)}"
        kind = f"{type(engine).__module__}:{type(engine).__name__}"
        super().__init__(f"{__name__}:sweeper", [kind, address or "", self.owner], hold)


def is_abandoned(container: Mapping[str, Any]) -> bool:
    """Whether no command is using a listed container."""
    if container["State"] != "running" and time.time() - container["Created"] > _STALE_S:
        return True
    host, _, rest = container["Labels"].get(OWNER, "").partition("/")
    pid = rest.partition("/")[0]
    if not pid.isdigit():
        return True
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        # A command in another pid namespace may still be attached to a running one.
        return bool(host == socket.gethostname() and container["State"] != "running")
    except PermissionError:
        pass
    return False


def sweeper(kind: str, address: str, owner: str) -> Callable[[], bool]:
    engine: Engine = pkgutil.resolve_name(kind)(address or None)

    def remove_all() -> bool:
        found = engine.containers(OWNER, owner)
        for container in found:
            with contextlib.suppress(ChalkError), engine.translating():
                engine.remove(container["Id"])
        return bool(found)

    return remove_all
