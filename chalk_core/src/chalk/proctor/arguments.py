"""Checking a plain tool's arguments against the schema that pydantic has made on the host."""

import functools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic_core import SchemaValidator

_SCALARS = {"str": str, "int": int, "float": float, "bool": bool}


class Arguments:
    """Most calls need nothing converted or refused. Only the others pay for importing pydantic-core."""

    def __init__(self, tool: str, schema: dict[str, Any]) -> None:
        self._tool = tool
        self._schema = schema
        self._parameters = {each["name"]: each["schema"] for each in schema["arguments_schema"]}

    def checked(self, given: dict[str, object]) -> dict[str, Any]:
        if self._are_fine_as_they_are(given):
            return given
        _, arguments = self._validator.validate_python(given)
        return dict(arguments)

    def _are_fine_as_they_are(self, given: dict[str, object]) -> bool:
        for name, schema in self._parameters.items():
            if name in given and not _is_exactly(schema, given[name]):
                return False
            if name not in given and not _has_unchangeable_default(schema):
                return False
        return given.keys() <= self._parameters.keys()

    @functools.cached_property
    def _validator(self) -> "SchemaValidator":
        from pydantic_core import SchemaValidator

        return SchemaValidator(self._schema, {"title": f"call[{self._tool}]"})


def _is_exactly(schema: dict[str, Any], value: object) -> bool:
    """Whether the schema asks for a scalar's type and nothing more, and `value` has that very type."""
    if schema["type"] == "nullable" and value is None:
        return True
    if schema["type"] in ("default", "nullable"):
        return _is_exactly(schema["schema"], value)
    return schema.keys() <= {"type", "metadata"} and type(value) is _SCALARS.get(schema["type"])


def _has_unchangeable_default(schema: dict[str, Any]) -> bool:
    """pydantic gives each call a copy of any other."""
    return "default" in schema and not isinstance(schema["default"], list | dict)
