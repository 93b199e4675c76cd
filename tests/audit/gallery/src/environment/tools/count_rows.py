import subprocess

from fastmcp.tools import ToolResult


def count_rows(vessel: str) -> ToolResult:
    """Count the rows about a vessel."""
    ran = subprocess.run(f"grep -c '{vessel}' manifest.csv", shell=True, capture_output=True, text=True)
    return ToolResult(content=ran.stdout)
