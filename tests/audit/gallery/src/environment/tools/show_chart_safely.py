from fastmcp.tools import ToolResult

from chalk.subprocess import open_as_student


def show_chart_safely(chart: str, lines: int) -> ToolResult:
    """Show the start of a chart in the working directory."""
    with open(open_as_student(f"{chart}.csv")) as file:
        return ToolResult(content="".join(file.readlines()[:lines]))
