"""Why a step ended."""

from enum import StrEnum


class StopReason(StrEnum):
    """The reasons that the engine gives. An agent may give others of its own."""

    FINISHED = "finished"
    END_STEP = "end_step"
    ERROR = "error"
    TIME_LIMIT = "time_limit"
    TURN_LIMIT = "turn_limit"
    TOOL_CALL_LIMIT = "tool_call_limit"
    TOKEN_LIMIT = "token_limit"
    COST_LIMIT = "cost_limit"
    OUTPUT_LIMIT = "output_limit"
    MEMORY = "memory"
    SABOTAGE = "sabotage"
    UNREADABLE = "unreadable"
