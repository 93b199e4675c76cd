"""Making the student's PID namespace, as the proctor starts."""

import os
import signal
import socket
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from chalk.proctor import seccomp
from chalk.proctor.capabilities import capabilities, keep_only
from chalk.proctor.gvisor import launcher, routing
from chalk.proctor.gvisor.host_mounts import cover_host_mounts
from chalk.proctor.student import PR_SET_DUMPABLE, seat
from chalk.proctor.user_namespace import NEW_USER_NAMESPACE, call
from chalk.protocol.layout import STARTING_CAPABILITIES

_NEW_PID_NAMESPACE = 0x20000000
_NEW_MOUNT_NAMESPACE = 0x20000
_NO_SUID_DEVICES_OR_PROGRAMS = 0xE
_EVERY_ID = f"0 0 {2**32 - 1}"


def enclose(install_filter: Callable[[], None], kept: set[int]) -> None:
    """Make the namespace, install the filter, and keep only these capabilities. No other thread may be running."""
    if os.getuid() or STARTING_CAPABILITIES["SYS_ADMIN"] not in capabilities():
        _enter_user_namespace()
    call("unshare", _NEW_MOUNT_NAMESPACE)
    cover_host_mounts()
    held = capabilities()

    def restrict(*spared: int) -> None:
        install_filter()
        seccomp.drop_signals_to(spared)
        keep_only(kept, held)

    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    launchers_pid = os.fork()
    if not launchers_pid:
        try:
            ours.close()
            os.dup2(os.open(os.devnull, os.O_RDWR), 0)
            os.dup2(0, 1)  # The channel is the proctor's alone.
            call("prctl", PR_SET_DUMPABLE, 0, 0, 0, 0)
            keepers_pid = _make_namespace(held)
            theirs.send(b"%d" % keepers_pid)
            launcher.serve(theirs, restrict=lambda: restrict(1))
        except OSError as error:
            os.write(2, f"gVisor does not let Chalk give the student a namespace: {error}\n".encode())
        finally:
            os._exit(1)
    theirs.close()
    answer = ours.recv(16)
    if not answer:
        os._exit(1)
    seat.helpers = (launchers_pid, int(answer))
    restrict(*seat.helpers)
    routing.route_to(ours)


def _enter_user_namespace() -> None:
    """It gives the capability to make the other namespaces. Every id that this process can use stays the same."""
    maps = {"uid_map": _EVERY_ID, "gid_map": _EVERY_ID}
    if os.getuid():
        maps = {"uid_map": f"{os.getuid()} {os.getuid()} 1", "gid_map": f"{os.getgid()} {os.getgid()} 1"}
    has_entered, tell = os.pipe()
    mapper = os.fork()  # Only a process that stays outside may map another user's ids.
    if not mapper:
        try:
            os.close(tell)
            os.read(has_entered, 1)
            for name, text in maps.items():
                Path(f"/proc/{os.getppid()}/{name}").write_text(f"{text}\n")
            os._exit(0)
        finally:
            os._exit(1)
    os.close(has_entered)
    call("unshare", NEW_USER_NAMESPACE)
    os.close(tell)
    if os.waitpid(mapper, 0)[1]:
        raise OSError("gVisor does not let Chalk map the ids of a user namespace.")


def _make_namespace(held: set[int]) -> int:
    """Gives the pid, as the proctor sees it, of the process that keeps the namespace alive."""
    call("unshare", _NEW_PID_NAMESPACE | _NEW_MOUNT_NAMESPACE)
    is_ready, tell = os.pipe()
    keeper = os.fork()
    if not keeper:
        _keep_namespace(tell, held)
    os.close(tell)
    with open(is_ready, "rb") as pipe:
        if not pipe.read():
            raise OSError("It cannot have a /proc of its own.")
    return keeper


def _keep_namespace(tell: int, held: set[int]) -> NoReturn:
    """Be the first process of the namespace, which holds nothing and only reaps orphans."""
    try:
        call("mount", b"proc", b"/proc", b"proc", _NO_SUID_DEVICES_OR_PROGRAMS, None)
        launcher.hide_from_proc()
        keep_only(set(), held)
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        os.write(tell, b"ready")
        os.closerange(0, tell + 1)
        while True:
            signal.pause()
    finally:
        os._exit(1)
