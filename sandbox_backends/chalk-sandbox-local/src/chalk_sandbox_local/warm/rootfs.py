"""One sandbox's file system: a throwaway overlay, RAM disks, and read-only parts of the host."""

import contextlib
import os
import stat

from chalk_sandbox_local.warm import linux, skeleton
from chalk_sandbox_local.warm.messages import HOST, SandboxConfig

_NEW = "/new"
_LAYERS = "/layers"
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
}


def prepare() -> None:
    """In the warm process: make the `/dev` that every sandbox gets a copy of."""
    for folder in (_NEW, _LAYERS, "/dev"):
        os.mkdir(folder)
    linux.mount("tmpfs", "/dev", "mode=755")
    for name in _DEVICES:
        place(linux.clone_tree(f"{HOST}/dev/{name}", linux.NOSUID), f"/dev/{name}")
    for name, target in _DEVICE_LINKS.items():
        os.symlink(target, f"/dev/{name}")
    for name in ("pts", "shm"):
        os.mkdir(f"/dev/{name}")


def system_folders() -> list[str]:
    return [path for path in skeleton.SYSTEM if os.path.isdir(HOST + path) and not os.path.islink(HOST + path)]


def enter(config: SandboxConfig, base: int) -> None:
    """Build the sandbox's root, and leave the warm process's for good."""
    shown = list(config.shown)
    if not config.image:
        shown += system_folders()
    trees = [(path, linux.clone_tree(HOST + path)) for path in shown]
    trees += [(target, linux.clone_tree(HOST + source)) for source, target in config.mounts]
    trees += [(path, linux.clone_tree(path)) for path in [*config.public, *filter(None, [config.site])]]
    devices = linux.clone_tree("/dev", linux.RDONLY | linux.NOSUID)
    system = linux.clone_tree("/sys")
    _mount_overlay(config, base)
    for target, size, mode in config.ram_disks:
        if target in config.disk_bases:
            trees += _overlay_disk(config, target, size, mode)
    # The proctor must see the student's processes; the student need not see root's.
    hiding = f"hidepid=2,gid={base}" if config.hide_processes else ""
    linux.mount("proc", f"{_NEW}/proc", hiding, linux.NOSUID | linux.NODEV | linux.NOEXEC)
    # Everything else is mounted from inside, where no link in an image can lead to the host.
    linux.pivot_root(_NEW)
    linux.attach(system, "/sys")
    linux.attach(devices, "/dev")
    linux.mount("devpts", "/dev/pts", "newinstance,ptmxmode=0666,mode=0620,max=256", linux.NOSUID | linux.NOEXEC)
    if os.path.exists("/proc/keys"):  # it lists the user's own, in a ticket
        linux.attach(linux.clone_tree("/dev/null", linux.RDONLY), "/proc/keys")
    disks = [("/dev/shm", config.disk // 4, 0o1777), *config.ram_disks]
    owned = f"uid={config.owner},gid={config.owner}"
    layers = {target: f"size={size},mode={mode:o},{owned}" for target, size, mode in disks} | dict(trees)
    for target, layer in sorted(layers.items()):  # parents first
        if isinstance(layer, int):
            place(layer, target, base)
        else:
            _make_folder(target, base)
            linux.mount("tmpfs", target, layer)
    for path in sorted(set(config.hidden)):
        if any(path.startswith(f"{folder}/") for folder in shown) and os.path.isdir(path):
            _mask(path, [folder for folder in config.shown if f"{folder}/".startswith(f"{path}/")])
    _write_names(config)


def _mask(path: str, toolchains_inside: list[str]) -> None:
    kept = {folder: linux.clone_tree(folder) for folder in toolchains_inside}
    linux.mount("tmpfs", path, "mode=111,size=4k")
    for folder, tree in kept.items():
        place(tree, folder)
    linux.attach(linux.clone_tree(path), path)  # the same again, read-only


def _mount_overlay(config: SandboxConfig, base: int) -> None:
    linux.mount("tmpfs", _LAYERS, f"size={config.disk},mode=755")
    for name in ("upper", "work"):
        os.mkdir(f"{_LAYERS}/{name}")
    os.chown(f"{_LAYERS}/upper", base, base)
    lower = skeleton.FULL
    if config.image:
        # Through a link, as overlay's options cannot hold every path.
        os.symlink(HOST + config.image, f"{_LAYERS}/lower")
        lower = f"{skeleton.BARE}:{_LAYERS}/lower"
    options = f"lowerdir={lower},upperdir={_LAYERS}/upper,workdir={_LAYERS}/work"
    # As in a container, a folder of the image is moved by copying, which is how a snapshot sees its files.
    options += ",redirect_dir=off" if base else ",userxattr"
    flags = linux.NODEV
    if not config.root_student:
        flags |= linux.NOSUID
    linux.mount("overlay", _NEW, options, flags)


def _overlay_disk(config: SandboxConfig, target: str, size: int, mode: int) -> list[tuple[str, int]]:
    """A RAM disk that starts with a host folder's files. Sandboxes share those in the page cache."""
    disk = f"{_LAYERS}/disk"
    os.mkdir(disk)
    linux.mount("tmpfs", disk, f"size={size}")
    for name in ("upper", "work", "merged"):
        os.mkdir(f"{disk}/{name}")
    os.chown(f"{disk}/upper", config.owner, config.owner)
    os.chmod(f"{disk}/upper", mode)
    os.symlink(HOST + config.disk_bases[target], f"{disk}/lower")
    options = f"lowerdir={disk}/lower,upperdir={disk}/upper,workdir={disk}/work,redirect_dir=on"
    linux.mount("overlay", f"{disk}/merged", options)
    merged = linux.clone_tree(f"{disk}/merged", linux.NOSUID | linux.NODEV)
    return [(target, merged), (config.written, linux.clone_tree(f"{disk}/upper"))]


def place(tree: int, target: str, owner: int = 0) -> None:
    """Attach a tree, at a file or folder that is made if need be."""
    if stat.S_ISDIR(os.fstat(tree).st_mode):
        _make_folder(target, owner)
    elif not os.path.exists(target):
        _make_folder(os.path.dirname(target), owner)
        os.mknod(target)
    linux.attach(tree, target)


def _make_folder(path: str, owner: int) -> None:
    if not os.path.isdir(path):
        _make_folder(os.path.dirname(path), owner)
        os.mkdir(path)
        os.chown(path, owner, owner)


def _write_names(config: SandboxConfig) -> None:
    for path, line in config.first_lines.items():
        with contextlib.suppress(OSError), open(path, "a+b") as file:
            file.seek(0)
            rest = file.read()
            file.truncate(0)
            file.write(line.encode() + rest)
