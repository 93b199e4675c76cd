"""A request to a model: what may be in it, and what Chalk changes in it."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from chalk.sdk import Settings
from chalk_gateway.models.failures import Refusal

MESSAGES, CHAT, RESPONSES = "/v1/messages", "/v1/chat/completions", "/v1/responses"
COUNT_TOKENS, COMPACT = f"{MESSAGES}/count_tokens", f"{RESPONSES}/compact"
PATHS = (MESSAGES, COUNT_TOKENS, CHAT, RESPONSES, COMPACT)
PROBE_HEADER = "x-chalk-probe"
CHARACTERS_PER_TOKEN = 4

# The first name is the one to add: OpenAI's reasoning models refuse `max_tokens`.
_OUTPUT_LIMITS = {
    MESSAGES: ["max_tokens"],
    CHAT: ["max_completion_tokens", "max_tokens"],
    RESPONSES: ["max_output_tokens"],
}
_LEAST_THINKING = 1024
_IMAGE_CHARACTERS = 2000 * CHARACTERS_PER_TOKEN
# Nothing else passes, so that a client cannot choose another account, workspace or route.
_HEADERS = re.compile(
    r"accept|user-agent|anthropic-(version|beta)|openai-beta|originator|session[-_]id|x-app|x-(stainless|claude-code|codex)-.*"
    r"|x-openai-internal-codex-responses-lite"  # names the form of the request
)
# The tools that the client runs itself. A type that is not known here may be the provider's.
_CLIENT_TOOLS = re.compile(
    r"custom|function|namespace|local_shell|apply_patch|tool_search.*|(bash|text_editor|computer|memory)_\d+"
)
_HIDDEN_COSTS = ("previous_response_id", "conversation", "thread", "fallbacks", "speed")
_USUAL_TIERS = (None, "auto", "default", "flex", "standard_only")
_WEB_FIELDS = ("mcp_servers", "container", "web_search_options", "plugins")
_WEB_MODELS = re.compile(r"-search-|deep-research|:online$|(^|/)sonar")


@dataclass
class Request:
    path: str
    body: dict[str, Any]
    headers: Mapping[str, str]
    route: str
    """Who wrote it: `sandbox`, `host` (an agent on the host), `judge` or `probe`."""
    query: str = ""

    def __post_init__(self) -> None:
        self.headers = {name.lower(): value for name, value in self.headers.items() if _HEADERS.fullmatch(name.lower())}
        if self.dialect == "anthropic":
            self.headers.setdefault("anthropic-version", "2023-06-01")
        if self.route == "probe":
            self.headers[PROBE_HEADER] = "1"

    @classmethod
    def plain(
        cls, path: str, model: str, text: str, route: str, *, max_tokens: int, headers: Mapping[str, str] = {}
    ) -> "Request":
        """One question, with no tools."""
        messages = {"input" if path == RESPONSES else "messages": [{"role": "user", "content": text}]}
        return cls(path, {"model": model, **messages, _OUTPUT_LIMITS[path][0]: max_tokens}, headers, route)

    @property
    def dialect(self) -> str:
        return "anthropic" if self.path.startswith(MESSAGES) else "openai"

    @property
    def model(self) -> str:
        return str(self.body["model"])

    @property
    def max_output(self) -> int | None:
        return max((self.body[name] for name in self._output_limits()), default=None)

    @property
    def hides_its_cost(self) -> bool:
        """Whether the provider may add to the prompt, make further passes, or charge above its usual price."""
        body = self.body
        return any(body.get(name) for name in _HIDDEN_COSTS) or body.get("service_tier") not in _USUAL_TIERS

    @functools.cached_property
    def size(self) -> tuple[int, int]:
        """The prompt's tokens: a fair guess, and a high one."""
        text = encoded = 0
        pending: list[Any] = [self.body]
        while pending:
            if type(value := pending.pop()) is str:
                text += len(value)
            elif type(value) is list:
                pending += value
            elif type(value) is dict:
                for name, item in value.items():
                    text += len(name) + 4
                    if type(item) is str and (
                        name in ("data", "signature", "encrypted_content") or item.startswith("data:")
                    ):
                        text += min(len(item), _IMAGE_CHARACTERS)
                        encoded += len(item)
                    else:
                        pending.append(item)
        return text // CHARACTERS_PER_TOKEN, text + encoded

    def check(self, *, provider_tools: bool) -> None:
        """Refuse what could not be metered, or would reach the web through the provider."""
        body = self.body
        if not isinstance(body.get("model"), str) or not 0 < len(body["model"]) <= 256:
            raise Refusal.saying(400, "The request needs a model's name.")
        if any(type(body[name]) is not int or not 0 < body[name] < 1 << 31 for name in self._output_limits()):
            raise Refusal.saying(400, "The limit on output tokens must be a positive whole number.")
        if body.get("background") or body.get("n") not in (None, 1) or body.get("best_of") not in (None, 1):
            raise Refusal.saying(400, "Chalk's gateway meters one answer at a time: leave out `background` and `n`.")
        if not provider_tools and (feature := next(self._web_features(), None)):
            advice = "The setting `provider_tools` allows it."
            raise Refusal.saying(400, f"{feature[:100]} would run at the provider, outside the sandbox. {advice}")

    def apply(self, settings: Settings) -> None:
        """Set what the run's settings ask for, and what metering needs."""
        if self.path not in _OUTPUT_LIMITS:
            return
        sampling = dict(settings.sampling) if self.route != "judge" else {}
        if most := sampling.pop("max_tokens", None):
            self._set_max_output(most)
        self.body |= sampling
        if self.path == CHAT and self.body.get("stream"):
            self.body["stream_options"] = {"include_usage": True}
        if self.path == CHAT and settings.record_tokens and self.route != "judge":
            self.body |= {"logprobs": True, "return_token_ids": True}

    def limit_output(self, tokens: int) -> bool:
        """Ask for no more than so many tokens, and say whether that leaves room for an answer."""
        thinking = self.body.get("thinking")
        if isinstance(thinking, dict) and type(budget := thinking.get("budget_tokens")) is int and budget >= tokens:
            if tokens <= _LEAST_THINKING:
                return False
            self.body["thinking"] = thinking | {"budget_tokens": max(_LEAST_THINKING, tokens // 2)}
        self._set_max_output(tokens)
        return True

    def _set_max_output(self, tokens: int) -> None:
        self.body |= dict.fromkeys(self._output_limits() or _OUTPUT_LIMITS.get(self.path, [])[:1], tokens)

    def _output_limits(self) -> list[str]:
        return [name for name in _OUTPUT_LIMITS.get(self.path, []) if self.body.get(name) is not None]

    def _web_features(self) -> Iterator[str]:
        yield from (f"`{name}`" for name in _WEB_FIELDS if self.body.get(name) not in (None, []))
        if _WEB_MODELS.search(self.model.lower()):
            yield f"The model {self.model}"
        pending: list[Any] = [self.body]
        while pending:
            if type(value := pending.pop()) is list:
                pending += value
            elif type(value) is dict:
                if value is not self.body and value.get("type") == "tool_use":
                    value = value | {"input": None}  # which is only data
                for tool in tools if type(tools := value.get("tools")) is list else ():
                    kind = tool.get("type") if type(tool) is dict else None
                    if kind and not _CLIENT_TOOLS.fullmatch(str(kind)):
                        yield f"The tool {kind}"
                for name, item in value.items():
                    if type(item) is str:
                        if name.endswith("url") and not item.startswith("data:"):
                            yield "Fetching a URL"
                    elif name not in ("input_schema", "parameters", "schema", "metadata"):
                        pending.append(item)
