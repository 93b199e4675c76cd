"""What a proctor must do for itself as it starts, because a container engine does not.

An engine mounts `/proc` with all of root's processes showing, and runs every container in one user namespace. Changing
either takes capabilities which a sandbox must not keep. So the backend adds them for the start, with the variables
that could run an image's code removed, and the proctor gives them up for good before it does anything else.
"""

import contextlib
import os
import socket
from collections.abc import Iterator
from pathlib import Path

from chalk.proctor.capabilities import capabilities, keep_only
from chalk.proctor.image_users import image_config
from chalk.proctor.student import seat
from chalk.proctor.user_namespace import NEW_USER_NAMESPACE, call, enter_user_namespace
from chalk.protocol.layout import STARTING_CAPABILITIES, STARTING_VARIABLES

_OPEN_TREE = 428
_FSCONFIG = 431
_FSPICK = 433
_SET_STRING = 1
_RECONFIGURE = 7
_CLONE_TREE = 1
_AT_FDCWD = -100


def enclose_container() -> None:
    """Call this before any other thread starts."""
    # This is read first, as a process that has entered a user namespace has every capability in it.
    kept = all_but(*STARTING_CAPABILITIES)
    with _if_refused("hide root's processes, so the student can read their command lines"):
        _remount_proc()
    with _if_refused("make a user namespace, so the student shares its inotify allowance with other containers"):
        _move_to_own_user_namespace()
    keep_only(kept, capabilities())


def all_but(*temporary: str) -> set[int]:
    """The capabilities that are this process's to keep."""
    return capabilities() - {STARTING_CAPABILITIES[name] for name in temporary}


@contextlib.contextmanager
def _if_refused(what_and_outcome: str) -> Iterator[None]:
    try:
        yield
    except OSError:
        seat.notices.append(f"This engine does not let Chalk {what_and_outcome}.")


def _remount_proc() -> None:
    context = call("syscall", _FSPICK, _AT_FDCWD, b"/proc", 0)
    try:
        # Root's group still sees every process.
        for name, value in ((b"hidepid", b"2"), (b"gid", b"0")):
            call("syscall", _FSCONFIG, context, _SET_STRING, name, value, 0)
        call("syscall", _FSCONFIG, context, _RECONFIGURE, None, None, 0)
    finally:
        os.close(context)


def _move_to_own_user_namespace() -> None:
    """Every id is the same there as here. A child makes it, so that a refusal halfway leaves this process as it was."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        child = os.fork()
        if not child:
            try:
                ours.close()
                _make_user_namespace(theirs)
            finally:
                os._exit(0)
        try:
            theirs.close()
            _join_user_namespace_of(child, ours)
        finally:
            ours.close()
            os.waitpid(child, 0)


def _make_user_namespace(parent: socket.socket) -> None:
    # The engine covers the kernel's settings with a read-only mount, which this copy of `/proc` leaves out.
    proc = call("syscall", _OPEN_TREE, _AT_FDCWD, b"/proc", _CLONE_TREE)
    enter_user_namespace(f"/proc/self/fd/{proc}")
    socket.send_fds(parent, [b"made"], [os.open("/proc/self/ns/user", os.O_RDONLY)])
    parent.recv(1)  # Its ids can be mapped only while a process is in it.


def _join_user_namespace_of(child: int, connection: socket.socket) -> None:
    _, namespaces, _, _ = socket.recv_fds(connection, 16, 1)
    if not namespaces:
        raise OSError("The child could make no user namespace")
    try:
        for name in ("uid_map", "gid_map"):
            ranges = [line.split() for line in Path("/proc/self", name).read_text().splitlines()]
            same_ids = "".join(f"{first} {first} {count}\n" for first, _, count in ranges)
            Path(f"/proc/{child}/{name}").write_text(same_ids)
        call("setns", namespaces[0], NEW_USER_NAMESPACE)
    finally:
        os.close(namespaces[0])


def restore_variables() -> None:
    image = image_config()
    for name in STARTING_VARIABLES:
        os.environ.pop(name, None)
    for line in image.get("Env") or ():
        name, _, value = line.partition("=")
        if name in STARTING_VARIABLES:
            os.environ[name] = value
