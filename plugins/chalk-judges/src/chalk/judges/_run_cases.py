"""Runs as the student, and reports the value of each expression to `hidden_cases`.

Nothing here needs protecting: a forged report passes only if it holds the right values.
It may run on an image's older Python.
"""

from __future__ import annotations

import dataclasses
import json
import os
import sys
import traceback
from typing import Any


def plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, (set, frozenset)):
        return sorted(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    return {"$repr": repr(value)}


def main() -> None:
    order = json.load(sys.stdin)
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    sys.path += order["import_from"]
    names: dict[str, Any] = {}
    exec(order["imports"].strip(), names)
    values = []
    for expression in order["expressions"]:
        try:
            values.append(json.dumps(eval(expression.strip(), names), default=plain))
        except BaseException as error:
            traceback.print_exc()
            values.append(json.dumps({"$raises": [kind.__name__ for kind in type(error).__mro__]}))
    report.write(f"{order['marker']}[{','.join(values)}]")
    report.flush()
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
