"""What a client is told of a result.

The judge's details and the evidence may give an answer away, and the conditions and errors describe the host.
"""

import contextlib
from pathlib import Path

from chalk.sdk import NoTokenIds, Result
from chalk_serve.errors import withheld
from chalk_serve.protocol import Json

_SHOWN = (
    "task", "status", "score", "stop_reason", "metrics", "seed", "isolation", "seconds", "tokens", "input_tokens",
    "output_tokens", "cost_usd", "roles",
)  # fmt: skip
_SHOWN_OF_A_STEP = ("score", "stop_reason", "weight", "metrics", "turns")


def disclosed(result: Result) -> Json:
    shown = {name: getattr(result, name) for name in _SHOWN}
    shown["steps"] = [{name: step[name] for name in _SHOWN_OF_A_STEP if name in step} for step in result.steps]
    shown["dir"] = "/".join(Path(result.dir).parts[-2:])
    if result.tokens:  # They are the client's own, which it gave to `say`.
        with contextlib.suppress(NoTokenIds):
            shown["sequences"] = [vars(sequence) for sequence in result.sequences]
    if result.score is None:
        reference = withheld(f"{result.dir}: {result.error}")
        shown["error"] = f"The run met a fault that was not the student's, so it has no score. {reference}"
    return shown
