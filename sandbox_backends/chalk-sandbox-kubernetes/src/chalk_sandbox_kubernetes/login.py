"""Finding the cluster and logging in to it, from a kubeconfig or else from a pod's service account."""

import os
from dataclasses import dataclass
from pathlib import Path

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config.incluster_config import InClusterConfigLoader
from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger

from chalk.sdk import Unavailable

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass
class Login:
    configuration: Configuration
    namespace: str
    context: str | None = None
    loader: KubeConfigLoader | None = None

    async def headers(self) -> dict[str, str]:
        schemes = await self.configuration.auth_settings()
        return {scheme["key"]: scheme["value"].strip() for scheme in schemes.values()}

    async def renew(self) -> None:
        """Tokens from a cloud's credential plugin last for minutes. A service account's renews itself."""
        if self.loader:
            renewed = await log_in(self.context)
            self.configuration.api_key = renewed.configuration.api_key


async def log_in(context: str | None) -> Login:
    wanted = os.environ.get("KUBECONFIG") or "~/.kube/config"
    files = [file for file in wanted.split(os.pathsep) if os.path.isfile(os.path.expanduser(file))]
    if not files and "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise Unavailable(f"There is no kubeconfig at {wanted}, and this is not a pod. Set KUBECONFIG.")
    try:
        if files:
            return await _from_kubeconfig(files, context)
        return _from_service_account()
    except Exception as error:  # The library lets through whatever a malformed file makes its parser raise.
        source = wanted if files else "this pod's service account"
        raise Unavailable(f"Cannot log in with {source}: {error}") from None


async def _from_kubeconfig(files: list[str], context: str | None) -> Login:
    merged = KubeConfigMerger(os.pathsep.join(files))
    if not context:
        # Of several files, the library would go by the last that names a context. kubectl goes by the first.
        named = (each.get("current-context") for each in merged.config_files.values())
        context = next(filter(None, named), None)
    loader = KubeConfigLoader(merged.config, context, config_base_path=None)
    configuration = Configuration()
    await loader.load_and_set(configuration)
    assert loader.current_context
    return Login(configuration, loader.current_context["context"].get("namespace") or "default", context, loader)


def _from_service_account() -> Login:
    configuration = Configuration()
    loader = InClusterConfigLoader(str(_SERVICE_ACCOUNT / "token"), str(_SERVICE_ACCOUNT / "ca.crt"))
    loader.load_and_set(configuration)
    return Login(configuration, (_SERVICE_ACCOUNT / "namespace").read_text(encoding="utf-8").strip())
