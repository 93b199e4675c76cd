"""What a client is told of a result.

The judge's details and the evidence may give an answer away, and the conditions and errors describe the host.
"""

from pathlib import Path
from typing import Any

from chalk.sdk import Result
from chalk_serve.refusals import withheld

_SHOWN = (
    "task", "status", "score", "stop_reason", "metrics", "seed", "isolation", "seconds", "tokens", "input_tokens",
    "output_tokens",
)  # fmt: skip
_SHOWN_OF_A_STEP = ("score", "stop_reason", "weight", "metrics")


def disclosed(result: Result) -> dict[str, Any]:
    shown = {name: getattr(result, name) for name in _SHOWN}
    shown["steps"] = [{name: step.get(name) for name in _SHOWN_OF_A_STEP} for step in result.steps]
    shown["dir"] = "/".join(Path(result.dir).parts[-2:])
    if result.score is None:
        reference = withheld(f"{result.dir}: {result.error}")
        shown["error"] = f"The run met a fault that was not the student's, so it has no score. {reference}"
    return shown
