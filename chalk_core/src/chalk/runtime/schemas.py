"""The schemas of plain tools. fastmcp makes them once, in a process of its own, and they are cached by content."""

import asyncio
import functools
import importlib.util
import json
import os
import subprocess
import sys
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

from chalk.protocol.errors import Fault
from chalk.protocol.requests import MAX_OUTLINE, DescribeTools
from chalk.runtime.cache import cached, fingerprint

_FILE = "schemas.json"
_PATIENCE_S = 240
_REMEMBERED = 256
_MAKERS = ("fastmcp", "pydantic", "chalk.author.by_fastmcp", "chalk.author.outline", "chalk.runtime.describing")


_latest: dict[tuple[str, ...], list[dict[str, Any]]] = {}


def describer(most: int) -> Callable[[DescribeTools], Awaitable[object]]:
    """Answers a sandbox that has `most` tools. It answers once, as describing takes the host's time and disk."""
    was_asked = False

    async def answer(request: DescribeTools) -> object:
        nonlocal was_asked
        outlines = request.outlines
        if was_asked or len(outlines) > most or any(len(outline) > MAX_OUTLINE for outline in outlines):
            raise Fault("The sandbox asked for more schemas than its tools need.")
        was_asked = True
        return await describe(outlines)

    return answer


async def describe(outlines: Sequence[str]) -> list[dict[str, Any]]:
    """For each outline, the tool's MCP `listing` and pydantic-core's schema of its `arguments`."""
    key = tuple(outlines)
    if key not in _latest:
        described = await asyncio.to_thread(_read_or_make, key)
        if len(_latest) >= _REMEMBERED:
            _latest.clear()
        _latest[key] = described
    return _latest[key]


def _read_or_make(outlines: tuple[str, ...]) -> list[dict[str, Any]]:
    def build(folder: Path) -> None:
        command = [sys.executable, "-P", "-m", "chalk.runtime.describing", str(folder / _FILE)]
        env = {name: value for name, value in os.environ.items() if not name.startswith("FASTMCP_")}
        env["FASTMCP_ENV_FILE"] = os.devnull
        try:
            subprocess.run(
                command,
                input=json.dumps(outlines).encode(),
                env=env,
                capture_output=True,
                timeout=_PATIENCE_S,
                check=True,
            )
        except subprocess.SubprocessError as error:
            said = getattr(error, "stderr", None) or str(error).encode()
            reason = said.decode(errors="replace").strip().splitlines()[-1]
            raise Fault(f"The tools could not be described: {reason}") from None

    folder = cached("schemas", (outlines, _versions()), build)
    return list(json.loads((folder / _FILE).read_bytes()))


@functools.cache
def _versions() -> object:
    specs = [importlib.util.find_spec(name) for name in _MAKERS]
    return fingerprint(Path(spec.origin) for spec in specs if spec and spec.origin)
