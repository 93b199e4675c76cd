"""What JSON makes of the values that datasets and judges commonly hold."""

import datetime
import math
import os
from collections.abc import Mapping


def is_blank(value: object) -> bool:
    """Whether this is what an empty cell of a dataset becomes."""
    if isinstance(value, str):
        return not value.removeprefix("\ufeff").strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def simplified(value: object) -> object:
    """For `json.dumps`, as its `default`. It knows NumPy's and pandas' types without importing either."""
    kind = type(value).__name__
    if kind in ("NAType", "NaTType"):
        return None
    if kind == "datetime64":
        return None if str(value) == "NaT" else str(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if kind == "longdouble":  # Its `tolist` gives itself.
        return float(str(value))
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"it holds a value of the type {kind}, which JSON cannot")
