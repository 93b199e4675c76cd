"""Carrying a step's artifacts to a separate verifier.

A snapshot holds only what differs from the student's image, and the verifier has another. So each artifact is first
copied whole into one new folder, under its number in the list. The student can write that folder, so the verifier's
side goes by its own list, and takes only what Harbor would.
"""

import contextlib
import fnmatch
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from chalk import ChalkError
from chalk.subprocess import account_in_image
from chalk_harbor.inside import COLLECTED, accounts, remove

_SAFE_MODES = 0o755


def collect() -> None:
    """In the student's sandbox, as a process of its own, with its request on standard input."""
    request = json.load(sys.stdin)
    for hook in request["commands"]:
        with contextlib.suppress(OSError, ChalkError):  # As in Harbor, one that fails stops nothing.
            _run(hook, request["env"])
    if not request["artifacts"]:
        return
    remove(Path(COLLECTED))
    os.mkdir(COLLECTED, 0o700)
    for number, artifact in enumerate(request["artifacts"]):
        source = Path(artifact["source"])
        if os.path.isdir(source):
            source = source.resolve()
        _copy(source, Path(COLLECTED, str(number)), source, artifact["exclude"])


def _run(hook: Mapping[str, Any], variables: Mapping[str, str]) -> None:
    account = account_in_image(hook["user"])
    with open(os.devnull, "wb") as nowhere:
        process = accounts.start(
            account, ["bash", "-c", hook["command"]], {**os.environ, **account.env, **variables}, nowhere
        )
    try:
        process.wait(hook["timeout_sec"])
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)


def put_in_place(artifacts: Sequence[Mapping[str, Any]]) -> None:
    """In the verifier's sandbox. An artifact that did not come leaves the image's own file as it is."""
    if not artifacts or not _is_folder(Path(COLLECTED)):
        return
    placed: list[Path] = []
    for number, artifact in enumerate(artifacts):
        source = Path(COLLECTED, str(number))
        target = Path(artifact["source"])
        overlaps = any(target.is_relative_to(other) or other.is_relative_to(target) for other in placed)
        placed.append(target)
        if overlaps:  # As in Harbor, the first of the two counts.
            continue
        if _is_folder(source):
            _open_folder(target)
            for entry in list(target.iterdir()):
                remove(entry)
            for entry in source.iterdir():
                _copy(entry, target / entry.name, source)
        elif source.is_file() and not source.is_symlink():
            _open_folder(target.parent)
            remove(target)
            _copy(source, target, source)
    remove(Path(COLLECTED))


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _open_folder(folder: Path) -> None:
    if not folder.is_dir():
        remove(folder)
        folder.mkdir(parents=True)
    folder.chmod(0o777)


def _copy(source: Path, target: Path, top: Path, exclude: Sequence[str] = ()) -> None:
    """Special files, setuid bits and links that lead out of `top` stay behind."""
    try:
        mode = source.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return
    if stat.S_ISDIR(mode):
        target.mkdir()
        for entry in source.iterdir():
            if not _is_excluded(entry.relative_to(top), exclude):
                _copy(entry, target / entry.name, top, exclude)
    elif stat.S_ISREG(mode):
        shutil.copy2(source, target)
        target.chmod(mode & _SAFE_MODES | 0o600)
    elif stat.S_ISLNK(mode) and source != top:
        link = source.readlink()
        if not link.is_absolute() and Path(os.path.realpath(source)).is_relative_to(top):
            target.symlink_to(link)


def _is_excluded(path: Path, patterns: Sequence[str]) -> bool:
    """As for `tar --exclude`, a pattern may match from the start of any part of the path."""
    parts = [".", *path.parts]
    tails = ["/".join(parts[start:]) for start in range(len(parts))]
    return any(fnmatch.fnmatchcase(tail, pattern) for tail in tails for pattern in patterns)
