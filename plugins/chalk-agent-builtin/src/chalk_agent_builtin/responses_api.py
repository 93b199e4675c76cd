"""OpenAI's Responses API. Nothing is stored at the provider, so each call's cost shows in its request."""

from collections.abc import Sequence
from typing import Any

from chalk.sdk import ToolOutput
from chalk_agent_builtin.conversation import (
    Json,
    ModelMessage,
    RequestedCall,
    data_url,
    describe,
    ending_of,
    image_in,
    text_of,
)
from chalk_agent_builtin.openai_api import OpenAIConversation


class Responses(OpenAIConversation):
    async def _ask(self, tools: Sequence[Json]) -> ModelMessage:
        # Unless told otherwise, the API is strict, and makes each optional parameter a required one.
        functions = [{"type": "function", "strict": False, **describe(tool, "parameters")} for tool in tools]
        self.transport.fields = {"input": list(self.messages), "tools": functions}
        stream = await self._client.responses.create(
            model=self.model,
            instructions=self.system,
            store=False,
            include=["reasoning.encrypted_content"],
            stream=True,
        )
        ends = ("response.completed", "response.incomplete")
        events: list[Any] = [event async for event in stream if event.type in ends]
        answer = events[-1].response.to_dict(mode="json", exclude_none=True)
        items: list[Json] = answer["output"]
        while items and items[-1]["type"] == "reasoning":  # the API takes none back without what followed it
            items.pop()
        calls = []
        for item in items:
            if item["type"] == "function_call":
                call = RequestedCall.parse(item["call_id"], item["name"], item["arguments"])
                calls.append(call)
                item["arguments"] = call.as_json()
        self.messages += items
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        refused = any(part["type"] == "refusal" for part in parts)
        ending = ending_of(answer.get("incomplete_details", {}).get("reason") or answer.get("status"))
        return ModelMessage(
            "\n".join(part.get("text") or part.get("refusal", "") for part in parts),
            "\n".join(part["text"] for item in items for part in item.get("summary", ())),
            calls,
            "refused" if refused else ending,
        )

    def add_results(self, results: Sequence[tuple[RequestedCall, ToolOutput]]) -> None:
        for call, output in results:
            image = image_in(output)
            shown: str | list[Json]
            if image:
                shown = [{"type": "input_image", "image_url": data_url(image)}]
            else:
                shown = text_of(output)
            self.messages.append({"type": "function_call_output", "call_id": call.id, "output": shown})
