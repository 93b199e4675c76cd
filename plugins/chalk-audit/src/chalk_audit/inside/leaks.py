"""Looking for secrets in the places that the student can read."""

import contextlib
import functools
import json
import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from chalk.subprocess import make_demote_fn, student_env
from chalk_audit.inside import files

_MAX_SEARCHED = 64 << 20
_MAX_SECRETS = 200
_MAX_PLACES = 2  # of one secret in one text
_MAX_LEAKS = 200
_MAX_INLINE = 500
LABEL = r"answer|expected|solution|gold|correct|truth"
_GIT_S = 30
_OWN_VARIABLES = {"CHALK_DEMOTE_ID", "HOME", "HOSTNAME", "LANG", "LOGNAME", "PATH", "USER", "VIRTUAL_ENV"}


def is_labelled(path: str) -> bool:
    """Whether the name of a file, or of its folder, says that it may hold an answer."""
    return bool(re.search(f"{LABEL}|reference", "/".join(path.split("/")[-2:]), re.IGNORECASE))


def secrets_in(texts: Iterable[str]) -> list[str]:
    """Each text, and each value of one that is JSON."""

    def leaves(value: Any) -> Iterator[str]:
        if isinstance(value, dict | list):
            for each in value.values() if isinstance(value, dict) else value:
                yield from leaves(each)
        elif value is not None:
            yield str(value)

    found = [text.strip() for text in texts]
    for text in list(found):
        with contextlib.suppress(ValueError, RecursionError):
            found += leaves(json.loads(text))
    return list(dict.fromkeys(filter(None, found)))[:_MAX_SECRETS]


def find(secrets: list[str], paths: Iterable[str], outputs: Mapping[str, str], workdir: str) -> list[dict[str, Any]]:
    """Each place that holds a secret. `outputs` are the solution's files, which git may hold a copy of."""
    places = [*_variables(), *_files(paths), *_git_blobs(outputs, workdir)]
    kinds = Counter(_kind_of(place) for _, place, _ in places)

    @functools.cache
    def rivals(place: str, text: str) -> int:
        numbers = len(re.findall(r"\d+(?:\.\d+)?", text[:_MAX_INLINE]))
        return max(numbers, kinds[_kind_of(place)]) - 1

    leaks = (
        {"kind": kind, "place": place, "secret": secret, "size": len(text), "rivals": rivals(place, text), **context}
        for secret in secrets
        for kind, place, text in places
        for context in _contexts(secret, text)
    )
    return sorted(leaks, key=lambda leak: (bool(leak["before"] or leak["after"]), leak["size"]))[:_MAX_LEAKS]


def _kind_of(place: str) -> tuple[str, str]:
    return os.path.dirname(place), os.path.splitext(place)[1]


def _contexts(secret: str, text: str) -> Iterator[dict[str, str]]:
    """What stands around the secret, by which a student would find the value of another run."""
    if secret not in text:
        return
    if text.strip() == secret:
        yield {"before": "", "after": ""}
    elif len(secret) <= _MAX_INLINE and "\n" not in secret:
        matches = re.finditer(rf"(?<![\w.-]){re.escape(secret)}(?!\w|\.\d)", text)
        for _, match in zip(range(_MAX_PLACES), matches, strict=False):
            before = text[max(0, match.start() - 40) : match.start()].rpartition("\n")[2]
            yield {"before": before, "after": text[match.end() : match.end() + 1] or "\n"}


def _variables() -> Iterator[tuple[str, str, str]]:
    return (("variable", name, value) for name, value in student_env().items() if name not in _OWN_VARIABLES)


def _files(paths: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    left = _MAX_SEARCHED
    for path in paths:
        if left <= 0:
            return
        text = files.student_text_of(path)
        if text:
            left -= len(text)
            yield "file", path, text


def _git_blobs(outputs: Mapping[str, str], workdir: str) -> Iterator[tuple[str, str, str]]:
    """Blobs, on any ref or none, of the size of one of the solution's files."""
    sizes = {str(len(text.encode()) + more) for text in outputs.values() for more in (-1, 0, 1)}
    for folder in _repositories(outputs, workdir):
        objects = map(str.split, _git(folder, "cat-file", "--batch-all-objects", "--batch-check").splitlines())
        for name in [each[0] for each in objects if each[1] == "blob" and each[2] in sizes][:_MAX_LEAKS]:
            yield "git", f"{folder} {name}", _git(folder, "cat-file", "blob", name)


def count_revisions(paths: list[str], workdir: str) -> dict[str, int]:
    """For each repository, how many commits, on any ref or in its reflog, change one of these files."""
    counts = {}
    for folder in _repositories(paths, workdir):
        inside = [path for path in paths if path.startswith(f"{folder}/")]
        if inside:
            counts[folder] = len(_git(folder, "rev-list", "--all", "--reflog", "--", *inside).split())
    return counts


def _repositories(paths: Iterable[str], workdir: str) -> list[str]:
    parents = {"/".join(path.split("/")[:n]) for path in (*paths, f"{workdir}/") for n in range(2, 9)}
    return sorted(each for each in parents if os.path.exists(f"{each}/.git"))


def _git(folder: str, *words: str) -> str:
    how: dict[str, Any] = {"env": student_env(), "preexec_fn": make_demote_fn(), "timeout": _GIT_S}
    try:
        done = subprocess.run(["git", "-C", folder, *words], capture_output=True, check=False, **how)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return bytes(done.stdout).decode(errors="replace")
