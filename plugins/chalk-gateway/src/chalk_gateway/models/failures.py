"""The ways in which a model call fails, and what each server's words say about the cause."""

import json
import re
from collections.abc import Mapping

from chalk.sdk import Fault, Transient
from chalk_gateway.models.upstreams import Upstream

OVERLOADED = 529
_MAX_WAIT_S = 60
_LIMIT_HEADER = "anthropic-ratelimit-unified-"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# Providers report each of these three with the status of a bad request or of a rate limit.
_BILLING = _any_of("credit balance", "usage limits", "insufficient_quota", "exceeded your current quota")
_BAD_KEY = _any_of("api.key not valid", "api.key.(invalid|expired)", "(incorrect|invalid|valid) api.key")
_NO_SUCH_MODEL = _any_of(
    "invalid.model", "model not (exist|found)", "not a valid model id", "model identifier is invalid"
)
# Gemini words its limit for a minute as OpenAI words an empty account.
_SHORT_QUOTA = _any_of("retryDelay", r"retry in \d", "PerMinute")
_LONG_QUOTA = _any_of("PerDay", r"limit: 0\b")
_ASKED_WAIT = _any_of(r'(?:retryDelay\\?": ?\\?"|(?:retry|try again) (?:in|after) )(\d{1,9}(?:\.\d+)?) ?(ms|s)')
_TOKEN_LIMIT_HEADERS = ("anthropic-ratelimit-input-tokens-limit", "x-ratelimit-limit-tokens")
_TOKEN_LIMIT = _any_of(r"limit of ([\d,]+) (?:input )?tokens", r"tokens per min.{0,20}limit:? ([\d,]*\d)")
_NO_CAPACITY = _any_of(
    "rate.limit",
    "per.min",
    "too many (requests|tokens)",
    "current quota",
    "resource.{0,10}exhausted",
    "out of memory",
    "queue (is )?full",
    "overloaded",
    "capacity",
    "(server|service) (is )?(busy|unavailable)",
    "loading model",
    "context size has been exceeded",  # llama.cpp's 500, when the calls under way fill the cache that they share
)
_CONTEXT_FULL = _any_of(
    "(prompt|input) (is )?too long",  # Anthropic, Bedrock and Ollama
    "context[ _](length|window|size|limit)",  # OpenAI, DeepSeek, Mistral, OpenRouter and llama.cpp
    "maximum (model|prompt|allowed|allowed input) length",  # vLLM, xAI and SGLang
    "longer than the (maximum|KV cache)",  # SGLang
    "input token count",  # Gemini
    "reduce the length of the messages",
    "exceeded model token limit",
    "range of input length",
)
_START_WAS_DROPPED = "no user query found"  # Ollama's 500, once it has cut a conversation down to fit
_NEEDS_RESPONSES = _any_of(
    "v1/responses", "responses api", "not a chat model", "not supported in the v1/chat", "chatCompletion operation"
)
_UNKNOWN_FIELD = _any_of(
    "unsupported", "not supported", "extra.(forbidden|inputs)", "unknown", "unrecogni[sz]ed", "not (allowed|permitted)"
)
_POLICY = _any_of("_policy", "content_filter", "invalid_prompt")
# The status that an error in the middle of a stream would have had at the start, by its `type` or `code`.
_STATUSES = (
    (OVERLOADED, _any_of("overloaded")),
    (429, _any_of("rate_limit", "throttling", "too_many_requests", "insufficient_quota")),
    (503, _any_of("unavailable")),
    (400, _POLICY),
    (400, _any_of("invalid_", "image_", "context_length", "context_size", "validation", "BadRequest")),
)


class UsageLimit(Fault):
    """A subscription is used up until `resets_at`, a Unix time, if the provider said when."""

    def __init__(self, message: str, resets_at: float | None = None) -> None:
        super().__init__(message)
        self.resets_at = resets_at


class ModelCallError(Exception):
    """A call got no answer. The gateway lets this out only when the API itself works."""

    def __init__(
        self,
        status: int | None,
        text: str,
        headers: Mapping[str, str] = {},
        *,
        stalled: bool = False,
        outside: bool = False,
    ) -> None:
        super().__init__(_message_in(text))
        self.status = status
        """None when the connection broke or stayed silent, or the answer could not be used."""
        self.text = text
        self.headers = headers
        self.stalled = stalled
        self.outside = outside
        """Whether it is of a kind that nothing in a request brings about."""
        self.policy_block = False
        """Whether the provider began an answer, and then stopped it for what it held."""
        self.within_stream = False
        """Whether it came after the status 200, as a part of the answer."""

    @classmethod
    def saying(cls, status: int, message: str) -> "ModelCallError":
        """One of the gateway's own, in the form that the clients of both dialects show."""
        error = {"type": "invalid_request_error", "message": message}
        return cls(status, json.dumps({"type": "error", "error": error}), {"content-type": "application/json"})

    @classmethod
    def within_answer(cls, reported: object) -> "ModelCallError":
        """An error that came after the status 200."""
        fields = reported if isinstance(reported, dict) else {}
        code = fields.get("code")
        kind = f"{fields.get('type')} {code}"
        status = next((status for status, pattern in _STATUSES if pattern.search(kind)), 500)
        if type(code) is int and 400 <= code < 600:
            status = code
        error = cls(status, json.dumps({"error": reported}), {"content-type": "application/json"})
        error.within_stream = True
        error.policy_block = bool(_POLICY.search(kind))
        return error

    @property
    def about_the_request(self) -> bool:
        """Whether the API has read the request and blames it, so that there is nothing to look into."""
        if self.status == 429:
            return str(self).startswith("Request too large")
        if self.context_full or self.needs_responses_api:
            return True
        about_the_account = self._out_of_credit or self._bad_key or self.no_such_model
        return self.status in (400, 413, 422) and not about_the_account

    @property
    def context_full(self) -> bool:
        """Whether the conversation is longer than the model can read."""
        if self.status == 500:
            return _START_WAS_DROPPED in self.text
        return self.status in (400, 413, 422) and bool(_CONTEXT_FULL.search(self.text))

    @property
    def needs_responses_api(self) -> bool:
        """Whether this chat completion's model is served only by the Responses API."""
        return self.status in (400, 404) and bool(_NEEDS_RESPONSES.search(str(self))) and "model" in self.text

    @property
    def no_such_model(self) -> bool:
        return self.status == 404 or (self.status == 400 and bool(_NO_SUCH_MODEL.search(self.text)))

    @property
    def used_up(self) -> bool:
        return self.status == 429 and self.headers.get(_LIMIT_HEADER + "status") == "rejected"

    @property
    def throttled(self) -> bool:
        """Whether the provider asks for fewer calls."""
        return self.status in (429, 503, OVERLOADED) and self.transient

    @property
    def transient(self) -> bool:
        """Whether the same request may work later."""
        may_recover = self.status is None or self.status in (408, 409, 424, 429) or self.status >= 500
        return may_recover and not (self.about_the_request or self.used_up or self._out_of_credit)

    @property
    def lack_of_capacity(self) -> str | None:
        """The words in which the server says that it is short of capacity, if it does."""
        found = _NO_CAPACITY.search(str(self))
        if found and self.transient:
            return found[0]
        return None

    @property
    def tokens_a_minute(self) -> float | None:
        """The limit that a 429 says was met."""
        if self.status != 429:
            return None
        for name in _TOKEN_LIMIT_HEADERS:
            if name in self.headers:
                return _number(self.headers[name])
        found = _TOKEN_LIMIT.search(str(self))
        if not found:
            return None
        return _number((found[1] or found[2]).replace(",", ""))

    @property
    def names_token_fields(self) -> bool:
        return "logprobs" in self.text.lower() or "token_ids" in self.text

    def rejects_field(self, name: str) -> bool:
        """Whether the server says that it does not know a field of this name."""
        names_it = re.search(rf"\b{re.escape(name)}\b", self.text)
        return self.status in (400, 422) and bool(names_it and _UNKNOWN_FIELD.search(self.text))

    def wait_s(self, tries: int) -> float | None:
        """How long to wait after so many tries, or None when trying again will not help."""
        if not self.transient:
            return None
        if self.stalled:
            return 0 if tries == 1 else None
        backoff = 2.0 ** min(tries - 1, 6)
        asked = self._asked_wait_s()
        if asked is None:
            return min(backoff, _MAX_WAIT_S)
        # A server that asks for the same short wait each time would soon use up the tries.
        return min(max(asked, min(asked, 1) * backoff), _MAX_WAIT_S)

    def as_fault(self, upstream: Upstream) -> Fault:
        if self.used_up:
            message = f"The subscription has reached its usage limit: {self} Run this again once it resets."
            return UsageLimit(message, _number(self.headers.get(_LIMIT_HEADER + "reset")))
        if self.status in (401, 403) or self._bad_key:
            advice = f"Check {upstream.variable}."
        elif self.no_such_model or 300 <= (self.status or 0) < 400:
            advice = f"Check the model's name and {upstream.url_variable}."
        elif self.status == 402 or self._out_of_credit:
            advice = "Check the account's balance and limits."
        elif self.status == 429:
            advice = "Run fewer at once with -j, raise `model_retries`, or try again later."
        else:
            advice = "Check that the server is up, then try again."
        what = f"answered {self.status}" if self.status else "failed"
        kind = Transient if self.transient else Fault  # a bad key would only fail again
        return kind(f"The model API at {upstream.host} {what}: {str(self).rstrip('.')}. {advice}")

    @property
    def _bad_key(self) -> bool:
        return bool(_BAD_KEY.search(self.text))

    @property
    def _out_of_credit(self) -> bool:
        if _SHORT_QUOTA.search(self.text) and not _LONG_QUOTA.search(self.text):
            return False
        return bool(_BILLING.search(self.text))

    def _asked_wait_s(self) -> float | None:
        milliseconds = _number(self.headers.get("retry-after-ms"))
        if milliseconds is not None:
            return milliseconds / 1000
        seconds = _number(self.headers.get("retry-after"))
        if seconds is not None:
            return seconds
        waits = [float(n) / (1000 if unit == "ms" else 1) for n, unit in _ASKED_WAIT.findall(self.text)]
        return max(waits, default=None)


def _message_in(text: str) -> str:
    try:
        error = json.loads(text)
        if isinstance(error, list):  # Gemini
            error = error[0]
        error = error.get("error") or error
        text = str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, LookupError, AttributeError, RecursionError):
        pass
    return " ".join(text[:500].split()).encode(errors="replace").decode()


def _number(text: str | None) -> float | None:
    if text and re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        return float(text)
    return None
