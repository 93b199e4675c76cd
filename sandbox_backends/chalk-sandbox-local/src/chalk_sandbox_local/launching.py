"""Starting the warm process, which may happen before the command has an event loop."""

import atexit
import contextlib
import json
import os
import socket
import stat
import subprocess
import sys
from pathlib import Path

from chalk import runtime
from chalk.proctor import is_host_root
from chalk.runtime import Mount, Unavailable
from chalk_sandbox_local import hierarchy, ids
from chalk_sandbox_local.warm.messages import MAP_ME, READY, Template


class StartedProcess:
    """A warm process that is starting. It says `READY` on `control` when it has."""

    def __init__(self, cgroups: dict[str, str], tools: dict[str, str]) -> None:
        self.has_tools = bool(tools)
        mounts = runtime.lend(root_venv=True)
        if ids.base():
            _check_readable(mounts)
        template = Template(
            own_namespace=not is_host_root(),
            base=ids.base(),
            runtime=mount_pairs(mounts),
            hosts=runtime.OWN_HOSTS,
            command=[*runtime.LENT_PYTHON, *runtime.python_arguments("chalk_sandbox_local.warm.server:serve")],
            cgroups=cgroups,
            tools=tools,
        )
        self.control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        runtime.keep_from_forks(self.control.fileno(), theirs.fileno())
        code = "import sys; sys.path.append(sys.argv[1]); from chalk_sandbox_local.warm.launch import launch; launch()"
        command = [sys.executable, "-I", "-S", "-c", code, str(Path(__file__).parents[1])]
        with theirs:
            # Its own session keeps Ctrl-C from it, so that it can always tidy up after the command.
            self.process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env={},
                cwd="/",
                start_new_session=True,
            )
        try:
            with contextlib.suppress(ConnectionError):  # Whoever waits for `READY` reports why it has ended.
                self.control.send(json.dumps(template._asdict()).encode())
                if template.own_namespace and self.control.recv(1) == MAP_ME:
                    ids.map_ranges(self.process.pid)
                    self.control.send(READY)
        except BaseException:
            self.close()
            raise
        self.control.setblocking(False)

    def close(self) -> None:
        """End it, and wait until it is gone."""
        self.control.close()
        self.process.communicate()


_early: list[StartedProcess] = []


def check_platform() -> None:
    if sys.platform != "linux" or os.uname().machine not in ("x86_64", "aarch64"):
        raise Unavailable("It needs Linux on x86-64 or Arm64. Use --backend docker.")


def _check_readable(mounts: tuple[Mount, ...]) -> None:
    for mount in mounts:
        if not mount.source.stat().st_mode & stat.S_IROTH:
            raise Unavailable(f"A sandbox's users are not this machine's root. Run: chmod -R o+rX {mount.source}")


def launch_early(tools: dict[str, str]) -> None:
    """The backend's head start."""
    check_platform()
    _early.append(StartedProcess(hierarchy.find_parents(), tools))
    atexit.register(_close_unused)


def launch(cgroups: dict[str, str], tools: dict[str, str]) -> StartedProcess:
    """The one that was started early, or else a new one. This may block."""
    return _early.pop() if _early else StartedProcess(cgroups, tools)


def _close_unused() -> None:
    for unused in _early:
        unused.close()


def mount_pairs(mounts: tuple[Mount, ...]) -> list[tuple[str, str]]:
    return [(os.path.realpath(mount.source), mount.target) for mount in mounts]
