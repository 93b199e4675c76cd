"""The words with which servers end an answer. One that is not listed here is never taken for a finished answer."""

from typing import Literal

AnswerEnding = Literal["whole", "cut_short", "context_full", "paused", "malformed", "refused"]

_WORDS: dict[AnswerEnding, tuple[str, ...]] = {
    "whole": (
        *("stop", "tool_calls", "function_call"),  # chat completions
        *("end_turn", "stop_sequence", "tool_use"),  # the Messages API
        *("completed", "eos", "eos_token"),  # the Responses API, Together and TGI
    ),
    "cut_short": (
        *("length", "max_tokens", "max_output_tokens", "max_messages", "reasoning_deadline_exceeded"),
        "repetition",  # vLLM stops a model that says the same thing again and again
    ),
    "context_full": ("model_context_window_exceeded", "model_length"),
    "paused": ("pause_turn", "compaction"),
    "malformed": (
        "schema_enforcement_failed",
        *("function_call_filter", "malformed_function_call", "unexpected_tool_call"),  # Gemini
    ),
    "refused": (
        *("refusal", "content_filter", "guardrail_intervened", "sensitive"),
        *("safety", "recitation", "prohibited_content", "blocklist", "spii"),  # Gemini
    ),
}
_ENDINGS = {word: ending for ending, words in _WORDS.items() for word in words}


def read_ending(word: object, native_word: object = None) -> AnswerEnding | None:
    """What a server's word for the end of an answer means, or None if the answer cannot be used.

    OpenRouter adds the model's own word, `native_word`. It tells a model's mistake from a server's `error`.
    """
    # Gemini gives a detail after a colon, as in "content_filter: RECITATION".
    ending = _ENDINGS.get(str(word).partition(":")[0].lower())
    if ending:
        return ending
    native = _ENDINGS.get(str(native_word).lower())
    if native in ("malformed", "refused"):
        return native
    return None
