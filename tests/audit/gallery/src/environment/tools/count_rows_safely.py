import subprocess

from fastmcp.tools import ToolResult

from chalk.subprocess import make_demote_fn, student_env


def count_rows_safely(vessel: str) -> ToolResult:
    """Count the rows about a vessel."""
    command = f"grep -c '{vessel}' manifest.csv"
    ran = subprocess.run(command, shell=True, capture_output=True, env=student_env(), preexec_fn=make_demote_fn())
    return ToolResult(content=ran.stdout.decode())
