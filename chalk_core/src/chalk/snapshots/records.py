"""The small JSON files that say which layers make up a snapshot."""

import json
from pathlib import Path
from typing import Any, TypeVar

from chalk.engine.store import write_json
from chalk.protocol.decoding import decode
from chalk.protocol.errors import Fault
from chalk.snapshots.contents import Damaged

T = TypeVar("T")
_FORMAT = 1


def write_record(path: Path, record: Any) -> None:
    write_json(path, {"format": _FORMAT, **vars(record)})


def read_record(path: Path, kind: type[T]) -> T:
    try:
        stored = json.loads(path.read_bytes())
        is_newer = stored["format"] > _FORMAT
        if not is_newer:
            return decode(kind, stored)
    except OSError as error:
        raise Damaged(f"{path} cannot be read: {error.strerror}.") from None
    except (Fault, LookupError, RecursionError, TypeError, ValueError):
        raise Damaged(f"{path} is damaged.") from None
    raise Damaged(f"{path} was written by a newer Chalk. Upgrade Chalk to read it.")
