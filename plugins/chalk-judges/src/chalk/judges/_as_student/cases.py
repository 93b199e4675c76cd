"""Reports the value of each expression to `hidden_cases`.

Nothing here needs protecting: a forged report passes only if it holds the right values.
"""

from __future__ import annotations

import json
import sys
import traceback

from .canonical import canonical
from .request import JudgeRequest


def main() -> None:
    request = JudgeRequest()
    request.answer(lambda: _evaluate(request))


def _evaluate(request: JudgeRequest) -> str:
    sys.path += request.fields["import_from"]
    names: dict[str, object] = {}
    exec(request.fields["imports"].strip(), names)
    values = []
    for expression in request.fields["expressions"]:
        try:
            values.append(json.dumps(canonical(eval(expression.strip(), names))))
        except BaseException as error:
            traceback.print_exc()
            values.append(json.dumps({"$raises": [kind.__name__ for kind in type(error).__mro__]}))
    return f"[{','.join(values)}]"
