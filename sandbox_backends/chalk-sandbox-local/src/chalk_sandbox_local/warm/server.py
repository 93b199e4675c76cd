"""The warm process's loop: fork for each sandbox, and leave nothing behind any fork."""

import contextlib
import json
import os
import select
import signal
import socket
import time
from collections.abc import Callable

import chalk.proctor
from chalk_sandbox_local.warm import linux
from chalk_sandbox_local.warm.cgroups import Cgroups
from chalk_sandbox_local.warm.enclose import enclose
from chalk_sandbox_local.warm.launch import TEMPLATE_FILE
from chalk_sandbox_local.warm.messages import FORK, READY, REPORT, ExitReport, Template


class _ForkServer:
    def __init__(self) -> None:
        with open(TEMPLATE_FILE, "rb") as file:
            self._template = Template(**json.load(file))
        self._control = socket.socket(fileno=0)
        self._own_pids = os.open("/proc/self/ns/pid", os.O_RDONLY)
        self._poll = select.poll()
        self._watched: dict[int, Callable[[], object]] = {}
        self._children: set[int] = set()

    def run(self) -> None:
        self._warm_up(self._template.tools, [])
        self._watch(0, select.POLLIN, self._take_request)
        while self._watched:
            # One at a time, as a handler may close a descriptor that is also ready.
            fd, _ = self._poll.poll()[-1]
            self._poll.unregister(fd)
            self._watched.pop(fd)()

    def _watch(self, fd: int, events: int, handler: Callable[[], object]) -> None:
        self._poll.register(fd, events)
        self._watched[fd] = handler

    def _close(self, fd: int) -> None:
        if self._watched.pop(fd, None):
            self._poll.unregister(fd)
        os.close(fd)

    def _warm_up(self, tools: dict[str, str], modules: list[str]) -> None:
        chalk.proctor.preload(tools, modules)
        if len(os.listdir("/proc/self/task")) != 1:
            raise RuntimeError("a built-in tool started a thread when it was imported")
        with contextlib.suppress(ConnectionError):
            self._control.send(READY)

    def _take_request(self) -> None:
        request = b""
        fds: list[int] = []
        with contextlib.suppress(ConnectionError):
            request, fds, _, _ = socket.recv_fds(self._control, 1 << 16, 2)
        if not request:
            for pid in self._children:
                os.kill(pid, signal.SIGKILL)
            return
        self._watch(0, select.POLLIN, self._take_request)
        if request.startswith(FORK):
            self._fork(request[1:].decode(), *fds)
        else:
            self._warm_up(*json.loads(request[1:]))

    def _fork(self, name: str, channel: int, status: int) -> None:
        cgroups = Cgroups(self._template.cgroups, name)
        ours, theirs = (end.detach() for end in socket.socketpair())
        linux.call("unshare", linux.NEWPID)
        pid = os.fork()
        if not pid:
            self._control.detach()
            enclose(channel, status, theirs, cgroups, self._template.base)
        linux.call("setns", self._own_pids, linux.NEWPID)
        os.close(channel)
        os.close(theirs)
        self._children.add(pid)
        ended = linux.pidfd_open(pid)

        def map_ids() -> None:
            # Only a process outside a user namespace can give it more than one id.
            with contextlib.suppress(OSError, ValueError):
                for kind, line in zip(("uid", "gid"), os.read(ours, 256).decode().split(","), strict=True):
                    linux.write(f"/proc/{pid}/{kind}_map", line)
                os.write(ours, READY)
            with contextlib.suppress(OSError), socket.socket(fileno=os.dup(ours)) as end:
                end.shutdown(socket.SHUT_WR)

        def reap() -> None:
            killed = os.WIFSIGNALED(os.waitpid(pid, 0)[1])
            self._children.remove(pid)
            with contextlib.suppress(OSError):
                os.write(status, REPORT + json.dumps(ExitReport(killed, cgroups.memory_record())).encode())
            for _ in range(500):
                if cgroups.remove():
                    break
                time.sleep(0.002)
            for fd in (ours, ended, status):
                self._close(fd)

        self._watch(ours, select.POLLIN, map_ids)
        self._watch(status, select.POLLRDHUP, lambda: os.kill(pid, signal.SIGKILL))
        self._watch(ended, select.POLLIN, reap)


def serve() -> None:
    _ForkServer().run()
    os._exit(0)
