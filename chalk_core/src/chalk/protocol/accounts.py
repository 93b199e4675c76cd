"""The lines that give names to a sandbox's users and addresses."""

from collections.abc import Iterable

OWN_HOSTS = "127.0.0.1 localhost chalk\n::1 localhost\n"
"""What every sandbox has in its `/etc/hosts`."""


def account_lines(uid: int, gid: int, home: str, name: str = "student") -> dict[str, str]:
    """The line that each file must start with. An image may have given these ids other names, and the first wins."""
    return {"/etc/passwd": f"{name}:x:{uid}:{gid}::{home}:/bin/bash\n", "/etc/group": f"{name}:x:{gid}:\n"}


def host_lines(hosts: Iterable[tuple[str, str]]) -> str:
    return "".join(f"{address} {name}\n" for name, address in hosts)
