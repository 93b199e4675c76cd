"""Doing for a pod what Docker would do for a container, and then becoming the proctor.

The process starts as root, with `NET_ADMIN` and `layout.STARTING_CAPABILITIES`. It gives them up for good before any
program or library of the image has run.
"""

import contextlib
import dataclasses
import json
import os
import select
import sys
from pathlib import Path

from chalk import proctor
from chalk_sandbox_kubernetes.in_pod import limits, network
from chalk_sandbox_kubernetes.in_pod.cipher import Cipher
from chalk_sandbox_kubernetes.in_pod.order import Order, Report

_WAIT_FOR_CHALK_S = 600
_TERMINATION_LOG = b"/dev/termination-log"
_DETACH = 2
_NO_SUID_OR_DEVICES = 6
_PR_SET_DUMPABLE = 4
_PR_CAPBSET_DROP = 24
_NET_ADMIN = 12
_MOST_CAPABILITIES = 64


def main() -> None:
    order = _read_order()
    report = _prepare(order)
    os.write(1, json.dumps(dataclasses.asdict(report)).encode() + b"\n")
    if report.lacks_runtime or report.refusal:
        os.read(0, 1)  # Output that is under way when a container ends can be lost.
        sys.exit(1)
    proctor.call_libc("prctl", _PR_CAPBSET_DROP, _NET_ADMIN, 0, 0, 0)
    proctor.encode_output(Cipher(bytes.fromhex(order.key)))
    if order.identity == "task":
        proctor.main_in_container()
    elif order.identity == "root":
        proctor.main_for_root_student()
    else:
        _become(order.uid, order.gid)
        _restore_variables(order.not_the_images)
        proctor.main()


def _read_order() -> Order:
    """Chalk sends nothing more until it has the report."""
    line = b""
    while not line.endswith(b"\n"):
        is_ready, _, _ = select.select([0], [], [], _WAIT_FOR_CHALK_S)
        piece = os.read(0, 1 << 16) if is_ready else b""
        if not piece:
            sys.exit("Chalk has gone.")
        line += piece
    return Order(**json.loads(line))


def _prepare(order: Order) -> Report:
    if not all(map(os.listdir, order.parts)):
        return Report(lacks_runtime=True)
    ways_out = network.disconnect()
    if ways_out:
        refusal = f"Chalk cannot take the pod's {', '.join(ways_out)} down, and runs no sandbox that has a way out."
        return Report(refusal=f"{refusal} Use another runtime class, or under gVisor its own network stack.")
    _set_variables(order)
    _prepare_files(order)
    if proctor.IS_GVISOR:  # The proctor keeps the limits there.
        return Report(limits_processes=True, is_gvisor=True)
    limits.kill_one_process_at_a_time()
    return Report(limits_processes=limits.limit_processes(order.processes))


def _set_variables(order: Order) -> None:
    for name in order.not_the_images:
        os.environ.pop(name, None)
    os.environ.update(order.variables or _guess_image_variables())


def _guess_image_variables() -> dict[str, str]:
    """Of an image that Chalk could not read, only the variables show in the pod. The runtime has added two."""
    lines = [f"{name}={value}" for name, value in os.environ.items() if name not in ("HOME", "HOSTNAME")]
    return {"CHALK_IMAGE_CONFIG": json.dumps({"Env": lines})}


def _prepare_files(order: Order) -> None:
    # Anyone may write to this file of the node's, and no limit counts it.
    with contextlib.suppress(OSError):
        proctor.call_libc("umount2", _TERMINATION_LOG, _DETACH)
    os.chmod(_TERMINATION_LOG, 0)
    Path("/etc/hosts").write_text(order.hosts, encoding="utf-8")
    for name, line in order.accounts.items():
        file = Path(name)
        others = file.read_bytes() if file.exists() else b""
        file.write_bytes(line.encode() + others)
    for folder, size, mode in order.ram_disks:
        if proctor.IS_GVISOR and not any(Path(part).is_relative_to(folder) for part in order.parts):
            _mount_gvisors_own(folder, size)
        os.chown(folder, order.uid, order.gid)
        os.chmod(folder, mode)
    for folder in order.own_folders:
        _make_own_folder(Path(folder), order)


def _mount_gvisors_own(folder: str, size: int) -> None:
    """The node's RAM disk would be slow to reach, and gVisor would not count its files as memory."""
    os.makedirs(folder, exist_ok=True)
    proctor.call_libc("mount", b"tmpfs", os.fsencode(folder), b"tmpfs", _NO_SUID_OR_DEVICES, b"size=%d" % size)


def _make_own_folder(folder: Path, order: Order) -> None:
    missing = [each for each in reversed(folder.parents) if not each.exists()]
    for each in (*missing, folder):
        each.mkdir(exist_ok=True)
        os.chown(each, order.uid, order.gid)


def _become(uid: int, gid: int) -> None:
    for capability in range(_MOST_CAPABILITIES):
        with contextlib.suppress(OSError):  # The kernel knows fewer.
            proctor.call_libc("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
    os.setgroups([])
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)
    # A change of user gives its files in /proc to root. The proctor needs them for a moment, and then shuts them.
    proctor.call_libc("prctl", _PR_SET_DUMPABLE, 1, 0, 0, 0)


def _restore_variables(names: list[str]) -> None:
    """Give back the image's own values, as the proctor's other ways of starting do."""
    for line in json.loads(os.environ["CHALK_IMAGE_CONFIG"]).get("Env") or ():
        name, _, value = line.partition("=")
        if name in names:
            os.environ[name] = value
