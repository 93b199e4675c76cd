"""The certificate authorities that this machine has been told to trust, such as that of a company's proxy."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
)
"""Each names a CA bundle to some program."""

_CERTIFICATE = r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----"


def named_bundles() -> tuple[str, ...]:
    """The files that this machine's variables name."""
    paths = dict.fromkeys(os.environ.get(name, "") for name in VARIABLES)
    return tuple(filter(os.path.isfile, paths))


def read(files: Iterable[str]) -> list[str]:
    """Each certificate in the files that can be read, once.

    A file may hold a private key too, which must not enter a sandbox. So nothing but certificates is taken.
    """
    found = []
    for file in files:
        try:
            text = Path(file).read_text(encoding="ascii", errors="replace")
        except OSError:
            continue
        found += re.findall(_CERTIFICATE, text)
    return list(dict.fromkeys(found))
