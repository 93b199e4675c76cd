"""A request to a model: what may be in it, and what Chalk changes in it."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from chalk.sdk import ROLE_PREFIX, Settings
from chalk_gateway.models.apis import Json
from chalk_gateway.models.contents import RequestContents
from chalk_gateway.models.failures import ModelCallError
from chalk_gateway.models.settings import OUTPUT_LIMIT_NAMES
from chalk_gateway.models.upstreams import Upstream, asks_for_tokens
from chalk_gateway.models.web import web_feature

MESSAGES = "/v1/messages"
COUNT_TOKENS = f"{MESSAGES}/count_tokens"
CHAT = "/v1/chat/completions"
RESPONSES = "/v1/responses"
COMPACT = f"{RESPONSES}/compact"
PATHS = (MESSAGES, COUNT_TOKENS, CHAT, RESPONSES, COMPACT)
PROBE_HEADER = "x-chalk-probe"

# The first name is the one to add. `quirks` picks the one that a chat completion is sent with.
_OUTPUT_LIMITS = {
    MESSAGES: ["max_tokens"],
    CHAT: ["max_completion_tokens", "max_tokens"],
    RESPONSES: ["max_output_tokens"],
}
_LEAST_THINKING = 1024
# Bedrock and Vertex take the name as a part of the path, where dots alone would lead elsewhere.
_MODEL_NAME = re.compile(r"(?!\.+$)[^\x00-\x1f\ud800-\udfff]{1,256}")
# Nothing else passes, so that a client cannot choose another account, workspace or route.
_HEADERS = re.compile(
    r"accept|user-agent|anthropic-(version|beta)|openai-beta|originator|session[-_]id|x-app|x-(stainless|claude-code|codex)-.*"
    r"|x-openai-internal-codex-responses-lite"  # names the form of the request
)
_HIDDEN_COSTS = ("previous_response_id", "conversation", "thread", "fallbacks", "models", "compaction")
_NO_DEARER = {
    "speed": (None, "standard"),
    "service_tier": (None, "auto", "default", "flex", "standard_only"),
    "inference_geo": (None, "global"),
    "modalities": (None, ["text"]),
}


def messages_field(path: str) -> str:
    """The field in which the API at `path` takes the conversation."""
    return "input" if path == RESPONSES else "messages"


@dataclass
class Allowance:
    """What a judge or a role has left. Each of its calls is paid from here, and not from the student's budget."""

    dollars: float


@dataclass(eq=False)
class ModelRequest:
    path: str
    body: Json
    headers: Mapping[str, str]
    route: str
    """Who wrote it: `sandbox`, `host` (an agent on the host), `judge`, `role:NAME` or `probe`."""
    query: str = ""
    allowance: Allowance | None = None
    own_model: str | None = None
    """`PROVIDER/NAME`, as a judge's or a role's provider need not be the student's."""
    is_awaited: Callable[[], bool] = lambda: True
    """Whether its writer is still there to get the answer."""
    wants_tokens: bool = False
    """Whether the server is asked for token ids and logprobs."""
    needs_tokens: bool = False
    """Whether an answer without them is an error."""

    def __post_init__(self) -> None:
        self.headers = {
            name.lower(): value
            for name, value in self.headers.items()
            if _HEADERS.fullmatch(name.lower()) and value.isascii() and value.isprintable()
        }
        if self.dialect == "anthropic":
            self.headers.setdefault("anthropic-version", "2023-06-01")
        if self.route == "probe":
            self.headers[PROBE_HEADER] = "1"

    @classmethod
    def plain(
        cls, path: str, model: str, text: str, route: str, *, max_tokens: int, headers: Mapping[str, str] = {}
    ) -> "ModelRequest":
        """One question, with no tools."""
        body = {
            "model": model,
            messages_field(path): [{"role": "user", "content": text}],
            _OUTPUT_LIMITS[path][0]: max_tokens,
        }
        if path == RESPONSES:
            body["store"] = False
        return cls(path, body, headers, route)

    @property
    def is_tasks_own(self) -> bool:
        """Whether it is a judge's or a role's, and so no call of the student's."""
        return self.route == "judge" or self.route.startswith(ROLE_PREFIX)

    @property
    def dialect(self) -> str:
        return "anthropic" if self.path.startswith(MESSAGES) else "openai"

    @property
    def model(self) -> str:
        return str(self.body["model"])

    @property
    def max_output(self) -> int | None:
        return max((self.body[name] for name in self._output_limits()), default=None)

    @functools.cached_property
    def contents(self) -> RequestContents:
        return RequestContents(self.body)

    @property
    def hides_its_cost(self) -> bool:
        """Whether the provider may add to the prompt, or make further passes."""
        body = self.body
        compacts = "compact" in str(body.get("context_management"))
        reasoning = body.get("reasoning")
        pro = isinstance(reasoning, dict) and reasoning.get("mode") == "pro"
        named = any(map(body.get, _HIDDEN_COSTS))
        return named or compacts or pro or self.contents.open_ended or bool(self._web_feature())

    @property
    def extras(self) -> dict[str, str]:
        """What it asks for that costs more than usual, by the field that asks."""
        asked = {name: str(self.body[name]) for name, usual in _NO_DEARER.items() if self.body.get(name) not in usual}
        return asked | self.contents.extras

    def check(self, *, provider_tools: bool) -> None:
        """Refuse what could not be metered, or would reach the web through the provider."""
        body = self.body
        if not isinstance(body.get("model"), str) or not _MODEL_NAME.fullmatch(body["model"]):
            raise ModelCallError.saying(400, "The request needs a model's name.")
        least = 0 if self.path == MESSAGES else 1  # there, 0 only fills the cache
        if any(type(body[name]) is not int or not least <= body[name] < 1 << 31 for name in self._output_limits()):
            raise ModelCallError.saying(400, "The limit on output tokens must be a positive whole number.")
        if body.get("background") or body.get("n") not in (None, 1) or body.get("best_of") not in (None, 1):
            raise ModelCallError.saying(
                400, "Chalk's gateway meters one answer at a time: leave out `background` and `n`."
            )
        if provider_tools:
            return
        feature = self._web_feature()
        if feature:
            advice = "The setting `provider_tools` allows it."
            raise ModelCallError.saying(
                400, f"{feature[:100]} would run at the provider, outside the sandbox. {advice}"
            )

    def apply(self, settings: Settings, upstream: Upstream) -> None:
        """Set what the run's settings ask for, and what metering needs."""
        if self.path not in _OUTPUT_LIMITS:
            return
        if not self.is_tasks_own:
            self.set_fields(settings.sampling)
            self.wants_tokens = asks_for_tokens(settings, upstream)
            self.needs_tokens = settings.record_tokens is True
        if self.path == CHAT and self.body.get("stream"):
            self.body["stream_options"] = {"include_usage": True}

    def set_fields(self, fields: Mapping[str, Any]) -> None:
        """The limit on output and the reasoning effort get the names that this request's API has for them."""
        fields = dict(fields)
        for name in OUTPUT_LIMIT_NAMES:
            most = fields.pop(name, None)
            if most:
                self._set_max_output(most)
        if self.path == RESPONSES:
            effort = fields.pop("reasoning_effort", None)
            if effort:
                own = fields.get("reasoning", self.body.get("reasoning"))
                fields["reasoning"] = (own if isinstance(own, dict) else {}) | {"effort": effort}
        self.body |= fields

    def as_probe(self, changes: Mapping[str, object]) -> "ModelRequest":
        """A request of the gateway's own that is like this one, and asks for a single token."""
        probe = ModelRequest(self.path, {**self.body, **changes}, self.headers, "probe", self.query)
        probe._set_max_output(1)
        return probe

    def limit_output(self, tokens: int) -> bool:
        """Ask for no more than so many tokens, and say whether that is enough for an answer."""
        thinking = self.body.get("thinking")
        thinks_for_too_long = (
            isinstance(thinking, dict)
            and type(thinking.get("budget_tokens")) is int
            and thinking["budget_tokens"] >= tokens
        )
        if thinks_for_too_long:
            if tokens <= _LEAST_THINKING:
                return False
            self.body["thinking"] = self.body["thinking"] | {"budget_tokens": max(_LEAST_THINKING, tokens // 2)}
        self._set_max_output(tokens)
        return True

    def _set_max_output(self, tokens: int) -> None:
        self.body |= dict.fromkeys(self._output_limits() or _OUTPUT_LIMITS.get(self.path, [])[:1], tokens)

    def _output_limits(self) -> list[str]:
        return [name for name in _OUTPUT_LIMITS.get(self.path, []) if self.body.get(name) is not None]

    def _web_feature(self) -> str | None:
        return web_feature(self.body) or self.contents.outside
