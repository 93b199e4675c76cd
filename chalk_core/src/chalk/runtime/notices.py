"""Telling the user why runs are waiting. It goes through `logging`, which a caller's own program can redirect."""

import logging
import math
import time

_REPEAT_AFTER_S = 60
_said_at: dict[str, float] = {}


def warn(message: str, *arguments: object) -> None:
    """Many runs may have the same thing to say, so each message is given at most once a minute."""
    if time.monotonic() - _said_at.get(message, -math.inf) > _REPEAT_AFTER_S:
        _said_at[message] = time.monotonic()
        logging.getLogger("chalk").warning(message, *arguments)
