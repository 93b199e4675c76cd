"""Making a fresh sandbox ready for the student: the account and the environment."""

import contextlib
import json
import os
import resource
import shutil
import stat
import tempfile
from pathlib import Path

from chalk.proctor.student import as_student, demotes, seat, student_id
from chalk.protocol import layout
from chalk.protocol.accounts import account_lines
from chalk.protocol.errors import Fault
from chalk.protocol.layout import Identity
from chalk.protocol.requests import Start


def prepare(request: Start) -> None:
    identity = Identity(request.identity)
    home = request.home
    os.environ["CHALK_DEMOTE_ID"] = str(layout.STUDENT_ID if identity is Identity.TASK else os.getuid())
    os.environ.setdefault("LANG", "C.UTF-8")
    os.environ["HOME"] = home if identity is Identity.TICKET else "/root"
    path = os.environ.setdefault("PATH", layout.DEFAULT_PATH)
    user = "root" if identity is Identity.ROOT else "student"
    image = json.loads(os.environ.get("CHALK_IMAGE_CONFIG", "{}"))
    seat.root_only_env.add("CHALK_IMAGE_CONFIG")
    workdir = request.workdir
    if workdir == ".":
        workdir = image.get("WorkingDir") or "/"
    seat.workdir = workdir
    seat.rlimits = dict(request.rlimits)
    seat.cpus = min(request.cpus, len(os.sched_getaffinity(0)))
    seat.memory = request.memory
    seat.env = {"HOME": home, "USER": user, "LOGNAME": user, "PATH": path}
    if identity is Identity.ROOT:  # an imported task relies on its image's variables, those named like secrets too
        seat.env |= dict(line.partition("=")[::2] for line in image.get("Env") or ()) | {"PATH": path}
    if not shutil.which("bash"):
        raise Fault("The image has no bash on its PATH. Install bash in it, or choose another image.")
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_CORE, (1, 1))  # 1 also keeps a dump from the host's crash handler
    with contextlib.suppress(FileNotFoundError):  # a RAM disk takes the mode of a folder that the image has there
        os.chmod(layout.PRIVATE, 0o700)
    os.makedirs(workdir, exist_ok=True)
    os.chdir(workdir)
    if identity is not Identity.TICKET:
        os.makedirs(layout.STORE, mode=0o700)
        os.makedirs(layout.SCRATCH, mode=0o755, exist_ok=True)
        tempfile.tempdir = layout.SCRATCH
    if identity is Identity.TASK:
        _seat_below_root(workdir, home)


def _seat_below_root(workdir: str, home: str) -> None:
    student = student_id()
    if os.getgroups():  # an engine gives root its groups, which would still count while it acts as the student
        os.setgroups([])
    for name, line in account_lines(student, student, home).items():
        (file := Path(name)).write_bytes(line.encode() + (file.read_bytes() if file.exists() else b""))
    os.chown(workdir, student, student)
    close_root_data()
    with as_student():
        pass  # Where this fails, no file of the student's could be graded, so it must fail before any spend.
    if seat.shows_roots_processes:
        print("This engine does not let Chalk hide root's processes, so the student can read their command lines.")
    # Root works in the student's folder, and must run and import nothing from it.
    seat.add_root_env({"PYTHONSAFEPATH": "1"})
    for name in {"PATH", "PYTHONPATH", "LD_LIBRARY_PATH"} & os.environ.keys():
        seat.env[name] = os.environ[name]
        folders = [Path(folder) for folder in os.environ[name].split(":")]
        os.environ[name] = ":".join(
            str(folder) for folder in folders if folder.is_absolute() and not folder.is_relative_to(workdir)
        )


def close_root_data() -> None:
    """Make sure that `/root_data` exists, and that only root can enter it."""
    if demotes():
        os.makedirs(layout.ROOT_DATA, exist_ok=True)
        os.chown(layout.ROOT_DATA, 0, 0)
        os.chmod(layout.ROOT_DATA, 0o700)


def hand_over(folder: str) -> None:
    """Give the student what root left in `folder`, except what root made private or read-only."""
    waiting = [folder] if demotes() else []
    while waiting:
        with os.scandir(waiting.pop()) as entries:
            for entry in entries:
                info = entry.stat(follow_symlinks=False)
                if not info.st_mode & stat.S_IROTH:
                    continue
                if info.st_uid != student_id() and info.st_mode & stat.S_IWUSR:
                    os.chown(entry, student_id(), student_id(), follow_symlinks=False)
                if stat.S_ISDIR(info.st_mode):
                    waiting.append(entry.path)
