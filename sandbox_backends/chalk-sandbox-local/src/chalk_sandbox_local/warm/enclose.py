"""From a fresh fork of the warm process to the proctor."""

import contextlib
import fcntl
import json
import os
import socket
import struct
from typing import NoReturn

import chalk.proctor
from chalk_sandbox_local.warm import linux, rootfs, sysfs
from chalk_sandbox_local.warm.cgroups import Cgroups
from chalk_sandbox_local.warm.messages import READY, SandboxConfig

_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1


def enclose(channel: int, status: int, parent: int, cgroups: Cgroups, base: int) -> NoReturn:
    try:
        for fd, standard in ((channel, 0), (channel, 1), (status, 2), (parent, 3)):
            os.dup2(fd, standard)
        linux.close_from(4)
        with open(2, "rb", closefd=False) as lines:
            config = SandboxConfig(**json.loads(lines.readline()))
        inherited = sysfs.current_cgroups()
        cgroups.enter(config.memory, config.cpus, config.processes)
        entered = sysfs.current_cgroups()
        linux.call("unshare", linux.NEWNS | linux.NEWNET | linux.NEWIPC | linux.NEWUTS | linux.NEWCGROUP)
        rootfs.enter(config, base)
        sysfs.show_limits(inherited, entered)
        _start_loopback()
        # Made last, so that no capability in it counts for the mounts or the network above.
        chalk.proctor.enter_user_namespace()
        os.write(3, ",".join(config.id_maps).encode())
        if os.read(3, 1) != READY:
            raise OSError("its ids could not be mapped")
        os.close(3)
        linux.become(config.uid, config.gid, config.capabilities)
        os.environ.clear()
        os.environ.update(config.env)
        if config.root_student:
            chalk.proctor.main_for_root_student()
        else:
            chalk.proctor.main()
    except BaseException as error:
        os.write(2, f"It could not be made: {error}".encode(errors="replace"))
    finally:
        os._exit(1)


def _start_loopback() -> None:
    socket.sethostname("chalk")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    with contextlib.suppress(OSError):
        linux.write("/proc/sys/net/ipv4/ip_unprivileged_port_start", 0)  # as in a container
