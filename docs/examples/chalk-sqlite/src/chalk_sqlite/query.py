import subprocess
import sys

from fastmcp.tools import ToolResult

from chalk.subprocess import make_demote_fn, student_env

PROGRAM = """
import sqlite3, sys
with sqlite3.connect(sys.argv[1]) as database:
    for row in database.execute(sys.argv[2]).fetchmany(100):
        print(*row, sep="|")
"""


def query(database: str, sql: str) -> ToolResult:
    """Run one SQL statement on a SQLite file, and return up to 100 rows."""
    # SQL can open any file, so the statement runs in a process that has only the student's rights.
    done = subprocess.run(
        [sys.executable, "-I", "-c", PROGRAM, database, sql],
        env=student_env(),
        preexec_fn=make_demote_fn(),
        capture_output=True,
        text=True,
        timeout=30,
    )
    if done.returncode:
        raise ValueError(done.stderr.strip().rpartition("\n")[2])
    return ToolResult(content=done.stdout or "No rows.")
