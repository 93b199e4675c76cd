"""Keeping Chalk's descriptors out of the processes that its caller forks.

A sandbox ends when the other end of its channel closes. A forked worker, such as a data loader's, would hold that end
open, so the sandbox would outlive Chalk, and Chalk would wait for it for ever.
"""

import contextlib
import os

_files_by_descriptor: dict[int, os.stat_result] = {}


def keep_from_forks(*descriptors: int) -> None:
    """Close these in every later fork. There is nothing to undo when they are closed here."""
    for descriptor in descriptors:
        _files_by_descriptor[descriptor] = os.fstat(descriptor)


def _let_go() -> None:
    if not _files_by_descriptor:
        return
    # Each is replaced and not closed, as the fork's copy of the object that owns it will close it one day.
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor, file in _files_by_descriptor.items():
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), file):
                os.dup2(nothing, descriptor, inheritable=False)
    os.close(nothing)
    _files_by_descriptor.clear()


os.register_at_fork(after_in_child=_let_go)
