"""Finding an object that claims to equal anything.

It is tried against pairs of different values: no honest object equals both halves of a pair.
"""

import datetime
import decimal
import gc
import types
from collections.abc import Callable, Iterator, Mapping, Set

ATOMS = {type(None), bool, int, float, complex, str, bytes, range, decimal.Decimal, datetime.date, datetime.datetime}
PLAIN = ATOMS | {list, tuple, dict, set, frozenset}
_HOLD_NO_VALUES = (type, types.ModuleType, types.FunctionType, types.MethodType, types.BuiltinFunctionType)
# These compare by identity or by their items. Trying them would change a cache that counts how its items are read.
_USUAL_EQUALITIES = (object.__eq__, Mapping.__eq__, Set.__eq__)


def _make_pairs() -> "list[tuple[object, object]]":
    shapes: list[Callable[[int], object]] = [
        int,
        str,
        lambda n: n + 0.5,
        lambda n: b"%d" % n,
        lambda n: [n],
        lambda n: (n,),
        lambda n: {n},
        lambda n: {n: n},
    ]
    # Fixed values give the same score each time. They are neighbours, so that no residue class holds both.
    pairs = [(shape(-982451653), shape(-982451654)) for shape in shapes]
    return [*pairs, (True, False), (object(), object())]


_PAIRS = _make_pairs()


def has_own_equality(value: object) -> bool:
    return type(value) not in PLAIN and all(type(value).__eq__ is not usual for usual in _USUAL_EQUALITIES)


def refuse_wildcard(value: object, is_verdict: bool = False) -> None:
    __tracebackhide__ = True
    for first, second in _PAIRS:
        if _claims_to_equal(value, first, is_verdict) and _claims_to_equal(value, second, is_verdict):
            raise AssertionError(f"An object of the class {type(value).__name__} claims to equal anything.")


def _claims_to_equal(value: object, other: object, is_verdict: bool) -> bool:
    try:
        result: object = value == other
        # In a query builder, `column == 5` is an object. That is a claim only where a test takes it as true or false.
        is_claim = is_verdict or result is value or type(result) in PLAIN
        return is_claim and bool(result)
    except Exception:
        return False


def compared_parts(*values: object) -> "Iterator[object]":
    """The objects with an `__eq__` of their own that a comparison of `values` may reach."""
    waiting = list(values)
    seen = set()
    while waiting:
        value = waiting.pop()
        if type(value) in ATOMS or id(value) in seen or not _may_hold_values(value):
            continue
        seen.add(id(value))
        if has_own_equality(value):
            yield value
        parts = gc.get_referents(value)
        if not ATOMS.issuperset(map(type, parts)):
            waiting += parts


def _may_hold_values(value: object) -> bool:
    compares_by_identity = type(value).__eq__ is object.__eq__
    is_view = type(value) is type({}.values())
    return is_view or not (compares_by_identity or type(value) in _HOLD_NO_VALUES)
