"""A structured answer, which the model gives by calling one more tool."""

from collections.abc import Mapping
from typing import Any

from chalk.sdk import ToolOutput


class AnswerTool:
    name = "submit_answer"

    def __init__(self, schema: Mapping[str, Any]) -> None:
        self._schema = dict(schema)
        self._wrapped = schema.get("type") != "object"  # a tool's arguments are always an object
        self.given = False
        self.value: Any = None

    def describe(self) -> dict[str, Any]:
        wrapper = {"type": "object", "properties": {"answer": self._schema}, "required": ["answer"]}
        return {
            "name": self.name,
            "description": "Give your final answer. Call this once, when you are done.",
            "inputSchema": wrapper if self._wrapped else self._schema,
        }

    def take(self, arguments: dict[str, Any]) -> ToolOutput:
        import jsonschema  # type: ignore[import-untyped]

        value = arguments.get("answer") if self._wrapped else arguments
        try:
            jsonschema.validate(value, self._schema)
        except jsonschema.ValidationError as error:
            return ToolOutput.of_text(f"The answer does not fit, at {error.json_path}: {error.message}", is_error=True)
        self.given, self.value = True, value
        return ToolOutput.of_text("Received.")
