"""A structured answer, which the model gives by calling one more tool."""

from collections.abc import Mapping

from chalk.sdk import ToolOutput
from chalk_agent_builtin.conversation import Json

_DEFINITIONS = ("$defs", "definitions")


class AnswerTool:
    name = "submit_answer"

    def __init__(self, schema: Mapping[str, object]) -> None:
        self._schema = dict(schema)
        self._wrapped = schema.get("type") != "object"  # a tool's arguments are always an object
        self.given = False
        self.value: object = None

    def describe(self) -> Json:
        return {
            "name": self.name,
            "description": "Give your final answer. Call this once, when you are done.",
            "inputSchema": self._parameters(),
        }

    def _parameters(self) -> Json:
        if not self._wrapped:
            return self._schema
        answer = dict(self._schema)
        # A reference such as `#/$defs/Item` starts from the top, so what it names has to stay there.
        definitions = {name: answer.pop(name) for name in _DEFINITIONS if name in answer}
        return {"type": "object", "properties": {"answer": answer}, "required": ["answer"], **definitions}

    def take(self, arguments: Json) -> ToolOutput:
        import jsonschema  # type: ignore[import-untyped]

        value = arguments.get("answer") if self._wrapped else arguments
        try:
            jsonschema.validate(value, self._schema)
        except jsonschema.ValidationError as error:
            return ToolOutput.of_text(f"The answer does not fit, at {error.json_path}: {error.message}", is_error=True)
        self.given = True
        self.value = value
        return ToolOutput.of_text("Received.")
