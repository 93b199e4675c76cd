"""What the HTTP server and Chalk's client of it agree on. The messages are OpenEnv's: see docs/serving.md."""

import os
from enum import StrEnum
from typing import Any

from chalk.sdk import UsageError

Json = dict[str, Any]

TOKEN_VARIABLE = "CHALK_SERVER_TOKEN"
ENVIRONMENT = "chalk"
"""The server's name in OpenEnv's paths."""
SPLIT = "train"
"""OpenEnv sorts tasks into splits. A server has this one."""
MAX_REQUEST_BYTES = 16 << 20
MAX_PENDING_REQUESTS = 64
"""How many requests of one client's may await their answers."""
_SHORTEST_TOKEN = 16


class Code(StrEnum):
    """Why a request failed. All but the last two are OpenEnv's own."""

    INVALID_JSON = "INVALID_JSON"
    UNKNOWN_TYPE = "UNKNOWN_TYPE"
    VALIDATION_ERROR = "VALIDATION_ERROR"
    EXECUTION_ERROR = "EXECUTION_ERROR"
    CAPACITY_REACHED = "CAPACITY_REACHED"
    SESSION_ERROR = "SESSION_ERROR"
    RUN_OVER = "RUN_OVER"
    NO_SCORE = "NO_SCORE"


def checked_token(given: str | None = None) -> str:
    """The token that is given, or else the variable's. No error repeats it."""
    token = (given or os.environ.get(TOKEN_VARIABLE, "")).strip()
    if not token:
        raise UsageError(
            f"Set {TOKEN_VARIABLE} to the same secret for the server and its clients. To make one: "
            f"export {TOKEN_VARIABLE}=$(openssl rand -hex 24)"
        )
    if len(token) < _SHORTEST_TOKEN or not token.isascii() or not token.isprintable():
        raise UsageError(f"The server's token must be at least {_SHORTEST_TOKEN} printable ASCII characters.")
    return token
