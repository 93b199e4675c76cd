"""Where packages come from, in the form that the setting `allow` takes."""

import ipaddress
import re
import socket
from urllib.parse import urlsplit

_URL = re.compile(r"https?://[^\s,|\"']+")
# A name and no address, so that the gateway will only ever take it to a public one.
_PUBLIC_NAME = re.compile(r"(?:[a-z0-9-]+\.)+(?!localhost\b)[a-z]{2,}(?::\d+)?")
# A lock file may name a forge, where anyone can upload. That is too much to open for the sake of one package.
_FORGE = re.compile(r"(^|\.)(github\.com|githubusercontent\.com|gitlab\.com|bitbucket\.org)(:|$)")


def without_passwords(urls: str) -> str:
    """Those of these addresses that are on the web, without their passwords."""
    return " ".join(without_password(url) for url in urls.split() if url.startswith("http"))


def without_password(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", url)


def hosts_in(text: str) -> list[str]:
    return sorted({url.split("/")[2].rpartition("@")[2].lower() for url in _URL.findall(text)})


def hosts_named(text: str, key: str) -> list[str]:
    """The registries that follow `key`, a regular expression, in one of the project's own files."""
    urls = re.findall(rf"(?:{key})\W{{1,5}}({_URL.pattern})", text)
    return [host for host in hosts_in(" ".join(urls)) if may_be_a_registry(host)]


def may_be_a_registry(host: str) -> bool:
    """Whether a host that the project itself has chosen is fit to be proposed."""
    return bool(_PUBLIC_NAME.fullmatch(host)) and not _FORGE.search(host)


def private_addresses(host: str, usual_port: int) -> list[str]:
    """For a registry on the user's own network, which `allow` must name by its address too."""
    try:
        parts = urlsplit(f"//{host}")
        port = parts.port or usual_port
        found = socket.getaddrinfo(parts.hostname, port, type=socket.SOCK_STREAM)
    except (OSError, ValueError):
        return []
    entries = set()
    for *_, place in found:
        address = ipaddress.ip_address(place[0])
        if address.is_global or address.is_loopback or address.is_link_local or address.is_unspecified:
            continue
        if address.version == 6:
            entries.add(f"[{address}]:{port}")
        else:
            entries.add(f"{address}:{port}")
    return sorted(entries)
