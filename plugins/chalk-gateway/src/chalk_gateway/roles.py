"""The models that a task asks by role, such as a simulated user. Each role has a budget of its own."""

from collections import defaultdict

from chalk import ReplyRefused
from chalk.sdk import ROLE_PREFIX, Fault, Settings, Stop, UsageError, unknown
from chalk_gateway.models.calls import Models
from chalk_gateway.models.failures import ModelCallError
from chalk_gateway.models.own_model import OwnModel
from chalk_gateway.models.providers import split_model
from chalk_gateway.models.requests import MESSAGES, RESPONSES, Allowance, ModelRequest
from chalk_gateway.models.settings import check_request_fields

_MAX_TOKENS = 4096
_NOTHING = "(no text)"  # Anthropic's API refuses an empty message, which a silent student would cause.
_OPENING = "Begin."  # It also needs a message beside the system prompt.

Messages = list[dict[str, str]]


class RoleModels:
    def __init__(self, settings: Settings, models: Models) -> None:
        self._settings = settings
        self._models = models
        self._allowances: dict[str, Allowance] = defaultdict(lambda: Allowance(settings.role_budget_usd))

    async def reply(self, role: str, messages: Messages, options: dict[str, object]) -> str:
        """Raises `ReplyRefused` where the messages, and so the student, can be the cause."""
        check_request_fields(options, "`reply`")
        model = self._model_for(role)
        try:
            return await self._ask(role, model, messages, options)
        except Stop:
            raise ReplyRefused(f"The role {role!r} has used up `role_budget_usd`.") from None
        except ModelCallError as error:
            refusal = f"The model of the role {role!r} refused the request: {error}"
        if not await self._answers_anything(role, model, options):
            raise Fault(refusal)
        raise ReplyRefused(refusal)

    def _model_for(self, role: str) -> OwnModel:
        settings = self._settings
        if role not in settings.roles:
            raise UsageError(f"{unknown('role', role, settings.roles)} Name its model: --role {role}=PROVIDER/NAME")
        if split_model(settings.roles[role])[0] is None:
            raise UsageError(f"The model of the role {role!r} must be PROVIDER/NAME, not {settings.roles[role]!r}.")
        return OwnModel.checked(settings, settings.roles[role], settings.role_budget_usd)

    async def _answers_anything(self, role: str, model: OwnModel, options: dict[str, object]) -> bool:
        """If not, the model's name or the options are wrong, whatever the student has said."""
        try:
            await self._ask(role, model, [{"role": "user", "content": "Say yes."}], options)
        except ModelCallError:
            return False
        except Stop:
            pass
        return True

    async def _ask(self, role: str, model: OwnModel, messages: Messages, options: dict[str, object]) -> str:
        def make_request() -> ModelRequest:
            request = model.request("", ROLE_PREFIX + role, self._allowances[role], _MAX_TOKENS)
            request.body |= _conversation(model.path, messages)
            request.set_fields(options)
            return request

        answer = await model.ask(self._models, make_request)
        if answer.ending == "refused":
            raise ReplyRefused(f"The model of the role {role!r} declined to answer.")
        if answer.ending != "whole" and not answer.text:
            raise ReplyRefused(f"The model of the role {role!r} ran out of tokens before it answered.")
        return answer.text


def _conversation(path: str, messages: Messages) -> dict[str, object]:
    messages = [each if each["content"].strip() else each | {"content": _NOTHING} for each in messages]
    if path == RESPONSES:
        return {"input": messages}
    system = [each["content"] for each in messages if each["role"] == "system"]
    if path != MESSAGES or not system:
        return {"messages": messages}
    others = [each for each in messages if each["role"] != "system"]
    return {"system": "\n\n".join(system), "messages": others or [{"role": "user", "content": _OPENING}]}
