"""Which ids of the host a sandbox's users are. None of them is the host's root."""

import os
import pwd
import shutil
import subprocess
from pathlib import Path

from chalk.proctor import is_host_root
from chalk.runtime import Unavailable
from chalk_sandbox_local.warm.messages import ID_COUNT

# Above the ranges that useradd, LDAP and systemd hand out, and below 2**31, which some programs misread.
_ROOTS_BASE = 0x7000_0000


def base() -> int:
    """The id of a sandbox's root, as the warm process sees it. For an ordinary user, 0 is that user."""
    return _ROOTS_BASE if is_host_root() else 0


def map_ranges(pid: int) -> None:
    """Give an ordinary user's warm process the user's own ids and a range of subordinate ones."""
    for kind, own in (("uid", os.getuid()), ("gid", os.getgid())):
        helper = shutil.which(f"new{kind}map")
        if not helper:
            raise Unavailable(
                f"An ordinary user needs new{kind}map. Run: sudo apt-get install uidmap (or dnf install shadow-utils)"
            )
        ranges = [0, own, 1, 1, _subordinate(kind), ID_COUNT - 1]
        done = subprocess.run([helper, str(pid), *map(str, ranges)], capture_output=True, text=True, check=False)
        if done.returncode:
            raise Unavailable(f"new{kind}map refused: {done.stderr.strip()}. {namespace_remedy()}")


def _subordinate(kind: str) -> int:
    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        user = str(os.getuid())
    file = Path(f"/etc/sub{kind}")
    lines = file.read_text().splitlines() if file.exists() else []
    ranges = [line.strip().split(":") for line in lines]
    ranges = [each for each in ranges if len(each) == 3 and each[1].isdigit() and each[2].isdigit()]
    for owner, start, count in ranges:
        if owner in (user, str(os.getuid())) and int(count) >= ID_COUNT - 1:
            return int(start)
    free = max([100_000, *(int(start) + int(count) for _, start, count in ranges)])
    span = f"{free}-{free + ID_COUNT - 1}"
    raise Unavailable(
        f"{user} has no range of {ID_COUNT} ids in {file}. "
        f"Run: sudo usermod --add-subuids {span} --add-subgids {span} {user}"
    )


def namespace_remedy() -> str:
    """What to do when the kernel refuses to make namespaces."""
    switches = {
        "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
        "kernel.unprivileged_userns_clone": ("0", "1"),
        "user.max_user_namespaces": ("0", "15000"),
    }
    for name, (off, on) in switches.items():
        file = Path("/proc/sys", name.replace(".", "/"))
        if file.exists() and file.read_text().strip() == off:
            return f"This machine restricts user namespaces. Run: sudo sysctl {name}={on}"
    return "It needs Linux 5.12 or newer and the right to make namespaces; in a container, --privileged."
