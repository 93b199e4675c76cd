"""Registers the built-in tools."""

from chalk.plugin import ToolProvider, hookimpl

_NAMES = ("bash", "view_lines_in_file", "replace_in_file", "write_file", "view_image_file")


@hookimpl
def chalk_tool_providers() -> list[ToolProvider]:
    tools = {name: f"chalk.tools.{name}:{name}" for name in _NAMES}
    return [ToolProvider("builtin", tools, builtin=True, summary="A shell and four file tools")]
