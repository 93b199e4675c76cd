"""Looking at this machine's processes, without procps."""

import fnmatch
import os

import psutil


def is_running(mark):
    """Whether any process has `mark` in its command line."""
    return any(mark in " ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def cgroups_of(pid):
    """The cgroups that a Chalk process made. Unlike a glob, a walk passes over those that others remove meanwhile."""
    names = [name for _, folders, _ in os.walk("/sys/fs/cgroup") for name in folders]
    return fnmatch.filter(names, f"chalk-*-{pid}-*")
