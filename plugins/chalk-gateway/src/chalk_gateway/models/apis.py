"""What the three APIs have in common, and which of them Chalk itself uses for a model."""

import re
from typing import Any

Json = dict[str, Any]
"""An object in a request or an answer. Servers differ, so its fields are checked where they are read."""

# OpenAI's newer models cannot both reason and call tools in a chat completion, and some serve none at all.
_RESPONSES_FOR_TOOLS = re.compile(r"gpt-(5\.[4-9]|[6-9])")
_ONLY_RESPONSES = re.compile(r"(gpt-[5-9]|o\d).*-(pro|codex)|codex-")


def needs_responses_api(name: str, *, tools: bool) -> bool:
    """As far as an OpenAI model's name tells. Any other is tried with a chat completion first."""
    if tools and _RESPONSES_FOR_TOOLS.match(name):
        return True
    return bool(_ONLY_RESPONSES.match(name))
