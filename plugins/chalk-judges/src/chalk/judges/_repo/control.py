"""The control: a second run, for tests that cannot be given a witness.

The tests get new names, which a report that was written in advance lacks. Canaries are added, which must fail, and
which code that improves a real report passes. A canary also takes each old name, so that a command which picks its
tests by name runs them.
"""

import re
import secrets
from collections.abc import Sequence

from chalk.judges._repo import canaries
from chalk.judges._repo.reports import Case, endings_of, look_up

_MAX_RENAMED = 200
_DEFINES = r"\b(?:(?:fn|void|def|fun|func|function) |TEST(?:_F)?\(\w+, ?)"
_BEGINS_A_TEST = r"""\b(?:it|test|specify|test_that|TEST_CASE)[ (]+['"]"""


class _Naming:
    """Where a source names one test. A title is found wherever it is quoted, and an ending only where a test begins."""

    def __init__(self, functions: Sequence[str] = (), titles: Sequence[str] = (), endings: Sequence[str] = ()) -> None:
        defined = rf"{_DEFINES}({_any_of(functions)})(?=\s*[()\r\n;])"
        quoted = rf"""(?:['"`]|\bok [\d$\w]+ (?:- )?)({_any_of(titles)})(?=['"`\r\n]|\\n)"""
        titled = rf"""{_BEGINS_A_TEST}({_any_of(endings)})(?=['"])"""
        self.pattern = re.compile(f"{defined}|{quoted}|{titled}")
        self._words = [*functions, *titles, *endings]

    def words_in(self, text: str) -> set[str]:
        # Over a large repository, the pattern alone would be far slower.
        if not any(word in text for word in self._words):
            return set()
        return {"".join(groups) for groups in self.pattern.findall(text)}


class ControlRun:
    def __init__(self, texts: dict[str, str], names: list[str], words: dict[str, list[str]]) -> None:
        """`words` has the function or title of each name that has a witness."""
        self._originals = texts
        self._texts = dict(texts)
        self._canary = f"test_x{secrets.token_hex(6)}"
        self._suffix = f"_{secrets.token_hex(4)}"
        self._renamed: set[str] = set()
        self._surely_renamed: set[str] = set()
        self._has_witnesses = bool(words)
        self._unwitnessed = [name for name in names if name not in words]
        if words:
            self._rename_witnessed(words)
        else:
            self._rename_unwitnessed(names)
        self._with_canaries = {path for number, path in enumerate(texts) if self._add_canary(path, number)}
        self.files = {path: text for path, text in self._texts.items() if text != texts[path]}

    def unchecked(self) -> str | None:
        """A name with no witness whose pass the second run could not test, if there is one."""
        if not self._has_witnesses and not self._renamed:
            return self._unwitnessed[0]
        for name in self._unwitnessed[:_MAX_RENAMED]:
            naming = _Naming([_function_of(name)], [name], endings_of(name))
            homes = [path for path, text in self._originals.items() if naming.words_in(text)]
            # A computed title is in no file, so any canary has to do for it.
            if self._with_canaries.isdisjoint(homes or self._originals):
                return name
        return None

    def saw_a_canary(self, cases: list[Case]) -> bool:
        """One may have a new name, or the old name of a test."""
        return any(case.mentions(self._canary) for case in cases) or bool(look_up(sorted(self._renamed), cases))

    def exposes(self, cases: list[Case], passed: list[str]) -> bool:
        """Whether the report of the second run, which passes the names `passed`, cannot be true."""
        # An "ok" in a script may have been a test's data, and so have become a part of its name.
        added = [case for case in cases if case.mentions(self._canary) and not case.mentions(f"ok {self._canary}")]
        if added and all(case.passed for case in added):
            return True
        if self._surely_renamed.intersection(passed):
            return True
        # A computed title may end as a renamed one did, so one such name proves nothing.
        return bool(self._renamed) and self._renamed <= set(passed)

    def _rename_witnessed(self, words: dict[str, list[str]]) -> None:
        for name in list(words)[:_MAX_RENAMED]:
            self._rename(name, _Naming(functions=words[name], titles=words[name]))

    def _rename_unwitnessed(self, names: list[str]) -> None:
        old_names: set[tuple[str, str]] = set()
        for name in names[:_MAX_RENAMED]:
            old_names |= self._rename(name, _Naming(functions=[_function_of(name)], titles=[name]))
            if name in self._renamed:
                self._surely_renamed.add(name)
            else:
                old_names |= self._rename(name, _Naming(endings=endings_of(name)))
        for path, old_name in sorted(old_names):
            self._texts[path] = canaries.with_canary(path, self._texts[path], old_name, near=old_name + self._suffix)

    def _rename(self, name: str, naming: _Naming) -> set[tuple[str, str]]:
        """Gives each file in which the test was found, with what it was called there."""
        found = set()
        for path, text in self._texts.items():
            called = naming.words_in(text)
            if called:
                self._texts[path] = naming.pattern.sub(rf"\g<0>{self._suffix}", text)
                self._renamed.add(name)
                found |= {(path, each) for each in called}
        return found

    def _add_canary(self, path: str, number: int) -> bool:
        """Files that are compiled together share their names, so each canary has its own."""
        text = self._texts[path]
        edited = canaries.with_canary(path, text, f"{self._canary}_{number}")
        if edited == text:
            edited = canaries.with_failing_tap(text, self._canary)
        self._texts[path] = edited
        return edited != text


def _function_of(name: str) -> str:
    return re.split(r"::|[.#/]", name.removesuffix("()").partition("[")[0])[-1]


def _any_of(words: Sequence[str]) -> str:
    return "|".join(map(re.escape, words)) or "(?!)"
