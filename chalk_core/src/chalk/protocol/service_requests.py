"""What the host asks about declared services. `chalk.proctor.daemons` answers."""

from collections.abc import Mapping, Sequence
from enum import StrEnum

from chalk.protocol.command import Command
from chalk.protocol.decoding import message
from chalk.protocol.requests import Request


class Restart(StrEnum):
    NEVER = "no"
    ON_FAILURE = "on-failure"
    ALWAYS = "always"


def command_of_health_check(test: Sequence[str]) -> list[str]:
    """From Docker's form, whose first word is `CMD`, `CMD-SHELL` or `NONE`."""
    kind, *words = test
    return ["/bin/sh", "-c", *words] if kind == "CMD-SHELL" else words


@message
class StartService(Request[None]):
    """The fields are those of a `ServiceSpec`. Whatever is left of an earlier service of that name is killed."""

    name: str
    command: Command | None
    entrypoint: Sequence[str] | None
    user: str | None
    env: Mapping[str, str]
    folders: Sequence[str]
    ready: Command | None
    restart: Restart
    uses_image: bool
    own_id: int | None
    """For a service beside the student: the user and group to make for it."""


@message
class ServiceState:
    has_check: bool
    passed_check: bool
    status: int | None
    """That of its command, once this has ended for good."""
    has_processes: bool
    output: str
    checks_output: str


@message
class ReadService(Request[ServiceState]):
    name: str


@message
class ReadPorts(Request[list[int]]):
    """The TCP ports that are listening on one of these addresses, or on every address."""

    addresses: Sequence[str]


@message
class Dial(Request[None]):
    """Connect to the first of these addresses that accepts, and carry the connection's bytes on this stream."""

    addresses: Sequence[str]
    port: int
    source: str
