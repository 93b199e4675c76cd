"""The `write_file` tool."""

import contextlib
import os
from typing import Annotated

from fastmcp.tools import ToolResult

from chalk.proctor import Field
from chalk.subprocess import as_student, open_as_student
from chalk.tools._errors import ToolError
from chalk.tools._files import (
    MAX_EDIT_BYTES,
    FilePath,
    check_size,
    expand,
    off_loop,
    overwrite,
    reporting,
    writing,
)


async def write_file(
    file_path: FilePath, content: Annotated[str, Field(description="All of the file's text.")]
) -> ToolResult:
    """Write a file of up to 16 MiB, exactly as given, in UTF-8.

    Missing directories are created. A file that exists is overwritten, and keeps its permissions.
    """
    data = content.encode(errors="replace")
    check_size(file_path, len(data), MAX_EDIT_BYTES, "Write it in parts with bash.")
    if file_path.endswith("/"):
        raise ToolError(f"{file_path}: Is a directory.")
    async with writing:
        with reporting(file_path):
            created = await off_loop(len(data), lambda: _write(expand(file_path), data))
    return ToolResult(content=f"{'Created' if created else 'Overwrote'} {file_path} ({len(data):,} bytes).")


def _write(path: str, data: bytes) -> bool:
    """Write the file, and say whether it is new."""
    created = None
    try:
        fd = open_as_student(path, os.O_WRONLY)
    except FileNotFoundError:
        with as_student():
            created = os.path.realpath(path)
            os.makedirs(os.path.dirname(created), exist_ok=True)
        fd = open_as_student(created, os.O_WRONLY | os.O_CREAT)
    try:
        overwrite(fd, data)
    except OSError:
        if created:
            with as_student(), contextlib.suppress(OSError):
                os.unlink(created)
        raise
    finally:
        os.close(fd)
    return created is not None
