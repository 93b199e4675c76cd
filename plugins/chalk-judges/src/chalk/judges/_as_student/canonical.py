"""Python values as JSON, written so that equal values come out alike."""

from __future__ import annotations

import dataclasses
import datetime
import json
import numbers
from collections.abc import Mapping, Set
from decimal import Decimal


def canonical(value: object) -> object:
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (list, tuple)):
        return [canonical(item) for item in value]
    if isinstance(value, Mapping):
        return {_key(key): canonical(item) for key, item in value.items()}
    if isinstance(value, Set):
        return [canonical(item) for item in sorted(value, key=_rank)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: canonical(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers have it.
        return canonical(value.tolist())
    if isinstance(value, complex) and not value.imag:
        return value.real
    if isinstance(value, complex):
        value += 0j  # This turns -0.0 into 0.0.
    if isinstance(value, bytearray):
        value = bytes(value)
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.timezone(datetime.timedelta(0)))
    return {"$repr": repr(value)}


def _key(key: object) -> str:
    """JSON's keys are text."""
    if isinstance(key, str):
        return key
    return json.dumps(_with_one_spelling(key))


def _with_one_spelling(key: object) -> object:
    """Keys are compared as text, where 2, 2.0 and Decimal("2.00") would differ."""
    if isinstance(key, tuple):
        return [_with_one_spelling(item) for item in key]
    if isinstance(key, frozenset):
        return [_with_one_spelling(item) for item in sorted(key, key=_rank)]
    if isinstance(key, int) or not isinstance(key, (numbers.Real, Decimal)):
        return canonical(key)
    number = float(key)
    return int(number) if number.is_integer() else number


def _rank(item: object) -> tuple[int, object]:
    """A total order. `sorted` alone has none for a set of sets, or of mixed types."""
    if isinstance(item, (numbers.Real, Decimal)):
        return 0, item
    if isinstance(item, str):
        return 1, item
    if isinstance(item, bytes):
        return 2, item
    if isinstance(item, tuple):
        return 3, [_rank(each) for each in item]
    if isinstance(item, Set):
        return 3, sorted(_rank(each) for each in item)
    if dataclasses.is_dataclass(item):
        return 4, [_rank(getattr(item, field.name)) for field in dataclasses.fields(item)]
    if isinstance(item, datetime.date):
        return 5, item.isoformat()
    return 6, json.dumps(canonical(item), sort_keys=True)
