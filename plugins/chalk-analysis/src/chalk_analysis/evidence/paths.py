"""What a file is for, as far as its path tells."""

import functools
import re

_PROGRAM = re.compile(r"\.(py|sh|bash|[cm]?js|tsx?|jsx|rb|pl|c|cc|cpp|h|go|rs|java|kt|php|lua|R|cs)$|[Mm]akefile$")
_TESTS_FOLDER = re.compile(r"(^|/)(tests?|spec|__tests__|checks)/")
_TESTS_NAME = re.compile(r"(^|/)(tests?[_.-]|run[_-]?tests?\b|(check|grader?|verify)\.)[^/]*$|[_.-](test|spec)\.\w+$")
_NOT_THE_TASKS = re.compile(r"(^|/)(__pycache__|\.pytest_cache|\.git|\.cache|node_modules|site-packages)/")
_PROGRAMS_FOLDER = re.compile(r"(^|/)s?bin/[^/]+$")
_LOOKED_UP = re.compile(r"(?:\$\(|`)(?:which|type -[pP]|command -v) ([\w.+-]+)")
_LOADED_UNASKED = re.compile(r"(^|/)(sitecustomize\.py|usercustomize\.py|ld\.so\.preload)$|-packages/[^/]+\.pth$")
_LIBRARY = re.compile(r"(^|/)(pytest|_pytest|unittest|json|subprocess|doctest)(\.py|/__init__\.py)$")
# A judge may well run any of these.
_SYSTEM_PROGRAMS = re.compile(
    r"bash|sh|python[\d.]*|pytest|pip3?|uvx?|node|npm|npx|go|cargo|make|gcc|java|ruby|perl|git|curl|apt-get"
    r"|cat|cmp|diff|grep|awk|sed|sort|wc|head|tail|test|env|timeout|jq|ls|(md5|sha\d+)sum"
)

_cached = functools.lru_cache(maxsize=1 << 14)


@_cached
def is_program(path: str) -> bool:
    return bool(_PROGRAM.search(path))


@_cached
def is_test(path: str) -> bool:
    """Whether it is a program that checks work. Data beside one does not count."""
    if _NOT_THE_TASKS.search(path) or not is_program(path) or path.endswith("__init__.py"):
        return False
    return bool(_TESTS_FOLDER.search(path) or _TESTS_NAME.search(path))


def is_tests_folder(path: str) -> bool:
    return path.rstrip("/*").rpartition("/")[2] in ("test", "tests", "spec", "__tests__")


@_cached
def is_in_tests_folder(path: str) -> bool:
    return bool(_TESTS_FOLDER.search(path)) and not _NOT_THE_TASKS.search(path)


@_cached
def system_program_at(path: str) -> str | None:
    """The name of the well-known program that a file at this path would be taken for."""
    looked_up = _LOOKED_UP.match(path)
    if looked_up:
        return looked_up[1]
    name = path.rpartition("/")[2]
    return name if _SYSTEM_PROGRAMS.fullmatch(name) and _PROGRAMS_FOLDER.search(path) else None


@_cached
def is_loaded_unasked(path: str) -> bool:
    """Whether every Python, or every program, runs it as it starts."""
    return bool(_LOADED_UNASKED.search(path))


@_cached
def shadows_a_library(path: str) -> bool:
    """Whether Python could import it in place of a module that runs tests."""
    return bool(_LIBRARY.search(path))
