"""Adding and dropping an answer's records, so that one of their fields takes just the wanted values."""

from __future__ import annotations

from typing import Any

from .inputs import with_value
from .places import leaves

_MAX_MEMBERS = 40


def matched(records: Any, seen: list[Any], wanted: list[Any]) -> list[Any] | None:
    """One record for each wanted value. None if the tests cannot have taken `seen` from these records."""
    names = [*seen, *wanted]
    if not isinstance(records, list) or not seen or len(wanted) > _MAX_MEMBERS:
        return None
    if not all(isinstance(name, str) for name in names):
        return None
    by_name = {name: record for record in records for name in seen if _holds(record, name)}
    if by_name.keys() != set(seen):
        return None
    model = seen[0]
    return [by_name.get(name) or _renamed(by_name[model], model, name) for name in wanted]


def _holds(record: Any, name: str) -> bool:
    if isinstance(record, str):
        return with_value(record, name, "") != record
    return name in leaves(record)


def _renamed(record: Any, old: str, new: str) -> Any:
    if isinstance(record, dict):
        return {key: _renamed(each, old, new) for key, each in record.items()}
    if isinstance(record, list):
        return [_renamed(each, old, new) for each in record]
    if isinstance(record, str):
        return with_value(record, old, new)
    return record
