"""A container engine, through the `docker` package. Methods block unless they are async."""

import asyncio
import contextlib
import functools
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

import docker
import urllib3
from docker.auth import INDEX_URL
from docker.constants import MINIMUM_DOCKER_API_VERSION
from docker.context import ContextAPI
from docker.context.config import get_current_context_name
from docker.errors import APIError, DockerException, NotFound
from docker.transport import UnixHTTPAdapter
from docker.utils import kwargs_from_env, parse_host

from chalk.sdk import Fault, SandboxSpec, Transient, Unavailable

P = ParamSpec("P")
T = TypeVar("T")

_GREETING_S = 20
_TIMEOUT_S = 300  # an engine that is starting a hundred containers is slow to answer
_CALLS_AT_ONCE = 256
SETTLE_S = 15
KILLED = 137


class _OnePool(UnixHTTPAdapter):
    """The package keeps a pool for each of the last 25 URLs, and closes an older one that a thread is about to use."""

    def get_connection(self, url: Any, proxies: Any = None) -> Any:
        return super().get_connection("http+docker://localhost")


class Engine:
    name = "Docker"
    remedy = "Start Docker, or point DOCKER_HOST at it. If its socket refuses you, join the group that owns it."
    builder_remedy = (
        "Only BuildKit builds that rightly. Install Docker's buildx plugin, so that `docker buildx version` works, "
        "and leave `build_network` unset or set it to `host`."
    )

    def __init__(self, address: str | None = None) -> None:
        """Connect to `address`, by default to the engine that the `docker` command would use."""
        try:
            how: dict[str, Any] = {"base_url": address} if address else {**kwargs_from_env()}
            self.context = "default"
            if "base_url" not in how:
                self.context = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
                how = {**ContextAPI.kwargs_from_context(), **how}
            if not (address := how.get("base_url")):
                raise Unavailable("The current Docker context does not exist. See `docker context ls`.")
            if address.startswith("ssh://"):
                raise Unavailable(
                    f"{address} is reached over SSH. Forward its socket (ssh -NL /tmp/docker.sock:/var/run/docker.sock "
                    "HOST), then set DOCKER_HOST=unix:///tmp/docker.sock and CHALK_HOST_MOUNTS=false."
                )
            self.address: str = parse_host(address, tls=bool(how.get("tls"))).removeprefix("http+")
            with _client(how, MINIMUM_DOCKER_API_VERSION, _GREETING_S) as greeter:
                self.api = _client(how, greeter.version(api_version=False)["ApiVersion"], _TIMEOUT_S)
        except (DockerException, OSError) as error:
            raise Unavailable(f"{self.name} does not answer at {address}: {_root_of(error)}. {self.remedy}") from None
        if self.address.startswith("unix://"):
            self.api.mount("http+docker://", _OnePool(f"http+{self.address}", _TIMEOUT_S, max_pool_size=_CALLS_AT_ONCE))
        self.labels: dict[str, str] = {}
        """For every container that is made here."""
        self._threads = ThreadPoolExecutor(_CALLS_AT_ONCE, "engine")
        self.is_closed = False

    async def call(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run blocking calls to the engine off the loop."""

        def run() -> T:
            with self.translating():
                return work(*args, **kwargs)

        return await asyncio.wrap_future(self._threads.submit(run))

    @contextlib.contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except APIError as error:
            raise Fault(f"{self.name} refused: {error.explanation or error}") from None
        except (DockerException, OSError, urllib3.exceptions.HTTPError) as error:
            raise Transient(f"A call to {self.name} failed: {_root_of(error)}") from None

    @functools.cached_property
    def info(self) -> Mapping[str, Any]:
        return dict(self.api.info())

    @property
    def is_rootless(self) -> bool:
        return "name=rootless" in (self.info.get("SecurityOptions") or ())

    @functools.cached_property
    def limits(self) -> set[str]:
        """The keys of `HostConfig` that this engine can enforce."""
        needs = {
            "Memory": "MemoryLimit",
            "MemorySwap": "SwapLimit",
            "PidsLimit": "PidsLimit",
            "CpuQuota": "CpuCfsQuota",
        }
        return {key for key, feature in needs.items() if self.info.get(feature)}

    def is_gvisor(self, oci_runtime: str) -> bool:
        """It may be registered under any name, as a program or as a containerd shim."""
        about = self.info["Runtimes"].get(oci_runtime, {})
        names = (oci_runtime, os.path.basename(about.get("path", "")), about.get("runtimeType", ""))
        return any("runsc" in name or "gvisor" in name for name in names)

    @property
    def relies_on_this_kernel(self) -> bool:
        """Whether it records no OOM kill, so that this machine's count of them has to tell."""
        return False

    @functools.cached_property
    def has_buildx(self) -> bool:
        if not shutil.which("docker"):
            return False
        return subprocess.run(["docker", "buildx", "version"], capture_output=True, check=False).returncode == 0

    def builder_lacks(self, feature: str) -> bool:
        """Whether a build through the API may get one of `Recipe.newer_features` wrong without saying so."""
        return True

    def adapt(self, config: dict[str, Any], spec: SandboxSpec) -> None:
        """Change a container's configuration where this engine differs from Docker."""

    def find_image(self, name: str) -> dict[str, Any] | None:
        try:
            return dict(self.api.inspect_image(name))
        except NotFound:
            return None

    def containers(self, label: str, value: str, *, size: bool = False) -> list[dict[str, Any]]:
        found = self.api.containers(all=True, size=size, filters={"label": label})
        return [each for each in found if each["Labels"].get(label) == value]

    def written_by(self, container: str) -> int:
        """Bytes, in its own layer and its image's volumes. To size a volume, the engine sizes all that it stores."""
        written = 0
        for listed in self.api.containers(size=True, filters={"id": container}):
            written += listed.get("SizeRw", 0)
            names = {mount["Name"] for mount in listed["Mounts"] or () if mount["Type"] == "volume"}
            if names:
                written += sum(each["UsageData"]["Size"] for each in self.api.df()["Volumes"] if each["Name"] in names)
        return written

    def cpu_seconds(self, container: str) -> float:
        stats = self.api.stats(container, stream=False, one_shot=True)
        return int(stats["cpu_stats"]["cpu_usage"]["total_usage"]) / 1e9

    @contextlib.contextmanager
    def unstarted(self, image: str) -> Iterator[str]:
        """A container that only gives access to an image's files."""
        config = {"Image": image, "Entrypoint": ["true"], "Labels": self.labels, "HostConfig": {"NetworkMode": "none"}}
        container = self.api.create_container_from_config(config)["Id"]
        try:
            yield container
        finally:
            self.remove(container)

    def ran_out_of_memory(self, container: str) -> bool:
        """Whether that is why a container is ending. It removes itself, so only the engine's events can tell."""
        until = int(time.time()) + SETTLE_S
        seen = set()
        with contextlib.closing(self.api.events(1, until, {"container": container}, decode=True)) as events:
            for event in events:
                seen.add(event["Action"])
                if event["Action"] == "die" and event["Actor"]["Attributes"].get("exitCode") != str(KILLED):
                    return False
                if event["Action"] == "destroy":
                    break
        return "oom" in seen and "kill" not in seen

    def remove(self, container: str) -> None:
        """Return once the container is gone."""
        with contextlib.suppress(NotFound):
            try:
                self.api.remove_container(container, v=True, force=True)
            except APIError as error:
                if error.status_code != 409:  # it is removing itself
                    raise
                self.api.wait(container, timeout=_TIMEOUT_S, condition="removed")

    def close(self) -> None:
        self.is_closed = True
        self._threads.shutdown(wait=False)
        self.api.close()


def error_in(event: Mapping[str, Any]) -> str | None:
    """What a build's or a pull's progress reports as wrong. Docker's API 1.48 deprecates `error`."""
    return event.get("errorDetail", {}).get("message") or event.get("error") or None


def _client(how: Mapping[str, Any], version: str, timeout_s: int) -> Any:
    client: Any = docker.APIClient(**how, version=version, timeout=timeout_s)
    client.trust_env = False  # REQUESTS_CA_BUNDLE would replace the engine's own authority, and a proxy see its traffic
    _forget_missing_helpers(client._auth_configs)
    return client


def _forget_missing_helpers(logins: Any) -> None:
    """The package asks every credential helper before any build, and fails if one is not installed."""

    def is_installed(helper: str) -> bool:
        return bool(shutil.which(f"docker-credential-{helper}"))

    if logins.creds_store and not is_installed(logins.creds_store):
        del logins["credsStore"]
    logins["credHelpers"] = {host: helper for host, helper in logins.cred_helpers.items() if is_installed(helper)}
    if logins.is_empty:  # The package would read the file again.
        logins.auths[INDEX_URL] = {}


def _root_of(error: BaseException) -> str:
    """The HTTP libraries wrap a socket's error several times over."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error)
