"""Making a fresh sandbox ready for the student: the account and the environment."""

import contextlib
import os
import resource
import shutil
import stat
import tempfile
from collections.abc import Sequence
from pathlib import Path

from chalk.proctor import built_files
from chalk.proctor.activation import activated_variables
from chalk.proctor.cgroup import own_cgroup
from chalk.proctor.gvisor import IS_GVISOR
from chalk.proctor.image_users import image_config
from chalk.proctor.snapshots.base import now_for_files
from chalk.proctor.student import as_student, demotes, seat, student_env, student_id
from chalk.protocol import layout
from chalk.protocol.accounts import account_lines, host_lines
from chalk.protocol.errors import Fault
from chalk.protocol.layout import Identity
from chalk.protocol.requests import Start

_LOWEST_PRIORITY = 19


def prepare(request: Start) -> None:
    seat.started_ns = now_for_files()
    identity = Identity(request.identity)
    home = request.home
    os.environ["CHALK_DEMOTE_ID"] = str(layout.STUDENT_ID if identity is Identity.TASK else os.getuid())
    os.environ.setdefault("LANG", "C.UTF-8")
    os.environ["HOME"] = home if identity is Identity.TICKET else "/root"
    path = os.environ.setdefault("PATH", layout.DEFAULT_PATH)
    user = "root" if identity is Identity.ROOT else "student"
    image = image_config()
    seat.root_only_env.add("CHALK_IMAGE_CONFIG")
    workdir = request.workdir
    if workdir == ".":
        workdir = image.get("WorkingDir") or "/"
    seat.workdir = workdir
    seat.rlimits = dict(request.rlimits)
    if IS_GVISOR:  # The engine's limit would count gVisor's own threads.
        seat.rlimits[resource.RLIMIT_NPROC] = request.processes
    seat.hides_root = identity is Identity.TASK
    seat.disk = request.disk
    seat.cpus = min(request.cpus, len(os.sched_getaffinity(0)))
    seat.memory = request.memory
    seat.ram_disks = ("/dev/shm", *request.ram_disks)
    seat.root_counts_as_memory = identity is not Identity.ROOT
    own_cgroup.open()
    has_own_share = own_cgroup.counts_cpu_time and os.nice(0) == 0  # Without one, a backend lowers the priority.
    if identity is Identity.TASK and has_own_share:
        # Within the sandbox's share of the CPUs, root then comes first, and hundreds of spinners cannot silence it.
        seat.niceness = _LOWEST_PRIORITY
    seat.image_env = dict(line.partition("=")[::2] for line in image.get("Env") or ())
    if identity is Identity.TASK:
        home = _usable_home(seat.image_env.get("HOME", "")) or home
    seat.env = {"HOME": home, "USER": user, "LOGNAME": user, "PATH": path}
    if identity is Identity.ROOT:  # An imported task relies on its image's HOME and USER too.
        seat.env |= seat.image_env | {"PATH": path}
    if request.has_student and not shutil.which("bash"):
        raise Fault("The image has no bash on its PATH. Install bash in it, or choose another image.")
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_CORE, (1, 1))  # 1 also keeps a dump from the host's crash handler
    with contextlib.suppress(FileNotFoundError):  # a RAM disk takes the mode of a folder that the image has there
        os.chmod(layout.PRIVATE, 0o700)
    if request.hosts:
        _add_hosts(request.hosts)
    os.makedirs(workdir, exist_ok=True)
    os.chdir(workdir)
    if identity is not Identity.TICKET:
        os.makedirs(layout.STORE, mode=0o700)
        os.makedirs(layout.SCRATCH, mode=0o755, exist_ok=True)
        tempfile.tempdir = layout.SCRATCH
        if request.has_student and image and (image.get("User") or "root").partition(":")[0] in ("root", "0"):
            _activate(identity)
    if identity is Identity.TASK:
        _seat_below_root(workdir, home)
    for notice in seat.notices:
        print(notice)


def _add_hosts(hosts: Sequence[tuple[str, str]]) -> None:
    """The host has mounted a file that has them all, where it could."""
    file = Path(layout.HOSTS)
    text = file.read_text(errors="replace") if file.exists() else ""
    listed = [line.split() for line in text.splitlines()]
    missing = [(name, address) for name, address in hosts if [address, name] not in listed]
    if not missing:
        return
    try:
        with file.open("a") as appending:
            appending.write(f"\n{host_lines(missing)}")
    except OSError as error:
        raise Fault(f"The name {missing[0][0]} cannot be added to {file} on this backend: {error.strerror}.") from None


def _usable_home(home: str) -> str | None:
    """The image's HOME, unless it is closed to the student, as `/root` is."""
    folder = Path(home)
    if not folder.is_absolute() or folder.is_relative_to(layout.ROOT_DATA):
        return None
    for parent in filter(Path.exists, (folder, *folder.parents)):
        info = parent.stat()
        if not parent.is_dir() or (info.st_uid != student_id() and not info.st_mode & stat.S_IXOTH):
            return None
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    # One that holds the image's files stays root's, as root may run a program from there.
    is_bare = all(entry.name.startswith((".bash", ".profile")) for entry in folder.iterdir())
    if is_bare and not folder.stat().st_mode & stat.S_IWOTH:
        os.chown(folder, student_id(), student_id())
    return home


def _activate(identity: Identity) -> None:
    changed = activated_variables(is_for_root=identity is Identity.ROOT)
    seat.bashrc_env = changed
    seat.env_before_bashrc = {name: value for name, value in student_env().items() if name in changed}
    if identity is Identity.ROOT:
        seat.env |= changed
    else:
        os.environ.update(changed)  # `setup()` and the judge need the project's Python too.


def _seat_below_root(workdir: str, home: str) -> None:
    student = student_id()
    if os.getgroups():  # an engine gives root its groups, which would still count while it acts as the student
        os.setgroups([])
    add_account(student, home)
    os.chown(workdir, student, student)
    close_root_data()
    with as_student():
        pass  # Where this fails, no file of the student's could be graded, so it must fail before any spend.
    # Root works in the student's folder, and must run and import nothing from it.
    seat.add_root_env({"PYTHONSAFEPATH": "1"})
    for name in {"PATH", "PYTHONPATH", "LD_LIBRARY_PATH"} & os.environ.keys():
        seat.env[name] = os.environ[name]
        folders = [Path(folder) for folder in os.environ[name].split(":")]
        os.environ[name] = ":".join(str(folder) for folder in folders if _is_safe_for_root(folder, workdir, home))


def add_account(uid: int, home: str, name: str = "student") -> None:
    for path, line in account_lines(uid, uid, home, name).items():
        file = Path(path)
        others = file.read_bytes() if file.exists() else b""
        file.write_bytes(line.encode() + others)


def _is_safe_for_root(folder: Path, workdir: str, home: str) -> bool:
    student_could_make_it = folder == Path(home) or (folder.is_relative_to(home) and not folder.exists())
    return folder.is_absolute() and not folder.is_relative_to(workdir) and not student_could_make_it


def close_root_data() -> None:
    """Make sure that `/root_data` exists, and that only root can enter it."""
    if demotes():
        os.makedirs(layout.ROOT_DATA, exist_ok=True)
        os.chown(layout.ROOT_DATA, 0, 0)
        os.chmod(layout.ROOT_DATA, 0o700)


def hand_over(folder: str) -> None:
    """Give the student what root left in `folder`, except what root made private or read-only."""
    waiting = [folder] if demotes() else []
    is_overlaid = built_files.is_overlaid()  # Built files are the student's already.
    while waiting:
        parent = waiting.pop()
        names = built_files.written_in(parent) if is_overlaid else os.listdir(parent)
        for name in names:
            path = f"{parent}/{name}"
            with contextlib.suppress(FileNotFoundError):
                info = os.lstat(path)
                if not info.st_mode & stat.S_IROTH:
                    continue
                if info.st_uid != student_id() and info.st_mode & stat.S_IWUSR:
                    os.lchown(path, student_id(), student_id())
                if stat.S_ISDIR(info.st_mode):
                    waiting.append(path)
