"""The loop: ask the model, run the tools that it calls, and repeat until it calls none."""

import pkgutil

from chalk.sdk import FINISHED, Agent, Desk, Fault, Prompt, Reply, Settings, ToolOutput, UsageError
from chalk_agent_builtin import images
from chalk_agent_builtin.answer import AnswerTool
from chalk_agent_builtin.conversation import Conversation, Json, ModelMessage, RequestedCall
from chalk_gateway import (
    ModelCallError,
    asks_for_tokens,
    needs_responses_api,
    require_credentials,
    require_price,
    split_model,
)

# Only the one that a run uses is imported, as each client library is slow to load.
_MESSAGES = "chalk_agent_builtin.anthropic_api:Messages"
_CHAT = "chalk_agent_builtin.openai_api:Chat"
_RESPONSES = "chalk_agent_builtin.responses_api:Responses"
_EDITING_TOOLS = ("write_file", "replace_in_file")
_READ_ONLY = "For this request, only look. Change nothing: any change will be discarded."
_MAX_BAD_REPLIES = 5
_MAX_RESULTS = 8 << 20
_TOO_MUCH = f"This call was not run, as the message's results had reached {_MAX_RESULTS >> 20} MiB. Make it again."
_NUDGES = {
    "cut_short": "Your message was cut off at the limit on its length. Go on, in smaller pieces.",
    "malformed": "Your tool call's arguments were not valid JSON, so nothing was run. Try again.",
    "whole": f"Give your answer by calling {AnswerTool.name}.",
}
_GAVE_UP = {"cut_short": "output_limit", "malformed": "malformed_calls", "whole": FINISHED}
_FINAL_ENDINGS = {"refused": "api_refusal", "context_full": "context_limit"}
_NOT_RUN = ToolOutput.of_text("The step ended before this call finished.", is_error=True)


class Builtin(Agent):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        dialect, self._model = split_model(settings.model or "")
        if dialect is None:
            raise UsageError(
                "The builtin agent needs --model anthropic/NAME, or --model openai/NAME for OpenAI and any server "
                "like it (set OPENAI_BASE_URL). The other providers are azure, bedrock, deepseek, gemini, mistral, "
                "openrouter, vertex and xai."
            )
        upstream = require_credentials(settings, dialect)
        if upstream.subscription:
            raise UsageError(
                f"{upstream.variable} is only for Claude Code. Use --agent claude, or set ANTHROPIC_API_KEY."
            )
        require_price(settings, upstream, self._model, settings.budget_usd)
        self._kind: type[Conversation] = pkgutil.resolve_name(_api_for(dialect, self._model))
        # llama.cpp gives no logprobs in a stream that has tools, and SGLang gives no token ids in any stream.
        self._streams = not asks_for_tokens(settings, upstream)
        self._conversation: Conversation | None = None
        self._has_spoken = False

    async def act(self, desk: Desk, prompt: Prompt) -> Reply:
        conversation = self._conversation
        if prompt.fresh or conversation is None:
            conversation = self._start_conversation(desk, prompt.system)
        tools = list(await desk.list_tools())
        if prompt.read_only:
            conversation.tell(f"{prompt.text}\n\n{_READ_ONLY}")
            tools = [tool for tool in tools if tool["name"] not in _EDITING_TOOLS]
        else:
            conversation.tell(prompt.text)
        answer = None
        if prompt.schema:
            answer = AnswerTool(prompt.schema)
            tools.append(answer.describe())
        text = ""
        bad_replies = 0
        while True:
            try:
                conversation, message = await self._ask(desk, conversation, tools)
            except ModelCallError as error:
                if not self._has_spoken and not error.policy_block:
                    raise Fault(f"The model API refused the run's first request: {error}") from None
                return Reply(text, "context_limit" if error.context_full else "api_refusal")
            self._has_spoken = True
            text = message.text or text
            if message.reasoning:
                desk.say(message.text, reasoning=message.reasoning)
            else:
                desk.say(message.text)
            usable = await _run_calls(desk, conversation, message, tools, answer)
            if answer and answer.given:
                return Reply(text, structured=answer.value)
            if message.ending in _FINAL_ENDINGS:
                return Reply(text, _FINAL_ENDINGS[message.ending])
            if message.ending == "paused":  # sent back as it is, the turn goes on
                continue
            if message.ending == "whole" and not message.calls and not answer:
                return Reply(message.text)
            bad_replies = 0 if usable else bad_replies + 1
            if bad_replies == _MAX_BAD_REPLIES:
                if message.calls and message.ending == "whole":  # It was the calls that could not be run.
                    return Reply(text, _GAVE_UP["malformed"])
                return Reply(text, _GAVE_UP[message.ending])
            if not message.calls:
                desk.log.emit("message", role="user", text=_NUDGES[message.ending])
                conversation.tell(_NUDGES[message.ending])

    def _start_conversation(self, desk: Desk, system: str | None) -> Conversation:
        self._conversation = self._kind(desk.services["gateway"], self._model, system, stream=self._streams)
        return self._conversation

    async def _ask(
        self, desk: Desk, conversation: Conversation, tools: list[Json]
    ) -> tuple[Conversation, ModelMessage]:
        """The next message and its conversation. Where a refusal shows how to mend the request, it is sent again."""
        images.remove_excess(conversation.messages)
        while True:
            try:
                return conversation, await conversation.ask(tools)
            except ModelCallError as error:
                responses = pkgutil.resolve_name(_RESPONSES) if error.needs_responses_api else self._kind
                if responses is not self._kind and not self._has_spoken:
                    self._kind = responses
                    opening = conversation.messages
                    conversation = self._start_conversation(desk, conversation.system)
                    conversation.messages += opening
                elif not conversation.adapt(error):
                    removed = images.remove_refused(conversation.messages, conversation.accepted, error)
                    if not removed:
                        raise
                    desk.log.emit("log", text=f"Removed {removed} of the conversation's images: {error}")


def _api_for(dialect: str, model: str) -> str:
    if dialect == "anthropic":
        return _MESSAGES
    if needs_responses_api(model, tools=True):
        return _RESPONSES
    return _CHAT


async def _run_calls(
    desk: Desk, conversation: Conversation, message: ModelMessage, tools: list[Json], answer: AnswerTool | None
) -> bool:
    """Answer each of the message's calls, and say whether any of them was fit to run."""
    outputs: list[ToolOutput] = []
    usable = False
    size = 0
    try:
        for call in message.calls:
            problem = _problem(call, message, [tool["name"] for tool in tools])
            if size >= _MAX_RESULTS:
                problem = _TOO_MUCH
            if problem:
                output = ToolOutput.of_text(problem, is_error=True)
            elif answer and call.name == answer.name:
                output = answer.take(call.arguments)
            else:
                output = await desk.call(call.name, call.arguments, id=call.id)
                outputs.append(output)
                size += _size_of(output)
                usable = True
                continue
            desk.record_result(desk.record_call(call.name, call.arguments, call.id), call.name, output, 0)
            outputs.append(output)
    finally:
        # A limit can end the step here, and no API continues a conversation that has a call without a result.
        if message.calls:
            outputs += [_NOT_RUN] * (len(message.calls) - len(outputs))
            conversation.add_results(list(zip(message.calls, outputs, strict=True)))
    return usable


def _size_of(output: ToolOutput) -> int:
    return sum(len(value) for block in output.content for value in block.values() if type(value) is str)


def _problem(call: RequestedCall, message: ModelMessage, names: list[str]) -> str | None:
    if message.ending == "refused":
        return "The provider stopped this message, so the call was not run."
    if message.ending == "malformed":
        return _NUDGES["malformed"]
    if message.ending in ("cut_short", "context_full") and call is message.calls[-1]:
        return _NUDGES["cut_short"]
    if call.name not in names:
        return f"There is no tool {call.name!r}. The tools are: {', '.join(names)}."
    if not isinstance(call.arguments, dict):
        return _NUDGES["malformed"]
    return None
