"""The fields and model names with which a request has its provider reach the web."""

import re
from collections.abc import Mapping

_FIELDS = re.compile(
    # Such as OpenAI's `web_search_options`, xAI's `search_parameters` and Qwen's `enable_search`.
    r"(^|_)(web|(?<!beam_)search|websearch|grounding|browsing|url_context)(_|$)"
    r"|^(mcp_servers|container|connectors|enable_code_interpreter|compound_custom|venice_parameters)$"
    r"|^data_?sources$"  # Azure
    r"|^(plugins|models|preset)$"  # OpenRouter, where a fallback or a preset can be a model that searches
    r"|^(api_base|base_url|kv_transfer_params|bootstrap_host)$"  # these name a host for the server to connect to
)
_MODELS = re.compile(r"-search(-|$)|deep-?research|:online|(^|/)(sonar|compound)|@preset/|^openrouter/(auto|fusion)")
# Gemini and some proxies read further fields from inside these.
_WRAPPERS = ("extra_body", "google")


def web_feature(body: Mapping[str, object]) -> str | None:
    """What in the request's own fields would reach the web, if anything."""
    pending = [body]
    while pending:
        for name, value in pending.pop().items():
            if value in (None, [], False):
                continue
            if _FIELDS.search(name.lower()):
                return f"`{name}`"
            if name == "prompt" and isinstance(value, dict):  # one that is stored at the provider can bring tools
                return "A stored `prompt`"
            if name.lower() == "model" and _MODELS.search(str(value).lower()):
                return f"The model {value}"
            if name in _WRAPPERS and isinstance(value, dict):
                pending.append(value)
            if name == "fallbacks" and isinstance(value, list):
                pending += [each if isinstance(each, dict) else {"model": each} for each in value]
    return None
