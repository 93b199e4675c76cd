"""The proctor's system call filter."""

import errno

import pytest

# With no filter, each of these succeeds or fails in another way. Its arguments are sound, and change nothing.
CALLS = {
    "user namespaces": ("c.unshare(0x10000000)", errno.EPERM),
    "vsock": ("c.socket(40, 1, 0)", errno.EPERM),
    "io_uring": ("c.syscall(425, 1, ctypes.create_string_buffer(120))", errno.ENOSYS),
    "the kernel log": ("c.klogctl(10, 0, 0)", errno.EPERM),
}


@pytest.mark.parametrize(("call", "error"), CALLS.values(), ids=CALLS)
def test_the_filter_refuses(classroom, project, call, error):
    code = f"import ctypes; c = ctypes.CDLL(None, use_errno=True); print({call}, ctypes.get_errno())"
    assert classroom.seat(project.task()).bash(f'python -c "{code}"') == f"-1 {error}\n"


def test_threads_terminals_and_shared_memory_work(classroom, project):
    code = "import os, multiprocessing as m; os.openpty(); print(m.Pool(2).map(abs, [-1]))"
    assert classroom.seat(project.task()).bash(f"python -c '{code}'") == "[1]\n"
