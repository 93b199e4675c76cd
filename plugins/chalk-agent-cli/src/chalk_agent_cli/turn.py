"""One launch of a CLI: what the adapter needs to know, and where it reports what the CLI did."""

import time
from typing import Any

from chalk.sdk import FINISHED, Desk, Excerpt, Fault, Prompt, Reply, ToolOutput
from chalk_agent_cli.lines import parse
from chalk_gateway import split_model


class Turn:
    """The student can write to its CLI's output, so all that is reported here may be forged.

    That harms nobody else: nothing here counts as spend, and nothing after the start can make the run an error.
    """

    def __init__(self, desk: Desk, prompt: Prompt, folder: str, mcp_url: str | None, model_env: dict[str, str]) -> None:
        self.desk = desk
        self.prompt = prompt
        self.folder = folder
        """For the CLI's own files, outside the work. It lasts as long as the conversation, and starts empty."""
        self.mcp_url = mcp_url
        """Where the task's other tools are served over streamable HTTP, if it has any."""
        self.model_env = model_env
        """The gateway's variables, which the CLI gets: a base URL and a placeholder key."""
        self.resume = False
        """Whether the CLI has started in this conversation before."""
        self.has_started = False
        self.reply: Reply | None = None
        self.last_words = ""
        self.logged = Excerpt(1000)
        self.open_calls: dict[str, tuple[str, float]] = {}

    @property
    def model(self) -> str | None:
        """The model that the user chose, with no `anthropic/` or `openai/` before it."""
        return split_model(self.desk.settings.model or "")[1] or None

    @property
    def provider_tools(self) -> bool:
        """Whether the gateway lets tools through that run at the provider, such as web search."""
        return bool(self.desk.services["gateway"].provider_tools)

    @property
    def blameless(self) -> bool:
        """Whether the student cannot have done anything in this sandbox yet."""
        return self.desk.turn == 1 and not self.has_started

    def started(self, *, problem: str | None = None) -> None:
        """The CLI is up, and has yet to ask the model anything. `problem` says what it is missing."""
        if problem and self.blameless:
            raise Fault(problem)
        if problem:
            self.log(problem)
        self.has_started = True

    def said(self, text: str) -> None:
        """A message of the model's. The last one is the answer, unless `finished` gives another."""
        text = _text(text)
        self.desk.say(text)
        self.last_words = text or self.last_words

    def thought(self, text: str) -> None:
        text = _text(text)
        if text:
            self.desk.say("", reasoning=text)

    def called(self, id: str, tool: str, arguments: object) -> None:
        """A tool call began. Name one of the task's tools as the task does, with no prefix of the CLI's."""
        self.desk.record_call(_text(tool), arguments, _text(id))
        self.open_calls[id] = tool, time.perf_counter()
        self.reply = None

    def returned(self, id: str, content: str | list[dict[str, Any]], *, is_error: bool = False) -> None:
        """A call ended, with text or MCP content blocks. One that was never `called` is ignored."""
        if id not in self.open_calls:
            return
        tool, started = self.open_calls.pop(id)
        blocks = ToolOutput.of_text(content).content if isinstance(content, str) else content
        self.desk.record_result(id, tool, ToolOutput(blocks, bool(is_error)), time.perf_counter() - started)

    def finished(self, text: str | None = None, *, structured: object = None, stop_reason: str = FINISHED) -> None:
        """The CLI has given its result, and is now expected to exit.

        Where the prompt has a schema, `structured` is by default the answer, if that is a JSON object.
        """
        text = self.last_words if text is None else _text(text)
        if structured is None and self.prompt.schema:
            structured = parse(text.encode())
        self.reply = Reply(text, stop_reason, structured)

    def log(self, text: str) -> None:
        """Something for the transcript that the model did not say, such as the CLI's own error."""
        text = _text(text)
        if text:
            self.desk.log.emit("log", text=text)
            self.logged.add(text.encode() + b"\n")


def _text(value: object) -> str:
    """A string that can be encoded, which JSON does not promise."""
    if not isinstance(value, str):
        raise TypeError("not text")
    return value.encode(errors="replace").decode()
