"""The `view_lines_in_file` tool."""

import asyncio
import codecs
import contextlib
import os
from collections.abc import AsyncGenerator
from typing import Annotated

from fastmcp.tools import ToolResult

from chalk.proctor import Field
from chalk.tools._encoding import decode, marked, readable
from chalk.tools._errors import ToolError
from chalk.tools._files import FilePath, opened
from chalk.tools._images import media_type

MAX_OUTPUT_LENGTH = 50_000
MAX_LINE_LENGTH = 2000
MAX_SCAN_BYTES = 4 << 30
_CHUNK = 1 << 16
# Enough to hold more than MAX_LINE_LENGTH characters of any width.
_LINE_BYTES = 4 * (MAX_LINE_LENGTH + 2)


async def view_lines_in_file(
    file_path: FilePath,
    from_line: Annotated[int, Field(ge=1, description="The first line to show, counting from 1.")] = 1,
    to_line: Annotated[
        int | None, Field(ge=1, description="The last line to show. By default, the file's last.")
    ] = None,
) -> ToolResult:
    """Show lines of a text file, each after its number and a tab.

    Output stops at 50,000 characters, and says where to go on. A line is cut at 2,000 characters.
    """
    if to_line is not None and to_line < from_line:
        raise ToolError(f"to_line ({to_line}) is before from_line ({from_line}).")
    shown: list[str] = []
    characters_left = MAX_OUTPUT_LENGTH
    with opened(file_path) as fd:
        async with contextlib.aclosing(_lines(_chunks(fd, file_path), from_line)) as lines:
            async for number, line in lines:
                row = f"{number}\t{_render(line)}"
                characters_left -= len(row) + 1
                if characters_left < 0:
                    shown.append(f"[Output limit reached. Continue with from_line={number}.]")
                    break
                shown.append(row)
                if number == to_line:
                    break
    return ToolResult(content="\n".join(shown) or "[The file is empty]")


def _render(line: bytes) -> str:
    # The cut may fall inside a character, which would make the line look like another encoding.
    if len(line) >= _LINE_BYTES:
        text = line[:_LINE_BYTES].decode(errors="replace")
    else:
        text = readable(decode(line.removesuffix(b"\r"))[0])
    if len(text) > MAX_LINE_LENGTH:
        return f"{text[:MAX_LINE_LENGTH]}[... line cut]"
    return text


async def _lines(chunks: AsyncGenerator[bytes, None], first: int) -> AsyncGenerator[tuple[int, bytes], None]:
    """The numbered lines from `first` on. Of a very long one, only the start is sure to be there."""
    number = 1
    partial = b""
    async with contextlib.aclosing(chunks):
        async for chunk in chunks:
            if number < first:
                count = chunk.count(b"\n")
                if number + count < first:  # None of this chunk is wanted, so it need not be split.
                    number += count
                    partial = chunk[-1:].strip(b"\n")
                    continue
            *whole, partial = (partial[:_LINE_BYTES] + chunk).split(b"\n")
            for line in whole:
                if number >= first:
                    yield number, line
                number += 1
    total = number if partial else number - 1
    if first > max(total, 1):
        raise ToolError(f"from_line ({first}) is past the end. The file's last line is {total}.")
    if partial:
        yield number, partial


async def _chunks(fd: int, path: str) -> AsyncGenerator[bytes, None]:
    """The file without its byte order mark, and as UTF-8 if that mark names a wider encoding."""
    chunk = os.read(fd, _CHUNK)
    mark, codec = marked(chunk)
    if media_type(chunk):
        raise ToolError(f"{path} is an image. Use view_image_file.")
    if not mark and b"\0" in chunk.partition(b"\n")[0]:
        raise ToolError(f"{path} is not a text file. Inspect it with bash.")
    decoder = None if codec == "utf-8" else codecs.getincrementaldecoder(codec)("replace")
    chunk = chunk[len(mark) :]
    for turn in range(1, MAX_SCAN_BYTES // _CHUNK + 1):
        if not chunk:
            return
        yield decoder.decode(chunk).encode() if decoder else chunk
        if turn % 16 == 0:
            await asyncio.sleep(0)
        chunk = os.read(fd, _CHUNK)
    raise ToolError(f"{path}: only the first {MAX_SCAN_BYTES >> 30} GiB can be viewed. Use bash for the rest.")
