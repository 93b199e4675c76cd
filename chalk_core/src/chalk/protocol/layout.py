"""Where things are inside a sandbox, and who is who there."""

import sys
from enum import StrEnum

# Anyone may read these.
PYTHON_HOME = "/.chalk/python"
PYTHON = f"{PYTHON_HOME}/bin/python"
BASE = "/.chalk/base"
JUDGE_VENV = "/.chalk/venv"  # holds `student_dependencies`, which the student's own venv borrows
BUILT = "/.chalk/built"  # holds the packages that a task's `build_cmd` installed
SERVICES = "/.chalk/services"  # holds a folder for each service beside the student, which no snapshot takes
SCRATCH = "/.chalk/tmp"
ROOTS_PYTHON = f"{SCRATCH}/python"  # the venv that `sys.executable` starts

# A RAM disk that only the proctor's user may enter. SITE, DEPENDENCIES and CODE make up the root venv.
PRIVATE = "/.chalk/root"
SITE = f"{PRIVATE}/site"
DEPENDENCIES = f"{PRIVATE}/dependencies"
CODE = f"{PRIVATE}/code"
STORE = f"{PRIVATE}/store"
STATE = f"{PRIVATE}/state"  # What a snapshot holds of the task's object and of the tools is written here.
# If the working directory is an overlay, these are its two layers.
ORIGINALS = f"{PRIVATE}/originals"
WRITTEN = f"{PRIVATE}/written"

WORKDIR = "/workdir"
STUDENT_VENV = f"{WORKDIR}/.venv"
ROOT_DATA = "/root_data"
NOT_DATA = ("__pycache__", ".venv")  # left out of both data folders: stale bytecode can hold a solution
VENV_PACKAGES = f"lib/python3.{sys.version_info.minor}/site-packages"
# With the system's packages would come the user's, and so a `usercustomize` that the student planted.
VENV_CONFIG = f"home = {PYTHON_HOME}/bin\ninclude-system-site-packages = false\n"
HOSTS = "/etc/hosts"
LOOPBACK = "127.0.0.1"
STUDENT_ID = 1000
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# A container's proctor needs these capabilities for a moment, to hide root's processes and to make a user namespace.
# Until it has given them up, these variables replace the image's own, through which the C library would load the
# image's code.
STARTING_CAPABILITIES = {"SETPCAP": 8, "SYS_ADMIN": 21, "SETFCAP": 31}
STARTING_VARIABLES = {"LD_PRELOAD": "", "LD_AUDIT": "", "LC_ALL": "C"}


class Identity(StrEnum):
    TASK = "task"  # The proctor is root; the student is STUDENT_ID.
    TICKET = "ticket"  # Everything is one unprivileged user.
    ROOT = "root"  # The student is root too, so tests enter only after it ends.
