"""Becoming the warm process: namespaces of its own, a root with the runtime at its fixed paths, then `exec`."""

import json
import os
import socket
import sys

from chalk_sandbox_local.warm import linux, rootfs, skeleton, sysfs
from chalk_sandbox_local.warm.messages import HOST, MAP_ME, READY, Template

TEMPLATE_FILE = "/template.json"


def launch() -> None:
    control = socket.socket(fileno=os.dup(0))
    sent = control.recv(1 << 20)
    template = Template(**json.loads(sent))
    if template.own_namespace:
        linux.call("unshare", linux.NEWUSER)
        control.send(MAP_ME)
        if control.recv(1) != READY:
            return
    # As the first process of a PID namespace, it takes every sandbox with it however it ends.
    linux.call("unshare", linux.NEWNS | linux.NEWPID)
    linux.call("mount", None, "/", None, linux.REC | linux.PRIVATE, None)
    child = os.fork()
    if child:
        control.close()
        os.close(0)
        os._exit(bool(os.waitpid(child, 0)[1]))
    sys.path.clear()  # the host's folders are about to move
    os.umask(0o022)
    linux.mount("tmpfs", "/tmp", "mode=755")
    os.mkdir(f"/tmp{HOST}")
    linux.pivot_root("/tmp", f".{HOST}")
    os.mkdir("/proc")
    linux.mount("proc", "/proc", flags=linux.NOSUID | linux.NODEV | linux.NOEXEC)
    for source, target in template.runtime:
        rootfs.place(linux.clone_tree(HOST + source), target)
    # A tool pack's wheels may link the system's libraries.
    for path in skeleton.SYSTEM:
        os.symlink(f"{HOST}{path}", path)
    rootfs.prepare()
    sysfs.prepare()
    skeleton.build(template.base, template.hosts)
    with open(TEMPLATE_FILE, "wb") as file:
        file.write(sent)
    os.execve(template.command[0], template.command, {"HOME": "/root", "FASTMCP_ENV_FILE": os.devnull})
