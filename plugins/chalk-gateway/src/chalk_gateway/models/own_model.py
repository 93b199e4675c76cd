"""A model that the task itself calls, for a judge or for a role."""

from dataclasses import dataclass
from typing import Any, Self

from chalk.sdk import Settings
from chalk_gateway.models.apis import needs_responses_api
from chalk_gateway.models.prices import require_price
from chalk_gateway.models.providers import split_model
from chalk_gateway.models.requests import CHAT, MESSAGES, RESPONSES
from chalk_gateway.models.upstreams import require_credentials


@dataclass
class OwnModel:
    model: str
    """`PROVIDER/NAME`."""
    path: str
    """Of the API that it is asked in, which changes if the server names another."""

    @classmethod
    def checked(cls, settings: Settings, model: str, budget_usd: float) -> Self:
        """Raises unless it is certain that the model can be called."""
        dialect, name = split_model(model)
        assert dialect, "the caller has checked that it names a provider"
        require_price(settings, require_credentials(settings, dialect, model), name, budget_usd)
        if dialect == "anthropic":
            return cls(model, MESSAGES)
        if needs_responses_api(name, tools=False):
            return cls(model, RESPONSES)
        return cls(model, CHAT)


def words_in(body: dict[str, Any]) -> tuple[str, bool]:
    """The text of an answer in any of the three APIs, without its reasoning, and whether it is a refusal."""
    if "choices" in body:
        message = body["choices"][0].get("message") or {}
        if message.get("refusal"):
            return "", True
        content = message.get("content")
    elif "output" in body:
        content = [part for item in body["output"] if item.get("type") == "message" for part in item["content"]]
    else:
        content = body.get("content")
    if not isinstance(content, list):
        return str(content or ""), False
    return "".join(part.get("text", "") for part in content), any(part.get("type") == "refusal" for part in content)
