from fastmcp.tools import ToolResult


async def multiply(a: int, b: int) -> ToolResult:
    """Multiply two whole numbers."""
    return ToolResult(content=str(a * b))
