"""Checks of the fields that both a task and a service have."""

import dataclasses
import os
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from chalk.author.task import Limits, Repo, Resources
from chalk.author.values import is_blank
from chalk.protocol.errors import UsageError, unknown

T = TypeVar("T", Limits, Resources, Repo)


def checked_dockerfile(root: Path, given: object) -> Path:
    file = root / str(given)
    if os.path.isdir(file):
        file /= "Dockerfile"
    if not os.path.isfile(file):
        raise UsageError(f"`dockerfile` must be the path of a file in {root}, not {reprlib.repr(given)}.")
    # Its folder is the build's context, and the student can read the image.
    context = Path(os.path.relpath(file.parent.resolve(), root.resolve()))
    if "root_data" in context.parts or context == Path("src") or context.is_relative_to("src/environment"):
        raise UsageError(f"`dockerfile` could copy {context} into the student's image. Move it to a folder of its own.")
    return file


def checked_fields(kind: type[T], given: Any) -> T:
    label = kind.__name__.lower()
    names = [field.name for field in dataclasses.fields(kind)]
    if not isinstance(given, kind | Mapping):
        raise UsageError(f"`{label}` must be a chalk.{kind.__name__} or an object with its fields, not {given!r}.")
    values = dict(given) if isinstance(given, Mapping) else dict(vars(given))
    for name, value in list(values.items()):
        if name not in names:
            raise unknown(f"field of {label},", name, names)
        if isinstance(given, Mapping) and is_blank(value):
            del values[name]
            continue
        if kind is Repo or (value is None and getattr(kind, name) is None):
            continue
        if not (isinstance(value, int | float) and value >= 0):
            raise UsageError(f"{label}.{name} must be a number that is not negative, not {value!r}.")
    return kind(**values)
