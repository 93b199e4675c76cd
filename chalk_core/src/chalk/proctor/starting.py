"""The three ways in which a proctor starts. Each sets up the sandbox's guards before any other thread runs."""

from collections.abc import Callable
from typing import NoReturn

from chalk.proctor import privileged_start, seccomp
from chalk.proctor.capabilities import capabilities, keep_only
from chalk.proctor.gvisor import IS_GVISOR
from chalk.proctor.lifetime import live
from chalk.protocol.layout import STARTING_CAPABILITIES


def start() -> NoReturn:
    if IS_GVISOR:
        _enclose_in_gvisor(seccomp.install, "SYS_ADMIN")
    else:
        seccomp.install()
    live()


def start_for_root_student() -> NoReturn:
    if IS_GVISOR:
        _enclose_in_gvisor(seccomp.install_for_root_student, "SYS_ADMIN")
    else:
        seccomp.install_for_root_student()
        keep_only(privileged_start.all_but("SYS_ADMIN"), capabilities())
    privileged_start.restore_variables()
    live()


def start_in_container() -> NoReturn:
    if IS_GVISOR:
        _enclose_in_gvisor(seccomp.install, *STARTING_CAPABILITIES)
    else:
        privileged_start.enclose_container()
        seccomp.install()
    privileged_start.restore_variables()
    live()


def _enclose_in_gvisor(install_filter: Callable[[], None], *temporary: str) -> None:
    from chalk.proctor.gvisor import namespace

    namespace.enclose(install_filter, kept=privileged_start.all_but(*temporary))
