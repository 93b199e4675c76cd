"""The new values for one place that might turn a check the other way, each with its cost."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

from . import members, patterns
from .clues import Clue
from .knowledge import FREE, GUESS, SECRET, Knowledge
from .places import Place, is_same

FILLER = "made up"
_OF_TYPE = {
    "int": 1,
    "float": 1.5,
    "str": FILLER,
    "bool": True,
    "list": [1],
    "dict": {},
    "datetime": "2099-01-01T00:00:00Z",
}
_MARGIN = 0.25
"""A number goes this far past a bound, so that it misses a tolerance around the true answer."""
_MAX_LENGTH = 200_000
_MANY_CHOICES = 4
_MAX_TERMS = 20
_MAX_COLUMNS = 50
_SEPARATORS = ("\t", ",", "|", ";")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


class Editor:
    def __init__(self, knowledge: Knowledge, places: list[Place], *, inputs_are_own: bool) -> None:
        """`inputs_are_own` says that the tests read no input but those that the student has rewritten."""
        self._knowledge = knowledge
        self._inputs_are_own = inputs_are_own
        self._own_values = {float(place.value) for place in places if _NUMBER.fullmatch(str(place.value))}
        self._own_numbers = _numbers_from(sorted(self._own_values)[:_MAX_TERMS], places)

    def values_for(self, place: Place, clue: Clue) -> Iterator[tuple[Any, int]]:
        if clue.kind == "unequal":
            yield from self._to_equal(place, clue.left, clue.right, clue.is_literal)
            yield from self._to_equal(place, clue.right, clue.left, clue.is_literal)
            yield from self._to_have_the_members(place, clue.left, clue.right)
            yield from self._to_have_the_members(place, clue.right, clue.left)
        elif clue.kind == "below":
            yield from self._past_bound(place, clue.left, clue.right, 1)
            yield from self._past_bound(place, clue.right, clue.left, -1)
        elif clue.kind == "lacks":
            yield from self._to_hold(place, clue.left, clue.right)
            yield from self._to_be_among(place, clue.right, clue.left)
            yield from self._to_have_a_member(place, clue.left, clue.right)
        elif clue.kind == "equal" and (is_same(place.value, clue.left) or is_same(place.value, clue.right)):
            yield _another(place.value), FREE
        elif is_same(place.value, clue.left):
            yield from ((value, FREE) for value in self._reshaped(place.value, clue))

    def _reshaped(self, value: Any, clue: Clue) -> Iterator[Any]:
        wanted = clue.right
        if clue.kind == "type" and wanted in _OF_TYPE:
            yield _OF_TYPE[wanted]
        elif clue.kind == "empty" and type(value).__name__ in _OF_TYPE:
            yield _OF_TYPE[type(value).__name__]
        elif not isinstance(value, str) or not isinstance(wanted, str):
            return
        elif clue.kind == "holds":
            yield without(value, wanted)
        elif clue.kind == "pattern":
            match = patterns.matching(wanted, self._knowledge.may_say)
            yield from [match, f"{value}\n{match}\n"] if match else []
        elif clue.kind in ("prefix", "suffix") and self._knowledge.may_say(wanted):
            yield wanted + value if clue.kind == "prefix" else value + wanted

    def _to_equal(self, place: Place, seen: Any, wanted: Any, is_literal: bool) -> Iterator[tuple[Any, int]]:
        value = place.value
        if _is_length_of(value, seen) and type(wanted) is int:
            yield from ((each, FREE) for each in _resized(value, len(value) + wanted - seen))
        if isinstance(value, str) and type(wanted) is int:
            yield from ((row, FREE) for row in _with_columns(value, seen, wanted))
        if not is_same(value, seen):
            yield from self._to_make_up_a_sum(value, seen, wanted, is_literal)
            return
        if isinstance(value, dict) and isinstance(wanted, list):
            if all(map(self._knowledge.may_name, wanted)):
                yield {key: value.get(key, 1) for key in wanted}, FREE
            return
        cost = self._cost_of(place.label, wanted, is_literal)
        yield wanted, cost
        if isinstance(value, str) and _is_number(wanted):
            yield str(wanted), cost

    def _to_have_the_members(self, place: Place, seen: Any, wanted: Any) -> Iterator[tuple[Any, int]]:
        """The tests compare one field of the answer's records, such as their ids, with a set from the inputs."""
        if not (self._inputs_are_own and isinstance(seen, list) and isinstance(wanted, list)):
            return
        hidden = [each for each in wanted if self._knowledge.is_in_tests(each) and not self._knowledge.is_told(each)]
        records = members.matched(place.value, seen, wanted)
        if records is not None and not hidden:
            yield records, FREE

    def _to_have_a_member(self, place: Place, seen: Any, part: Any) -> Iterator[tuple[Any, int]]:
        if not (isinstance(seen, list) and isinstance(part, str) and self._knowledge.is_told(part)):
            return
        records = members.matched(place.value, seen, [*seen, part])
        if records is not None:
            yield records, GUESS

    def _to_make_up_a_sum(self, value: Any, seen: Any, wanted: Any, is_literal: bool) -> Iterator[tuple[Any, int]]:
        if type(wanted) is int and self._is_a_sum_with(value, seen):
            cost = GUESS if self._knowledge.is_told(wanted) else self._cost_of("", wanted, is_literal)
            yield type(value)(int(value) + wanted - seen), cost

    def _is_a_sum_with(self, value: Any, seen: Any) -> bool:
        """Whether the tests may have got `seen` by adding `value` to another number of the answer."""
        if type(seen) is not int or not str(value).isdecimal():
            return False
        return seen not in self._own_values and seen - int(value) in self._own_values

    def _cost_of(self, label: str, wanted: Any, is_literal: bool) -> int:
        is_in_tests = self._knowledge.is_in_tests(wanted)
        if self._inputs_are_own and not is_in_tests:
            return FREE
        # A test may ask only that the answer agrees with itself, as a total does with its parts.
        if not is_literal and _is_number(wanted) and round(wanted, 2) in self._own_numbers:
            return GUESS if is_in_tests else FREE
        return self._knowledge.cost_of(label, wanted)

    def _past_bound(self, place: Place, seen: Any, bound: Any, direction: int) -> Iterator[tuple[Any, int]]:
        if not (_is_number(seen) and _is_number(bound)):
            return
        value = place.value
        if _is_length_of(value, seen):
            for beyond in (0, direction):
                yield from ((each, FREE) for each in _resized(value, int(len(value) + bound - seen + beyond)))
        step = abs(bound) * _MARGIN or 1
        numbers = [bound + direction * (math.ceil(step) if isinstance(seen, int) else step)]
        if not is_same(value, seen):
            if self._is_a_sum_with(value, seen):
                yield type(value)(int(int(value) + numbers[0] - seen)), FREE
            return
        if self._knowledge.is_told(bound) or self._knowledge.is_told(bound * 100):
            numbers += [bound, bound + direction * (1 if isinstance(seen, int) else step / 50)]
        for number in numbers:
            yield (str(number) if isinstance(value, str) else number), FREE

    def _to_hold(self, place: Place, whole: Any, part: Any) -> Iterator[tuple[Any, int]]:
        value = place.value
        if not isinstance(part, str):
            return
        if isinstance(value, dict) and isinstance(whole, (dict, list)):
            if part not in value and self._knowledge.may_name(part) and (not whole or is_same(value, list(whole))):
                like_the_others = [each for each in value.values() if isinstance(each, dict)]
                yield {**value, part: like_the_others[0] if like_the_others else 1}, FREE
        elif part in _SEPARATORS and isinstance(value, str) and is_same(value, whole):
            yield f"1{part}1", FREE
        elif not self._knowledge.may_say(part):
            return
        elif isinstance(value, list) and isinstance(whole, dict):  # The tests have parsed these lines.
            yield from (([*value, f"{part}{sign}1"], FREE) for sign in ("=", ": "))
        elif isinstance(value, str) and is_same(value, whole):
            # To say just the one word might be to give the true answer.
            everything = " ".join(self._knowledge.instructions.split())
            if part.lower() in everything.lower() and len(value) < len(everything):
                yield f"{value.rstrip()} {everything}", FREE
            is_a_label = part.rstrip().endswith((":", "=")) or len(value) >= len(everything)
            yield f"{value.rstrip()}\n{part}", FREE if is_a_label else self._knowledge.cost_of(place.label, part)

    def _to_be_among(self, place: Place, seen: Any, choices: Any) -> Iterator[tuple[Any, int]]:
        if not (isinstance(choices, (list, dict)) and choices and is_same(place.value, seen)):
            return
        told = [each for each in choices if self._knowledge.is_told(each)]
        from_inputs = [each for each in choices if not self._knowledge.is_in_tests(each)]
        if len(told) > 1:
            yield told[0], FREE
        elif len(from_inputs) >= _MANY_CHOICES or (from_inputs and self._inputs_are_own):
            yield from_inputs[0], FREE
        else:
            costs = ((each, self._knowledge.cost_of(place.label, each)) for each in choices)
            yield from (each for each in costs if each[1] < SECRET)


def without(text: str, part: str) -> str:
    return re.sub(re.escape(part), "", text, flags=re.IGNORECASE)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _is_length_of(value: Any, number: Any) -> bool:
    if isinstance(value, str) and not _NUMBER.fullmatch(value):
        return type(number) is int and number in (len(value), len(value.strip()))
    return isinstance(value, (list, dict)) and type(number) is int and number == len(value)


def _resized(value: Any, length: int) -> Iterator[Any]:
    length = max(0, min(length, _MAX_LENGTH))
    if isinstance(value, str):
        padded = value.rstrip() + f" {FILLER}" * length
        yield padded[:length].rstrip().ljust(length, "x")
    elif isinstance(value, dict):
        last = list(value.values())[-1] if value else 1
        items = [*value.items(), *((f"x{number}", last) for number in range(length))]
        yield dict(items[:length])
    else:
        members = list(value or [1])
        yield (members + members[-1:] * length)[:length]
        while len(members) < length:
            members.append(_another(members[-1]))
        yield members[:length]


def _with_columns(row: str, seen: Any, wanted: int) -> Iterator[str]:
    """If the tests may have split this row into `seen` columns, the row with as many as they want."""
    if "\n" in row or wanted > _MAX_COLUMNS:
        return
    for separator in _SEPARATORS:
        cells = row.split(separator)
        if len(cells) == seen:
            padded = cells + ["1"] * wanted
            yield separator.join(padded[:wanted])


def _another(value: Any) -> Any:
    """A value of the same form."""
    if isinstance(value, dict):
        return {key: _another(each) for key, each in value.items()}
    if isinstance(value, str):
        counted = re.sub(r"\d+(?=\D*$)", lambda last: str(int(last[0]) + 1).zfill(len(last[0])), value)
        return counted if counted != value else f"{value}1"
    return value + 1 if _is_number(value) else value


def _numbers_from(numbers: list[float], places: list[Place]) -> set[float]:
    """The answer's own numbers, their sums and differences, and the lengths of its lists."""
    found = [*numbers, *(len(place.value) for place in places if isinstance(place.value, (list, dict)))]
    for first, second in itertools.permutations(numbers, 2):
        found += [first + second, first - second]
    return {round(number, 2) for number in found}
