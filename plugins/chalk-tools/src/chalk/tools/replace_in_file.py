"""The `replace_in_file` tool."""

import os
from typing import Annotated

from fastmcp.tools import ToolResult

from chalk.proctor import Field
from chalk.tools._edit import replace
from chalk.tools._encoding import decode
from chalk.tools._errors import ToolError
from chalk.tools._files import MAX_EDIT_BYTES, FilePath, check_size, off_loop, opened, overwrite, writing


async def replace_in_file(
    file_path: FilePath,
    old: Annotated[str, Field(description="The exact text to replace, with its indentation.")],
    new: Annotated[str, Field(description="The text to put in its place.")],
    replace_all: Annotated[bool, Field(description="Replace every match, not just a single one.")] = False,
) -> ToolResult:
    """Replace text in a file of up to 16 MiB.

    `old` must match exactly once, unless replace_all is set. The file keeps its line ends and encoding, so
    type plain newlines. After an error the file is unchanged.
    """

    def edit_file() -> str:
        # Opened here, so that a cancelled call cannot close the file under the thread.
        with opened(file_path, os.O_RDWR) as fd:
            size = os.fstat(fd).st_size
            check_size(file_path, size, MAX_EDIT_BYTES, "Edit it with bash.")
            text, encoding = decode(os.pread(fd, size, 0))
            edit = replace(text, old, new, replace_all, MAX_EDIT_BYTES)
            try:
                data = encoding.encode(edit.text)
            except UnicodeEncodeError as error:
                raise ToolError(
                    f"{file_path} is read as {encoding.codec}, which has no {error.object[error.start]!r}. "
                    "Use another character, or convert the file with bash."
                ) from None
            overwrite(fd, data)
        if edit.matches == 1:
            return f"Replaced 1 match at line {edit.first_line} of {file_path}."
        return f"Replaced {edit.matches} matches from line {edit.first_line} of {file_path}."

    async with writing:
        with opened(file_path) as fd:
            size = os.fstat(fd).st_size
        return ToolResult(content=await off_loop(size + len(new), edit_file))
