"""Which hosts and addresses a list like `allow` permits. Nothing here touches the network."""

import contextlib
import ipaddress
import re
from collections.abc import Iterable
from dataclasses import dataclass

from chalk.sdk import UsageError

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_ENTRY = re.compile(r"(?:https?://)?(?:\[(?P<v6>[^]]+)\]|(?P<host>[^:]+?))(?::(?P<port>[0-9]{1,5}))?/?")
_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_LOOPBACK: tuple[Network, ...] = (ipaddress.ip_network("127.0.0.1"), ipaddress.ip_network("::1"))
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
# Python counts these as global: a cloud's link to its own host, and protocol assignments.
_NOT_PUBLIC = (ipaddress.ip_network("168.63.129.16"), ipaddress.ip_network("192.0.0.0/24"))


@dataclass(frozen=True)
class _Rule:
    target: str | Network
    port: int | None


class Rules:
    def __init__(self, entries: Iterable[str]) -> None:
        self._rules = [rule for entry in entries if entry.strip() for rule in _parse(entry)]

    def loopback_ports(self) -> set[int]:
        """The ports that are allowed on this machine's own loopback."""
        return {rule.port for rule in self._rules if rule.target in _LOOPBACK and rule.port}

    def names(self, host: str, port: int) -> bool:
        """Whether the host may be looked up at all: a lookup carries the name out of the sandbox."""
        with contextlib.suppress(ValueError):
            address = ipaddress.ip_address(host)
            return self._lists(address, port) or "*" in self._targets(port)
        if host == "localhost":
            return port in self.loopback_ports()
        patterns = [target for target in self._targets(port) if isinstance(target, str)]
        return any(host == each or (each.startswith("*") and host.endswith(each[1:])) for each in patterns)

    def reaches(self, address: Address, port: int) -> bool:
        """Whether a permitted host may be reached at this address of its."""
        return is_public(address) or self._lists(address, port)

    def _lists(self, address: Address, port: int) -> bool:
        return any(not isinstance(target, str) and address in target for target in self._targets(port))

    def _targets(self, port: int) -> list[str | Network]:
        return [rule.target for rule in self._rules if rule.port in (None, port)]


def is_public(address: Address) -> bool:
    if isinstance(address, ipaddress.IPv6Address):
        if address in _NAT64:
            return is_public(ipaddress.IPv4Address(address.packed[-4:]))
        inner = address.ipv4_mapped or address.sixtofour
        if inner:
            return is_public(inner)
        return address in _GLOBAL_UNICAST and address.is_global
    return address.is_global and not address.is_multicast and not any(address in each for each in _NOT_PUBLIC)


def normal(host: str) -> str:
    """A host's name or address in one spelling. Raises ValueError for anything else."""
    with contextlib.suppress(ValueError):
        if "%" not in host:
            return str(ipaddress.ip_address(host))
    if len(host) >= 255:
        raise ValueError("too long for a host's name")
    name = host.removesuffix(".").encode("idna").decode().lower()
    if not _NAME.fullmatch(name):
        raise ValueError("not a host's name")
    return name


def _parse(entry: str) -> list[_Rule]:
    host = entry.strip().lower()
    port = None
    match = _ENTRY.fullmatch(host)
    if match:
        host = match["v6"] or match["host"]
        if match["port"]:
            port = int(match["port"])
    try:
        targets = _LOOPBACK if host == "localhost" else (_target(host),)
        if port is not None and not 0 < port < 1 << 16:
            raise ValueError("not a port")
    except ValueError:
        raise UsageError(
            f"{entry!r} cannot be allowed. Write a host (example.org), with a port if you like (example.org:443), "
            "its subdomains (*.example.org), an address or network (10.1.0.0/16), or * for every public host."
        ) from None
    if port is None and targets[0] in _LOOPBACK:
        raise UsageError(f"Allowing {entry!r} would open every service on this machine. Add a port: localhost:8000.")
    return [_Rule(target, port) for target in targets]


def _target(host: str) -> str | Network:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_network(host, strict=False)
    if host == "*":
        return host
    if host.startswith("*."):
        return f"*.{normal(host[2:])}"
    return normal(host)
