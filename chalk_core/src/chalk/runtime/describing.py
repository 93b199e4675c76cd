"""The program that has fastmcp describe plain outlines. They come on its input, and go to the file that it is given."""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from chalk.author.by_fastmcp import FastMcpTool
from chalk.author.outline import Outline


async def _describe(outline: Outline) -> dict[str, Any]:
    tool = FastMcpTool(outline)
    call_schema: Any = TypeAdapter(tool.function).core_schema
    return {"listing": await tool.listing(), "arguments": call_schema["arguments_schema"]}


async def _main() -> None:
    described = [await _describe(Outline.from_json(text)) for text in json.load(sys.stdin)]
    # The only functions in such a schema are in its metadata, which no check of arguments reads.
    Path(sys.argv[1]).write_text(json.dumps(described, default=lambda _: None), encoding="utf-8")


if __name__ == "__main__":
    asyncio.run(_main())
