"""Looking at this machine's processes, without procps."""

import psutil


def is_running(mark):
    """Whether any process has `mark` in its command line."""
    return any(mark in " ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
