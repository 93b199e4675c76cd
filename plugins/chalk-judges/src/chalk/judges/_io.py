"""Judging a program, in any language, by what it prints."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from chalk import Attempt, ChalkError, Completed, Score
from chalk.judges._checks import (
    KEPT_OUTPUT,
    in_root_data,
    is_blank,
    require,
    require_command,
    require_number,
    require_runtime,
)

_SPARE_OUTPUT = 1 << 20
_SHOWN_FAILURES = 20
_SHOWN_TEXT = 500


@dataclass(frozen=True, eq=False)
class hidden_io:
    """Run `command` as the student once for each input, and compare what it prints here, where the key stays."""

    command: str | Sequence[str]
    cases: Mapping[str, object] | Sequence[tuple[str, object]] | str
    """Each input with its expected output, or the path under `/root_data` of a JSON object or a folder of those."""
    _: KW_ONLY
    build: str | Sequence[str] | None = None
    """A command to run once before the cases, such as a compiler."""
    partial: bool = False
    """Score the share that passes, and not all or nothing."""
    tolerance: float = 0
    """How far each number in the output may be off, as a share of it or absolutely."""
    timeout_s: float = 10
    """For each case."""

    def check(self) -> None:
        """Called before the student starts, so that a mistake here costs no model call."""
        require_command("hidden_io", self.command)
        require_number("hidden_io", "tolerance", self.tolerance)
        require_number("hidden_io", "timeout_s", self.timeout_s)
        self._cases()

    def __call__(self, attempt: Attempt) -> Score:
        cases = self._cases()
        if self.build:
            built = attempt.run(self.build, timeout_s=None)
            if not built.ok:
                require_runtime()
                return Score(0, {"reason": "The build failed.", "output": built.output[-KEPT_OUTPUT:]})
        passed = 0
        failures = []
        for number, (text, expected) in enumerate(cases, 1):
            max_output = 2 * len(expected.encode(errors="replace")) + _SPARE_OUTPUT
            ran = attempt.run(self.command, input=text, timeout_s=self.timeout_s, max_output=max_output)
            reason = self._fault_in(ran, expected)
            if reason is None:
                passed += 1
                continue
            require_runtime()
            shown = {
                "input": text[:_SHOWN_TEXT],
                "given": ran.stdout[:_SHOWN_TEXT],
                "stderr": ran.stderr[-_SHOWN_TEXT:],
            }
            failures.append({"case": number, "reason": reason, **shown})
            if not self.partial:
                break
        details = {"passed": passed, "cases": len(cases), "failed": failures[:_SHOWN_FAILURES]}
        return Score(passed / len(cases) if self.partial else not failures, details)

    def _fault_in(self, ran: Completed, expected: str) -> str | None:
        if ran.timed_out:
            return "It ran out of time."
        if not ran.ok:
            return f"It ended with status {ran.returncode}."
        given_lines = _lines(ran.stdout)
        expected_lines = _lines(expected)
        if len(given_lines) == len(expected_lines) and all(map(self._same_line, given_lines, expected_lines)):
            return None
        return "Its output is wrong."

    def _same_line(self, given: str, expected: str) -> bool:
        if not self.tolerance:
            return given == expected
        return len(given.split()) == len(expected.split()) and all(
            map(self._same_word, given.split(), expected.split())
        )

    def _same_word(self, given: str, expected: str) -> bool:
        try:
            is_close = math.isclose(float(given), float(expected), rel_tol=self.tolerance, abs_tol=self.tolerance)
        except ValueError:
            is_close = False
        return is_close or given == expected

    def _cases(self) -> list[tuple[str, str]]:
        require("hidden_io", "cases", self.cases)
        given = _read_cases(self.cases) if isinstance(self.cases, str) else self.cases
        pairs = list(given.items()) if isinstance(given, Mapping) else given
        if not pairs or not isinstance(pairs, Sequence) or not all(map(_is_pair, pairs)):
            raise ChalkError('hidden_io needs inputs with their expected outputs, such as {"2 3\\n": "5\\n"}.')
        for number, pair in enumerate(pairs, 1):
            for side, value in zip(("input", "expected output"), pair, strict=True):
                # Empty text is a fair input or output, but a missing value is not.
                if not isinstance(value, str) and (is_blank(value) or not isinstance(value, int | float)):
                    raise ChalkError(f"hidden_io needs text as the {side} of case {number}, not {value!r}.")
        if all(is_blank(expected) for _, expected in pairs):
            raise ChalkError("hidden_io would pass a program that does nothing, as every expected output is blank.")
        return [(_as_typed(str(text)), str(expected)) for text, expected in pairs]


def _is_pair(case: object) -> bool:
    return isinstance(case, list | tuple) and len(case) == 2


def _as_typed(text: str) -> str:
    """The same whichever editor saved it."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def _lines(text: str) -> list[str]:
    """White space at the end of a line or of the output does not count."""
    return [line.rstrip() for line in _as_typed(text).rstrip().split("\n")]


def _read_cases(path: str) -> Mapping[str, object] | Sequence[tuple[str, object]]:
    found = in_root_data("hidden_io", path)
    try:
        if found.is_dir():
            return [(file.read_text("utf-8"), _output_for(file)) for file in sorted(found.rglob("*.in"))]
        cases: Mapping[str, object] = json.loads(found.read_bytes())
    except (OSError, ValueError) as error:
        raise ChalkError(f"hidden_io cannot read root_data/{path}: {error}") from None
    return cases


def _output_for(file: Path) -> str:
    answer = file.with_suffix(".ans")
    return (answer if answer.exists() else file.with_suffix(".out")).read_text("utf-8")
