"""Running the CLI as an ordinary user, from tests that run as root.

The user exists only in a mount namespace of the command's own, so the machine's accounts stay as they are.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
from pathlib import Path

UID = 1777  # not 1000, which the student is
HOME = Path(tempfile.gettempdir(), f"chalk-test-home-{UID}")  # kept, for its caches
_ACCOUNT = {
    "passwd": f"ordinary:x:{UID}:{UID}::{HOME}:/bin/bash\n",
    "group": f"ordinary:x:{UID}:\n",
    "subuid": "ordinary:3000000:65536\n",
    "subgid": "ordinary:3000000:65536\n",
}
_NEWNS, _BIND, _REC, _PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000


def as_ordinary_user(folder, *, subordinate_ids=True):
    """The words to put before a command. `folder` becomes the user's own when the command starts."""
    if os.getuid():
        assert subordinate_ids, "only root can take them away"
        return []
    return [sys.executable, "-I", __file__, str(folder), str(int(subordinate_ids))]


def ordinary(project, **how):
    """Make `project` run the CLI as an ordinary user, who also gets the folder around it."""
    command = [*as_ordinary_user(project.root.parent, **how), *project.command()]
    project.command = lambda: command
    return project


def _mount(source, target, kind=None, flags=0, options=None):
    words = [each and os.fsencode(each) for each in (source, target, kind)]
    assert ctypes.CDLL(None).mount(*words, ctypes.c_ulong(flags), options) == 0, (source, target)


def _open_the_way_to(paths):
    """Cover each folder above `paths` that only root may enter, and put the paths back."""
    handles = {path: os.open(path, os.O_PATH) for path in sorted(paths)}
    for path, handle in handles.items():
        for closed in (parent for parent in reversed(path.parents) if parent.exists()):
            if not closed.stat().st_mode & 0o001:
                _mount("tmpfs", closed, "tmpfs", options=b"mode=755")
        if not path.exists():
            path.mkdir(parents=True)
            _mount(f"/proc/self/fd/{handle}", path, flags=_BIND | _REC)


def _main(folder, subordinate_ids, *command):
    here = os.getcwd()
    HOME.mkdir(exist_ok=True)
    os.chown(HOME, UID, UID)
    subprocess.run(["chown", "-hR", f"{UID}:{UID}", folder], check=True)
    assert ctypes.CDLL(None).unshare(_NEWNS) == 0
    _mount(None, "/", flags=_REC | _PRIVATE)
    for name, line in _ACCOUNT.items():
        with tempfile.NamedTemporaryFile("w") as file:
            wanted = int(subordinate_ids) or not name.startswith("sub")
            file.write(Path("/etc", name).read_text() + line * wanted)
            file.flush()
            os.chmod(file.name, 0o644)
            _mount(file.name, f"/etc/{name}", flags=_BIND)
    needed = (sys.base_prefix, sys.prefix, folder, Path(__file__).parents[2])
    _open_the_way_to({Path(each).resolve() for each in needed})
    os.chdir(here)
    engine = Path(os.environ.get("DOCKER_HOST", "").removeprefix("unix://"))
    os.setgroups([engine.stat().st_gid] if engine.is_socket() else [])
    os.setresgid(UID, UID, UID)
    os.setresuid(UID, UID, UID)
    env = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    env |= {"HOME": str(HOME), "USER": "ordinary", "LOGNAME": "ordinary"}
    env |= {f"XDG_{kind}_HOME": f"{folder}/.xdg-{kind.lower()}" for kind in ("CONFIG", "STATE", "DATA")}
    os.execvpe(command[0], command, env)


if __name__ == "__main__":
    _main(*sys.argv[1:])
