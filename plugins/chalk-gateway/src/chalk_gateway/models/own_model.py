"""A model that the task itself calls, for a judge or for a role."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from chalk.sdk import Settings
from chalk_gateway.models.apis import Json, needs_responses_api
from chalk_gateway.models.calls import Models
from chalk_gateway.models.endings import AnswerEnding
from chalk_gateway.models.failures import ModelCallError
from chalk_gateway.models.prices import require_price
from chalk_gateway.models.providers import split_model
from chalk_gateway.models.requests import CHAT, MESSAGES, RESPONSES, Allowance, ModelRequest
from chalk_gateway.models.upstreams import require_credentials


@dataclass(frozen=True)
class TextAnswer:
    text: str
    """It is without the model's reasoning."""
    ending: AnswerEnding | None
    written: int
    max_tokens: int
    """How many the model was allowed to write. The budget may have made that fewer than were asked for."""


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

    def request(self, text: str, route: str, allowance: Allowance, max_tokens: int) -> ModelRequest:
        """One question to this model, which `allowance` pays for."""
        request = ModelRequest.plain(self.path, split_model(self.model)[1], text, route, max_tokens=max_tokens)
        request.own_model = self.model
        request.allowance = allowance
        return request

    async def ask(self, models: Models, make_request: Callable[[], ModelRequest]) -> TextAnswer:
        """If the server says that the model needs the Responses API, `make_request` is called again for that."""
        request = make_request()
        try:
            answer = await models.call(request)
        except ModelCallError as error:
            if not (error.needs_responses_api and request.path == CHAT):
                raise
            self.path = RESPONSES
            return await self.ask(models, make_request)
        text, declined = _words_in(json.loads(answer.body))
        ending = "refused" if declined else answer.ending
        return TextAnswer(text, ending, answer.written, request.max_output or 0)


def _words_in(body: Json) -> tuple[str, bool]:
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
