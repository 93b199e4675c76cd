"""Registers the backend and its settings."""

from typing import Any

from chalk.plugin import Entry, Setting, hookimpl


@hookimpl
def chalk_sandbox_backends() -> list[Entry]:
    return [Entry("kubernetes", "chalk_sandbox_kubernetes.backend:Kubernetes", "A pod for each run.", order=40)]


@hookimpl
def chalk_settings() -> list[Setting]:
    return [
        _trusted("context", str | None, None, "The kubeconfig's context, if not the current one."),
        _trusted("namespace", str | None, None, "Where pods go, if not in the context's namespace."),
        _trusted("runtime_class", str | None, None, "The pods' runtime class, such as `gvisor`."),
        _trusted("node_selector", dict[str, str], {}, "Labels that a pod's node must have."),
        _trusted("tolerations", list[dict[str, Any]], [], "The pods' tolerations, as Kubernetes spells them."),
        _trusted("pull_secrets", list[str], [], "Names of the secrets with which nodes pull images."),
        _trusted("registry", str | None, None, "The repository to which this machine's images are pushed."),
        _trusted("helper_image", str, "busybox:1.37", "The image that unpacks Chalk's runtime on a node."),
        _trusted("node_cache", str, "/var/lib/chalk", "The folder in which a node keeps Chalk's runtime."),
        Setting("kubernetes_cpu_request", float, 0.1, "CPUs to request for a task that declares none.", minimum=0.001),
        Setting(
            "kubernetes_memory_request_mb", int, 256, "Memory to request for a task that declares none.", minimum=1
        ),
    ]


def _trusted(name: str, kind: Any, default: object, summary: str) -> Setting:
    return Setting(f"kubernetes_{name}", kind, default, summary, needs_trust=True)
