"""What the types of the settings `prices` and `sampling` cannot say."""

import json
import math
from collections.abc import Mapping

from chalk.sdk import Settings, UsageError

OUTPUT_LIMIT_NAMES = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_RATES = {"input", "output", "cache_read", "cache_write"}
_NOT_SAMPLING = {"model", "messages", "input", "tools", "stream", "stream_options", "n", "background"}


def check_model_settings(settings: Settings) -> None:
    for pattern, rates in settings.prices.items():
        if not {"input", "output"} <= rates.keys() <= _RATES or not all(0 <= x < math.inf for x in rates.values()):
            raise UsageError(
                f"The price of {pattern!r} needs `input` and `output`, and may have `cache_read` and `cache_write`, "
                "each in dollars for a million tokens."
            )
    check_request_fields(settings.sampling, "`sampling`")


def check_request_fields(fields: Mapping[str, object], what: str) -> None:
    names = ", ".join(sorted(_NOT_SAMPLING & fields.keys()))
    if names:
        raise UsageError(f"{what} cannot set {names}. It is for fields such as temperature and max_tokens.")
    for name in OUTPUT_LIMIT_NAMES:
        most = fields.get(name, 1)
        if type(most) is not int or most < 1:
            raise UsageError(f"In {what}, {name} must be a whole number above 0, not {most!r}.")
    try:
        json.dumps(fields, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{what} must hold only what JSON can: {error}.") from None
