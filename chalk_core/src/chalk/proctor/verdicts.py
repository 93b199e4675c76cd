"""From what a judge returns to what is sent to the host."""

import contextlib
import json
import math
import numbers
import reprlib
from collections.abc import Mapping
from typing import Any

from chalk.author.task import Score
from chalk.author.values import simplified
from chalk.protocol.errors import Fault
from chalk.protocol.requests import Grade

_MAX_DETAILS = 4 << 20


class NotFinite(Fault, ArithmeticError):
    """A student can cause this, as `float` reads "nan" and "inf"."""


def grade_of(verdict: Any) -> Grade:
    score = verdict if isinstance(verdict, Score) else Score(verdict)
    complaint = "it returned {!r}, and not a finite number, a bool or a Score."
    if not hasattr(score.value, "__float__"):
        raise Fault(complaint.format(score.value))
    if not math.isfinite(score.value):
        raise NotFinite(complaint.format(score.value))
    return Grade(float(score.value), _sendable(score.details), _metrics(score.metrics))


def _metrics(given: object) -> dict[str, float]:
    if not isinstance(given, Mapping | None):
        raise Fault(f'its metrics must be names with numbers, such as {{"brief": 1}}, not {reprlib.repr(given)}.')
    metrics = {}
    for name, value in (given or {}).items():
        if not isinstance(name, str) or not (value is None or hasattr(value, "__float__")):
            raise Fault(f"each metric must be a name with a number, not {reprlib.repr(name)}: {reprlib.repr(value)}.")
        # The student can cause a metric with no value, such as the precision of no answers. That must be no fault.
        with contextlib.suppress(OverflowError):
            if value is not None and math.isfinite(value):
                metrics[name] = float(value)
    return metrics


def _sendable(details: object) -> object:
    """No explanation may cost the student its score."""
    try:
        try:
            text = json.dumps(details, default=_simple)
        except TypeError:
            text = json.dumps(_with_simple_keys(details), default=_simple)
    except Exception as error:
        with contextlib.suppress(Exception):
            return reprlib.repr(details)
        return f"The details cannot be stored: {error}"
    return json.loads(text) if len(text) <= _MAX_DETAILS else text[:_MAX_DETAILS]


def _simple(value: Any) -> object:
    with contextlib.suppress(TypeError):
        return simplified(value)
    if isinstance(value, numbers.Number) and not isinstance(value, complex):
        return float(value)  # type: ignore[arg-type]
    return str(value)


def _with_simple_keys(value: object) -> object:
    """`json` takes none of NumPy's integers as a key."""
    if isinstance(value, dict):
        keys = [key.tolist() if hasattr(key, "tolist") else key for key in value]
        return dict(zip(keys, map(_with_simple_keys, value.values()), strict=True))
    if isinstance(value, list | tuple):
        return [_with_simple_keys(item) for item in value]
    return value
