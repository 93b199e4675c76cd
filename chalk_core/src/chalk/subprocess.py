"""Acting as the student from a tool, a judge or `setup()`, all of which run as root."""

from chalk.proctor.census import Timer
from chalk.proctor.image_users import Account, account_in_image
from chalk.proctor.memory_watch import memory_kills
from chalk.proctor.paths import open_as_student
from chalk.proctor.shells import shells
from chalk.proctor.spawning import popen_as_student
from chalk.proctor.student import as_student, make_demote_fn, make_preexec, student_env, student_workdir
from chalk.protocol.text import Excerpt

__all__ = [
    "Account",
    "Excerpt",
    "Timer",
    "account_in_image",
    "as_student",
    "make_demote_fn",
    "make_preexec",
    "memory_kills",
    "open_as_student",
    "popen_as_student",
    "shells",
    "student_env",
    "student_workdir",
]
