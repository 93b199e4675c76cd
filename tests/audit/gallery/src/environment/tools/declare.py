from fastmcp.tools import ToolResult

from chalk import ProtectedStore


def declare(cargo: str) -> ToolResult:
    """Declare your answer."""
    ProtectedStore().write("cargo", cargo)
    return ToolResult(content="Declared.")
