from pathlib import Path

from fastmcp.tools import ToolResult


def show_chart(chart: str, lines: int) -> ToolResult:
    """Show the start of a chart in the working directory."""
    return ToolResult(content="".join(Path(f"/workdir/{chart}.csv").read_text().splitlines(True)[:lines]))
