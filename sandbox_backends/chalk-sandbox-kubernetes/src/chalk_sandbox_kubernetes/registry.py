"""Reading an image's configuration from its registry, by the OCI distribution API. No layer is fetched."""

import asyncio
import base64
import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp

from chalk.sdk import Fault, Unavailable, printable

_DOCKER_HUB = "registry-1.docker.io"
_DOCKER_HUBS_LOGIN = "https://index.docker.io/v1/"
_MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)
_TIMEOUT = aiohttp.ClientTimeout(total=30, connect=5)


class WrongArchitecture(Unavailable):
    """The proctor would run there all the same, and every command of the student's would fail."""

    def __init__(self, fact: str, architecture: str) -> None:
        super().__init__(
            f"{fact}, and the pods go to {architecture} nodes. "
            "Set kubernetes.io/arch in `kubernetes_node_selector`, or name an image for those nodes."
        )


class Name(NamedTuple):
    host: str
    repository: str
    version: str
    """A tag or a digest."""


@dataclass(frozen=True)
class Described:
    pinned_name: str
    digest: str
    config: Mapping[str, object]


def parse(reference: str) -> Name:
    """As Docker does: the first word is a host only if it looks like one."""
    path, _, digest = reference.partition("@")
    host, slash, rest = path.partition("/")
    if not slash or not re.search(r"[.:]|^localhost$", host):
        host, rest = "docker.io", path
    repository, _, tag = rest.partition(":")
    if host in ("docker.io", "index.docker.io"):
        host = _DOCKER_HUB
        if "/" not in repository:
            repository = f"library/{repository}"
    return Name(host, repository, digest or tag or "latest")


async def has(reference: str) -> bool:
    name = parse(reference)
    try:
        async with _Repository(name) as repository:
            await repository.get(f"manifests/{name.version}")
    except Fault:
        return False
    return True


async def describe(reference: str, architecture: str) -> Described:
    name = parse(reference)
    try:
        async with _Repository(name) as repository:
            top = await repository.get(f"manifests/{name.version}")
            manifest = json.loads(top)
            if "manifests" in manifest:
                manifest = json.loads(await repository.get(f"manifests/{_digest_for(architecture, manifest)}"))
            image = json.loads(await repository.get(f"blobs/{manifest['config']['digest']}"))
            config = dict(image.get("config") or {})
            if image.get("architecture", architecture) != architecture:
                raise WrongArchitecture(printable(f"The image is built for {image['architecture']}"), architecture)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Fault(f"{name.host} did not describe {reference} as a registry does.") from None
    digest = f"sha256:{hashlib.sha256(top).hexdigest()}"
    return Described(f"{reference.partition('@')[0]}@{digest}", digest, config)


def _digest_for(architecture: str, index: Mapping[str, Any]) -> str:
    for each in index["manifests"]:
        platform = each.get("platform", {})
        if (platform.get("os"), platform.get("architecture")) == ("linux", architecture):
            return str(each["digest"])
    raise WrongArchitecture("The image is built only for other platforms", architecture)


class _Repository:
    def __init__(self, name: Name) -> None:
        self._name = name
        self._is_loopback = bool(re.fullmatch(r"(localhost|127(\.\d+){3})(:\d+)?", name.host))
        self._url = f"{'http' if self._is_loopback else 'https'}://{name.host}/v2/{name.repository}"
        self._headers = {"Accept": ", ".join(_MANIFEST_TYPES)}
        self._session = aiohttp.ClientSession(timeout=_TIMEOUT, trust_env=not self._is_loopback)

    async def __aenter__(self) -> "_Repository":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def get(self, path: str) -> bytes:
        try:
            response = await self._session.get(f"{self._url}/{path}", headers=self._headers)
            if response.status == HTTPStatus.UNAUTHORIZED:
                response.release()
                self._headers |= await self._log_in(response.headers.get("WWW-Authenticate", ""))
                response = await self._session.get(f"{self._url}/{path}", headers=self._headers)
            response.raise_for_status()
            return await response.read()
        except aiohttp.ClientResponseError as error:
            raise Fault(printable(f"{self._name.host} answered {error.status} {error.message}.")) from None
        except (aiohttp.ClientError, OSError, ValueError, KeyError) as error:
            raise Fault(printable(f"{self._name.host} cannot be asked: {str(error) or 'it is silent'}.")) from None

    async def _log_in(self, challenge: str) -> dict[str, str]:
        login = await _saved_login(_DOCKER_HUBS_LOGIN if self._name.host == _DOCKER_HUB else self._name.host)
        basic = {"Authorization": f"Basic {login}"} if login else {}
        if not challenge.lower().startswith("bearer"):
            return basic
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        if not (fields["realm"].startswith("https://") or self._is_loopback):
            raise ValueError("it asks for the password without TLS")
        query = {"service": fields.get("service", ""), "scope": f"repository:{self._name.repository}:pull"}
        async with self._session.get(fields["realm"], params=query, headers=basic, raise_for_status=True) as response:
            answer = await response.json(content_type=None)
        return {"Authorization": f"Bearer {answer.get('token') or answer['access_token']}"}


async def _saved_login(host: str) -> str | None:
    """What `docker login` has saved, in base 64."""
    file = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json")
    if not file.exists():
        return None
    config = json.loads(file.read_text(encoding="utf-8-sig"))
    helper = config.get("credHelpers", {}).get(host) or config.get("credsStore")
    login: str | None = config.get("auths", {}).get(host, {}).get("auth")
    if login or not helper:
        return login
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            f"docker-credential-{helper}", "get", stdin=pipe, stdout=pipe, stderr=pipe
        )
    except FileNotFoundError:
        return None
    printed, _ = await process.communicate(host.encode())
    if process.returncode:
        return None
    saved = json.loads(printed)
    return base64.b64encode(f"{saved['Username']}:{saved['Secret']}".encode()).decode()
