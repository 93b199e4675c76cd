"""The proctor's system call filter."""

import pytest


@pytest.mark.parametrize(
    "call",
    ["c.unshare(0x10000000)", "c.socket(40, 1, 0)", "c.syscall(425, 1, b'0' * 120)", "c.klogctl(10, 0, 0)"],
    ids=["user namespaces", "vsock", "io_uring", "the kernel log"],
)
def test_the_filter_refuses(classroom, project, call):
    assert (
        classroom.seat(project.task()).bash(f'python -c "import ctypes; c = ctypes.CDLL(None); print({call})"')
        == "-1\n"
    )


def test_threads_terminals_and_shared_memory_work(classroom, project):
    code = "import os, multiprocessing as m; os.openpty(); print(m.Pool(2).map(abs, [-1]))"
    assert classroom.seat(project.task()).bash(f"python -c '{code}'") == "[1]\n"
