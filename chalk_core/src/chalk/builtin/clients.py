"""Where `server=URL` leads: to the plugin that has a client for the URL's scheme."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Protocol

from chalk.engine.registry import registry
from chalk.protocol.errors import UsageError

if TYPE_CHECKING:
    from chalk.builtin.listing import TaskInfo


class Client(Protocol):
    """`options` holds the caller's other keywords. One that is None was not given."""

    def open_run(self, start: object, options: Mapping[str, Any]) -> AbstractAsyncContextManager[Any]:
        """It gives a run with the members of an `OpenRun`. That run's snapshots have the URL as their `server`."""

    def tasks(self, names: Sequence[str], options: Mapping[str, Any]) -> "list[TaskInfo]": ...


def client_for(server: str) -> Client:
    scheme, has_scheme, _ = str(server).partition("://")
    if not has_scheme:
        raise UsageError("`server` must be a URL, such as http://127.0.0.1:8000.")
    client: Client = registry().load("clients", scheme.lower(), "URL scheme")(str(server))
    return client
