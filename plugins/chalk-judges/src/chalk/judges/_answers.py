"""Judging one right answer."""

import math
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction

from chalk import Attempt, ChalkError, Score
from chalk.judges._checks import require, require_number
from chalk.judges._numbers import Unreadable, read_number

_KEPT_ANSWER = 1000
_FLOAT_ERROR = Fraction(1, 10**14)


def _given(attempt: Attempt, path: str | None) -> str:
    return attempt.answer if path is None else attempt.read_text(path)


@dataclass(frozen=True, eq=False)
class exact_answer:
    """1 when the student's last message, or the file at `path`, is `expected` and nothing else.

    White space around either is ignored.
    """

    expected: object
    _: KW_ONLY
    path: str | None = None
    ignore_case: bool = False

    def check(self) -> None:
        """Called before the student starts, so that a mistake here costs no model call."""
        require("exact_answer", "expected", self.expected)

    def __call__(self, attempt: Attempt) -> Score:
        self.check()
        given = _given(attempt, self.path)
        return Score(self._normal(given) == self._normal(str(self.expected)), {"given": given.strip()[:_KEPT_ANSWER]})

    def _normal(self, text: str) -> str:
        text = text.removeprefix("\ufeff").replace("\r\n", "\n").strip()
        return text.casefold() if self.ignore_case else text


@dataclass(frozen=True, eq=False)
class number_answer:
    """1 when the student's last message, or the file at `path`, gives the number `expected`, however it is spelled."""

    expected: object
    """A number, or text that spells one."""
    _: KW_ONLY
    tolerance: float = 0
    """How far the answer may be off."""
    relative_tolerance: float = 0
    """The same, as a share of `expected`. The larger of the two holds."""
    path: str | None = None

    def check(self) -> None:
        """Called before the student starts, so that a mistake here costs no model call."""
        self._key()
        for name in ("tolerance", "relative_tolerance"):
            require_number("number_answer", name, getattr(self, name))
            if math.isinf(getattr(self, name)):
                raise ChalkError(f"number_answer would pass every number, as its `{name}` is infinite.")

    def __call__(self, attempt: Attempt) -> Score:
        self.check()
        key, key_is_percentage = self._key()
        text = _given(attempt, self.path)
        details = {"given": text.strip()[:_KEPT_ANSWER]}
        try:
            given, is_percentage = read_number(text)
        except Unreadable as error:
            return Score(0, {**details, "reason": f"The answer {error}."})
        # "50%" answers both "what share?" with 0.5 and "how many percent?" with 50.
        pairs = [(given, key)]
        if is_percentage and not key_is_percentage:
            pairs.append((given / 100, key))
        if key_is_percentage and not is_percentage:
            pairs.append((given, key / 100))
        return Score(any(self._is_close(*pair) for pair in pairs), details)

    def _key(self) -> tuple[Fraction, bool]:
        require("number_answer", "expected", self.expected)
        try:
            return read_number(str(self.expected))
        except Unreadable as error:
            raise ChalkError(f"number_answer cannot grade by {self.expected!r}, which {error}.") from None

    def _is_close(self, given: Fraction, key: Fraction) -> bool:
        # As text, 0.01 is one hundredth exactly, so an answer right on the edge passes.
        allowed = max(Fraction(str(self.tolerance)), abs(key) * Fraction(str(self.relative_tolerance)))
        if isinstance(self.expected, float) and not self.expected.is_integer():
            allowed += abs(key) * _FLOAT_ERROR  # A key that was computed, such as 0.1 + 0.2, is slightly off.
        return abs(given - key) <= allowed
