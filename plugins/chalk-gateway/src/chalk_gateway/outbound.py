"""How this machine reaches the world: its proxy settings and its extra CA certificates."""

import contextlib
import functools
import ipaddress
import os
import re
import ssl
import urllib.request
from pathlib import Path

CA_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
)
# A bundle can sit in one file with a private key, which must not enter a sandbox.
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


def proxy_for(scheme: str, host: str) -> str | None:
    """The proxy through which this machine reaches `host`, if it has one."""
    with contextlib.suppress(ValueError):
        if host == "localhost" or ipaddress.ip_address(host).is_loopback:
            return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def ca_files() -> tuple[str, ...]:
    """The bundles that this machine's variables name."""
    return tuple(dict.fromkeys(path for name in CA_VARIABLES if os.path.isfile(path := os.environ.get(name, ""))))


@functools.cache
def ca_bundle(files: tuple[str, ...]) -> str:
    """The certificates in `files`, and the system's."""
    paths = [path for path in (*files, ssl.get_default_verify_paths().openssl_cafile) if os.path.isfile(path)]
    found = (each for path in paths for each in _CERTIFICATE.findall(Path(path).read_text("ascii", "replace")))
    return "".join(f"{certificate}\n" for certificate in dict.fromkeys(found))


@functools.cache
def tls_context(files: tuple[str, ...]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if files and (bundle := ca_bundle(files)):
        context.load_verify_locations(cadata=bundle)
    return context
