"""How this machine reaches the world: its proxy settings and its extra CA certificates."""

import contextlib
import functools
import ipaddress
import ssl
import urllib.request

from chalk.sdk import certificates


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


@functools.cache
def ca_bundle(files: tuple[str, ...]) -> str:
    """The certificates in `files`, and the system's."""
    found = certificates.read([*files, ssl.get_default_verify_paths().openssl_cafile])
    return "".join(f"{certificate}\n" for certificate in found)


def tls_context(extra_bundle: str = "") -> ssl.SSLContext:
    """It trusts what this machine trusts, and the authorities in the file `extra_bundle`."""
    files = certificates.named_bundles()
    if extra_bundle:
        files += (extra_bundle,)
    return _tls_context(files)


@functools.cache
def _tls_context(files: tuple[str, ...]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if files and ca_bundle(files):
        context.load_verify_locations(cadata=ca_bundle(files))
    return context
