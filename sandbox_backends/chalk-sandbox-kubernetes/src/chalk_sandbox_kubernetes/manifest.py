"""What a sandbox's pod is made of."""

import hashlib
import math
import platform
import re
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path

from chalk.sdk import (
    CAPABILITIES,
    ROOT_STUDENT_CAPABILITIES,
    Identity,
    RamDisk,
    SandboxSpec,
    Settings,
    Unavailable,
    layout,
    runtime,
)
from chalk_sandbox_kubernetes.api import Json
from chalk_sandbox_kubernetes.images import PodImage
from chalk_sandbox_kubernetes.in_pod import ENTRY

OWNER = "chalk.owner"
PROJECT = "chalk.project"
SANDBOX = "sandbox"
_ARCHITECTURE = "kubernetes.io/arch"
_ROOM_FOR_THE_LOG = 32 << 20  # The kubelet counts its log of the channel as the pod's own writes.
_LARGEST_PAGE = 64 << 10
_OPEN_TO_ALL = ("/var/tmp", "/run/lock")
# A pod gets these whatever `enableServiceLinks` says, unless it has values of its own.
_API_SERVERS_VARIABLES = [
    *(f"KUBERNETES_SERVICE_{name}" for name in ("HOST", "PORT", "PORT_HTTPS")),
    *(f"KUBERNETES_PORT_443_TCP{name}" for name in ("", "_ADDR", "_PORT", "_PROTO")),
    "KUBERNETES_PORT",
]
VARIABLES = dict.fromkeys(_API_SERVERS_VARIABLES, "") | layout.STARTING_VARIABLES
_STARTING_CAPABILITIES = ("NET_ADMIN", *layout.STARTING_CAPABILITIES)


def project_label(project: Path) -> str:
    return hashlib.sha256(bytes(project)).hexdigest()[:32]


def architecture_for(settings: Settings) -> str:
    """The nodes' processor: the one that the selector names, or else one that can run this machine's Python."""
    own = "arm64" if runtime.can_mount_own_python() and platform.machine() == "aarch64" else "amd64"
    return str(settings.kubernetes_node_selector.get(_ARCHITECTURE, own))


def bare_pod(settings: Settings, owner: str, label: str, container: Json) -> Json:
    """A pod of one container, which gets nothing of the cluster's and ends with its input."""
    words = re.sub(r"[^a-z0-9]+", "-", label.lower())[:40].strip("-")
    selector = {"kubernetes.io/os": "linux", _ARCHITECTURE: architecture_for(settings)}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": "-".join(filter(None, ["chalk", words, secrets.token_hex(6)])),
            "labels": {OWNER: owner, PROJECT: project_label(settings.project), "sidecar.istio.io/inject": "false"},
            "annotations": {
                "chalk.ticket": label,
                "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
                "karpenter.sh/do-not-disrupt": "true",
                "linkerd.io/inject": "disabled",
                "fluentbit.io/exclude": "true",
            },
        },
        "spec": {
            "containers": [container],
            "volumes": [],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "hostname": "chalk",
            "dnsPolicy": "None",
            "dnsConfig": {"nameservers": [layout.LOOPBACK]},
            "runtimeClassName": settings.kubernetes_runtime_class,
            "nodeSelector": selector | settings.kubernetes_node_selector,
            "tolerations": settings.kubernetes_tolerations,
            "imagePullSecrets": [{"name": name} for name in settings.kubernetes_pull_secrets],
        },
    }


def container_of(name: str, image: PodImage, command: Sequence[str], resources: Json) -> Json:
    return {
        "name": name,
        "image": image.reference,
        "imagePullPolicy": image.pull_policy,
        "command": list(command),
        "workingDir": "/",
        "stdin": True,
        "stdinOnce": True,
        "resources": resources,
        "securityContext": {"runAsUser": 0, "runAsGroup": 0, "capabilities": {"drop": ["ALL"]}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [],
    }


def sandbox_pod(
    spec: SandboxSpec, settings: Settings, owner: str, image: PodImage, kept: Mapping[str, str], *, is_gvisor: bool
) -> Json:
    """`kept` maps each of the runtime's folders to its place on the node.

    The pod holds no variable of the host: those travel over the channel.
    """
    command = [*runtime.LENT_PYTHON, *runtime.python_arguments(ENTRY)]
    container = container_of(SANDBOX, image, command, resources_for(spec, settings, is_gvisor=is_gvisor))
    container["env"] = [{"name": name, "value": value} for name, value in VARIABLES.items()]
    lasting = ROOT_STUDENT_CAPABILITIES if spec.identity is Identity.ROOT else CAPABILITIES
    container["securityContext"]["capabilities"]["add"] = sorted({*lasting, *_STARTING_CAPABILITIES})
    pod = bare_pod(settings, owner, spec.label, container)
    pod["spec"]["securityContext"] = {"sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}]}
    for disk in ram_disks_of(spec):
        # The kernel would round the size up, and a pod that filled the disk would then be evicted.
        size = disk.size // _LARGEST_PAGE * _LARGEST_PAGE
        add_volume(pod, container, disk.target, {"emptyDir": {"medium": "Memory", "sizeLimit": str(size)}})
    for target, folder in kept.items():
        add_volume(pod, container, target, node_folder(folder), read_only=True)
    return pod


def node_folder(path: str) -> Json:
    return {"hostPath": {"path": path, "type": "DirectoryOrCreate"}}


def add_volume(pod: Json, container: Json, target: str, source: Json, *, read_only: bool = False) -> None:
    name = f"volume-{len(pod['spec']['volumes'])}"
    pod["spec"]["volumes"].append({"name": name, **source})
    container["volumeMounts"].append({"name": name, "mountPath": target, "readOnly": read_only})


def ram_disks_of(spec: SandboxSpec) -> list[RamDisk]:
    """Only they have a hard limit, so they also cover the folders that most images let anyone write to."""
    disks = [RamDisk("/dev/shm", spec.quota.disk // 4)]
    if spec.identity is not Identity.ROOT:
        disks += [RamDisk(folder, spec.quota.disk) for folder in _OPEN_TO_ALL]
    return list({disk.target: disk for disk in (*disks, *spec.ram_disks)}.values())


def resources_for(spec: SandboxSpec, settings: Settings, *, is_gvisor: bool = False) -> Json:
    """What a task declares is requested. The limits are ceilings, which few runs come near."""
    quota = spec.quota
    cpus = quota.declared_cpus or settings.kubernetes_cpu_request
    memory = quota.declared_memory or settings.kubernetes_memory_request_mb << 20
    disk = quota.asked_disk if spec.identity is Identity.ROOT else 0  # The others work on RAM disks.
    requests = _quantities(min(cpus, quota.cpus), min(memory, quota.memory), min(disk, quota.disk))
    outer = quota.around_gvisor() if is_gvisor else quota
    limits = _quantities(outer.cpus, outer.memory, outer.disk)
    if quota.gpus:
        limits["nvidia.com/gpu"] = str(quota.gpus)
    return {"requests": requests, "limits": limits}


def _quantities(cpus: float, memory: int, disk: int) -> dict[str, str]:
    return {
        "cpu": f"{math.ceil(cpus * 1000)}m",
        "memory": str(memory),
        "ephemeral-storage": str(disk + _ROOM_FOR_THE_LOG),
    }


def check_unchanged(sent: Json, made: Json) -> None:
    """An admission webhook can give a pod a sidecar, a cloud's token or the node's own network."""
    added = [key for key in ("hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace") if made["spec"].get(key)]
    for kind in ("containers", "initContainers", "volumes"):
        added += _added_names(sent["spec"], made["spec"], kind)
    for ours, theirs in zip(sent["spec"]["containers"], made["spec"]["containers"], strict=False):
        added += _added_names(ours, theirs, "env")
    if added:
        raise Unavailable(
            f"The cluster adds {', '.join(added)} to Chalk's pods, which could open a sandbox. "
            "Exempt the namespace from whatever does that."
        )


def _added_names(sent: Json, made: Json, kind: str) -> list[str]:
    ours = {each["name"] for each in sent.get(kind, ())}
    return [each["name"] for each in made.get(kind, ()) if each["name"] not in ours]
