"""Judging by expected values that never enter the student's process."""

import contextlib
import json
import math
import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from chalk import Attempt, ChalkError, Score
from chalk.judges._as_student.canonical import canonical
from chalk.judges._checks import require, require_number, share_of
from chalk.judges._python import PythonJudge

_EXACT_NUMBER = re.compile(r"Decimal\('(-?[\d.]{1,999}(?:E[+-]\d{1,3})?)'\)|Fraction\((-?\d{1,999}), (\d{1,999})\)")


def Raises(kind: type[BaseException] | str) -> dict[str, str]:
    """The expected value of an expression that must raise this exception, or a subclass of it."""
    return {"$raises": kind if isinstance(kind, str) else kind.__name__}


@dataclass(frozen=True)
class hidden_cases(PythonJudge):
    """Evaluate Python expressions on the student's code, as the student, and compare the values here, as JSON."""

    cases: Mapping[str, Any] | str
    """Each expression with its expected value, or the path under `/root_data` of a JSON object of those."""
    imports: str = ""
    """Statements to run before the expressions."""
    tolerance: float = 1e-9
    """How far a float may be off, as a share of it or absolutely."""

    def check(self) -> None:
        """Called before the student starts, so that a mistake here costs no model call."""
        for mode, source in [("exec", self.imports), *(("eval", expression) for expression in self._expected())]:
            try:
                compile(source.strip(), "<case>", mode)
            except SyntaxError as error:
                raise ChalkError(f"hidden_cases cannot read {source!r} as Python: {error.msg}.") from None
        require_number("hidden_cases", "tolerance", self.tolerance)
        self._check_python()

    def __call__(self, attempt: Attempt) -> Score:
        expected = self._expected()
        report, details = self._ask(attempt, "cases", imports=self.imports, expressions=list(expected))
        if not isinstance(report, list) or len(report) != len(expected):
            return Score(0, details)
        given = dict(zip(expected, report, strict=True))
        passed = {name: self._same(given[name], value) for name, value in expected.items()}
        wrong = [name for name in passed if not passed[name]][:20]
        return share_of(passed, self.partial, {"given": {name: reprlib.repr(given[name]) for name in wrong}, **details})

    def _expected(self) -> dict[str, Any]:
        require("hidden_cases", "cases", self.cases)
        where = f"root_data/{self.cases}" if isinstance(self.cases, str) else "its cases"
        try:
            if isinstance(self.cases, str):
                cases = json.loads((Attempt.root_data / self.cases).read_bytes())
            else:
                cases = json.loads(json.dumps(canonical(dict(self.cases))))
        except (OSError, TypeError, ValueError) as error:
            raise ChalkError(f"hidden_cases cannot read {where} as JSON: {error}") from None
        if not isinstance(cases, dict) or not cases:
            raise ChalkError(f'hidden_cases needs {where} to be an object, such as {{"double(2)": 4}}.')
        return cases

    def _same(self, given: Any, expected: Any) -> bool:
        given = _as_number(given)
        expected = _as_number(expected)
        match given, expected:
            case {"$raises": list(names)}, {"$raises": name}:
                return name in names
            case dict(), dict():
                return given.keys() == expected.keys() and all(self._same(given[k], expected[k]) for k in expected)
            case list(), list():
                return len(given) == len(expected) and all(map(self._same, given, expected))
            case (bool(), _) | (_, bool()):
                return given is expected
            case int() | float() | Fraction(), float() if -1e308 < given < 1e308 and not math.isnan(expected):
                return math.isclose(given, expected, rel_tol=self.tolerance, abs_tol=self.tolerance)
            case float(), float() if math.isnan(expected):
                return math.isnan(given)
        return bool(given == expected)


def _as_number(value: Any) -> Any:
    """A Decimal or a Fraction arrives as its `repr`, in which equal numbers differ."""
    match value:
        case {"$repr": str(text)}:
            found = _EXACT_NUMBER.fullmatch(text)
            if found:
                with contextlib.suppress(ValueError, ZeroDivisionError):
                    return Fraction(found[1] or f"{found[2]}/{found[3]}")
    return value
