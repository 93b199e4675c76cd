"""Reading a test runner's report, and finding a test in it by any of the names that people give it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_JOINTS = ("::", ".", " ", " > ", "#", "/")
_MAX_PARTS = 2_000_000
# A runner may colour its lines of TAP, or quote a coloured message in XML, which allows no such character.
_COLOUR = re.compile(rb"\x1b\[[\d;]{0,40}m")
# The parser takes every "#" after "ok" for the start of a directive.
_HASH_IN_A_NAME = re.compile(r"\\#|(?<=.)#(?!\s*(skip|todo|time=))", re.IGNORECASE)


class BadReport(ValueError):
    """The report is not whole, or is not in its format."""


class Case(NamedTuple):
    paths: list[list[str]]
    """Each way to reach it, such as by its class or by its suite. A path ends with the test's own name."""
    passed: bool

    @property
    def name(self) -> str:
        return "::".join(part[:200] for part in self.paths[0] if part)

    def mentions(self, words: str) -> bool:
        return any(words in part for path in self.paths for part in path)

    def spellings(self, longest: int) -> Iterator[str]:
        """Its name with none, some or all of its parents', but none that is too long to be asked for."""
        for path in self.paths:
            parts = [part for part in path if part]
            for start in reversed(range(len(parts))):
                if sum(map(len, parts[start:])) > longest:
                    break
                yield from (joint.join(parts[start:]) for joint in _JOINTS)


def _junit(report: bytes) -> list[Case]:
    from xml.etree import ElementTree

    from junitparser import TestCase

    try:
        root = ElementTree.fromstring(report.lstrip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise BadReport(f"it is not XML ({error}).") from None
    cases = []
    for suite in root.iter():
        for element in suite.findall("testcase"):
            case = TestCase.fromelem(element)  # type: ignore[no-untyped-call]
            name = (case.name or "").strip()
            owner = case.classname or ""
            # pytest's `classname` is "tests.test_a.TestB", where people also write "TestB::test_c".
            paths = [[owner, name], [suite.get("name", ""), name], [*owner.rsplit(".", 2)[-2:], name]]
            has_run = element.get("status") not in ("notrun", "disabled", "skipped", "fail", "failed")
            cases.append(Case(paths, has_run and not case.result))
    return cases


@dataclass
class _Level:
    """The tests at one depth of indentation. The line that ends a group of subtests comes after them."""

    indent: int
    results: list[tuple[list[str], bool]] = field(default_factory=list)
    count: int = 0
    plan: int | None = None
    heading: str = ""


def _tap(report: bytes) -> list[Case]:
    from tap.parser import Parser  # type: ignore[import-untyped]

    parser = Parser()
    levels = [_Level(0)]
    for indent, text in _tap_lines(report):
        line = parser.parse_line(_HASH_IN_A_NAME.sub("\0", text))
        if line.category == "bail":
            raise BadReport("the runner bailed out.")
        if line.category == "diagnostic" and not indent and not text.startswith("# Subtest"):
            levels[0].heading = text[1:].strip()  # This is how tape names a test, whose assertions follow.
        if line.category == "plan" and not indent:
            levels[0].plan = (levels[0].plan or 0) + line.expected_tests  # A command may run several programs.
        if line.category == "test":
            name = line.description.removeprefix("-").strip().replace("\0", "#").replace("\\\\", "\\")
            _add_result(levels, indent, name, line.ok and not line.skip and not line.todo)
    top = levels[0]
    if top.plan is None:
        raise BadReport("it has no plan, so the runner did not get to the end.")
    if top.plan != top.count:
        raise BadReport(f"it has {top.count} tests, and a plan of {top.plan}.")
    return [Case([path], passed) for path, passed in top.results]


def _tap_lines(report: bytes) -> Iterable[tuple[int, str]]:
    """Each line with its indentation, but for blocks of YAML, which may quote anything."""
    block_indent = None
    for line in report.decode("utf-8-sig", errors="replace").split("\n"):
        text = line.strip()
        indent = len(line) - len(line.lstrip())
        if block_indent is not None and text and (indent < block_indent or (indent, text) == (block_indent, "...")):
            block_indent = None
        if block_indent is None and indent and text == "---":
            block_indent = indent
        if block_indent is None and not text.startswith("TAP version"):
            yield indent, text[:4000]


def _add_result(levels: list[_Level], indent: int, name: str, passed: bool) -> None:
    subtests = []
    while levels[-1].indent > indent:
        subtests += levels.pop().results
    if levels[-1].indent < indent:
        if len(levels) > 20:
            raise BadReport("its subtests are nested too deeply.")
        levels.append(_Level(indent))
    level = levels[-1]
    level.count += 1
    level.results += [([name, *path], outcome) for path, outcome in subtests]
    level.results.append(([level.heading, name], passed))
    if level.heading:
        level.results.append(([level.heading], passed))


def _go(report: bytes) -> list[Case]:
    """`go test -json`. The command may mix in other lines, such as a compiler's."""
    passed: dict[tuple[str, str], bool] = {}
    unfinished: set[tuple[str, str]] = set()
    for line in report.decode("utf-8-sig", errors="replace").split("\n"):
        try:
            event = json.loads(line)
            key = (str(event.get("Package", "")), str(event.get("Test", "")))
            action = event["Action"]
        except (ValueError, RecursionError, AttributeError, KeyError):
            continue
        if action == "run":
            unfinished.add(key)
        elif action in ("pass", "fail", "skip"):
            unfinished.discard(key)
            passed[key] = passed.get(key, True) and action == "pass"
    passed |= dict.fromkeys(unfinished, False)
    # A package's own result has no test's name. Without it, the runner did not get to the end.
    return [
        Case([[package, test]], outcome and (package, "") in passed)
        for (package, test), outcome in passed.items()
        if test
    ]


PARSERS: dict[str, Callable[[bytes], list[Case]]] = {"junit": _junit, "tap": _tap, "go": _go}
SUFFIXES = {".xml": "junit", ".tap": "tap", ".json": "go", ".jsonl": "go"}


def parse(format: str, report: bytes) -> list[Case]:
    # The student's code can flood a report, and must not get a fault by using up the judge's time.
    if report.count(b"<" if format == "junit" else b"\n") > _MAX_PARTS:
        raise BadReport(f"it has more than {_MAX_PARTS:,} lines or elements.")
    try:
        return PARSERS[format](_COLOUR.sub(b"", report))
    except ValueError as error:
        raise BadReport(str(error)) from None


def look_up(names: list[str], cases: list[Case]) -> dict[str, bool]:
    """Whether each name passed, if it is there. A name that several tests have passes only if they all do."""
    wanted = {spelling for name in names for spelling in (name, dotted(name))}
    longest = max(map(len, wanted))
    passed: dict[str, bool] = {}
    for case in cases:
        for spelling in wanted.intersection(case.spellings(longest)):
            passed[spelling] = passed.get(spelling, True) and case.passed
    found = {name: passed.get(name, passed.get(dotted(name))) for name in names}
    return {name: outcome for name, outcome in found.items() if outcome is not None}


def endings_of(name: str) -> list[str]:
    """The name, and what is left of it after each word or parent that may be its group's."""
    return [name, *(name[joint.end() :] for joint in re.finditer(r"::|[ .#/]", name))]


def dotted(name: str) -> str:
    """pytest's `a/b.py::C::d[e]` and unittest's `d (a.b.C)`, as JUnit XML has them."""
    by_unittest = re.fullmatch(r"(\w+) \(([\w.]+)\)", name)
    if by_unittest:
        test, owner = by_unittest.groups()
        return f"{owner.removesuffix(f'.{test}')}.{test}"
    path, bracket, parameters = name.partition("[")
    if ".py::" not in path:
        return name
    return path.replace(".py::", ".").replace("::", ".").replace("/", ".") + bracket + parameters
