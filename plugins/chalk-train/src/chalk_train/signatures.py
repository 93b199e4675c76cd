"""Making a function look like a tool to Transformers, which reads a schema from annotations and a docstring."""

import inspect
import json
import re
from collections.abc import Callable
from typing import Any, Literal, Union

from chalk_train.rollout import Json

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "object": dict, "null": type(None)}


def describe_as(method: Callable[..., Any], tool: Json) -> None:
    """Give a method that takes any keywords the name, parameters and description of an MCP tool."""
    schema = tool["inputSchema"]
    parameters = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)]
    lines = [_without_headings(tool.get("description") or tool["name"]), "", "Args:"]
    method.__annotations__ = {}
    for name, about in schema.get("properties", {}).items():
        default = inspect.Parameter.empty if name in schema.get("required", ()) else about.get("default")
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Any))
        method.__annotations__[name] = _annotation(about)
        lines.append(f"    {name}: {_description(name, about)}")
    method.__name__ = tool["name"]
    method.__doc__ = "\n".join(lines)
    vars(method)["__signature__"] = inspect.Signature(parameters)


def _annotation(schema: Json) -> Any:
    if "enum" in schema:
        return Literal[*schema["enum"]]
    if "anyOf" in schema:
        return Union[*map(_annotation, schema["anyOf"])]
    if schema.get("type") == "array":
        return list.__class_getitem__(_annotation(schema.get("items", {})))
    return _TYPES.get(str(schema.get("type")), Any)


def _description(name: str, schema: Json) -> str:
    text = schema.get("description") or name
    as_text = json.dumps(schema)
    if '"properties"' in as_text:  # No annotation that Transformers knows can name an object's fields.
        text += f" Its JSON schema is {as_text}"
    return _without_headings(" ".join(text.split()))


def _without_headings(text: str) -> str:
    """Transformers would cut a description short at any of these."""
    return re.sub(r"(Args|Returns|Raises):", r"\1 -", text)
