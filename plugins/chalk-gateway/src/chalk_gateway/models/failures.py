"""The ways in which a model call fails, and whose doing each can be."""

import json
import re
from collections.abc import Mapping

from chalk.sdk import Fault
from chalk_gateway.models.upstreams import Upstream

OVERLOADED = 529
_MAX_WAIT_S = 60
# Providers report an empty account with the status of a bad request or of a rate limit.
_BILLING = re.compile(r"credit balance|usage limits|insufficient_quota|exceeded your current quota", re.IGNORECASE)
_LIMIT_HEADER = "anthropic-ratelimit-unified-"


class UsageLimit(Fault):
    """A subscription is used up until `resets_at`, a Unix time, if the provider said when."""

    def __init__(self, message: str, resets_at: float | None = None) -> None:
        super().__init__(message)
        self.resets_at = resets_at


class Refusal(Exception):
    """A call got no answer. The gateway lets this out only when the API itself works."""

    def __init__(
        self, status: int | None, text: str, headers: Mapping[str, str] = {}, *, stalled: bool = False
    ) -> None:
        super().__init__(_message_in(text))
        self.status = status
        """None when the connection broke or stayed silent."""
        self.text, self.headers, self.stalled = text, headers, stalled

    @classmethod
    def saying(cls, status: int, message: str) -> "Refusal":
        """One of the gateway's own, in the form that the clients of both dialects show."""
        error = {"type": "invalid_request_error", "message": message}
        return cls(status, json.dumps({"type": "error", "error": error}), {"content-type": "application/json"})

    @property
    def about_the_request(self) -> bool:
        """Whether the API has read the request and blames it, so that there is nothing to look into."""
        if self.status == 429:
            return str(self).startswith("Request too large")
        return self.status in (400, 413, 422) and not _BILLING.search(self.text)

    @property
    def used_up(self) -> bool:
        return self.status == 429 and self.headers.get(_LIMIT_HEADER + "status") == "rejected"

    def wait_s(self, tries: int) -> float | None:
        """How long to wait after so many tries, or None when trying again will not help."""
        passing = self.status is None or self.status in (408, 409, 429) or self.status >= 500
        if not passing or self.about_the_request or self.used_up or _BILLING.search(self.text):
            return None
        if self.stalled:
            return 0 if tries == 1 else None
        asked = _number(self.headers.get("retry-after"))
        return min(2.0 ** min(tries - 1, 6) if asked is None else asked, _MAX_WAIT_S)

    def as_fault(self, upstream: Upstream) -> Fault:
        if self.used_up:
            message = f"The subscription has reached its usage limit: {self} Run this again once it resets."
            return UsageLimit(message, _number(self.headers.get(_LIMIT_HEADER + "reset")))
        if self.status in (401, 403):
            advice = f"Check {upstream.variable}."
        elif self.status == 404 or 300 <= (self.status or 0) < 400:
            advice = f"Check the model's name and {upstream.dialect.upper()}_BASE_URL."
        elif self.status == 402 or _BILLING.search(self.text):
            advice = "Check the account's balance and limits."
        elif self.status == 429:
            advice = "Run fewer at once with -j, or try again later."
        else:
            advice = "Check that the server is up, then try again."
        what = f"answered {self.status}" if self.status else "failed"
        return Fault(f"The model API at {upstream.host} {what}: {str(self).rstrip('.')}. {advice}")


def _message_in(text: str) -> str:
    try:
        error = json.loads(text)
        error = error.get("error") or error
        text = str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, KeyError, AttributeError, RecursionError):
        pass
    return " ".join(text[:500].split())


def _number(text: str | None) -> float | None:
    return float(text) if text and re.fullmatch(r"[0-9]+(\.[0-9]+)?", text) else None
