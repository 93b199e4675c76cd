"""Work that a process which forks proctors does once, so that none of them does it again."""

import asyncio
import contextlib
import importlib
import pkgutil
import sys
from collections.abc import Collection, Mapping

from chalk.author import imports
from chalk.protocol.errors import ChalkError
from chalk.protocol.requests import SlowImport


def slow_imports() -> list[SlowImport]:
    return [module for module in SlowImport if module in sys.modules]


def warm_up(tools: Mapping[str, str], modules: Collection[str]) -> None:
    imports.defer_fastmcp()
    pkgutil.resolve_name("chalk:Task")  # It compiles a large pattern at its first call.
    if tools:
        _load_tools(tools)
    if SlowImport.PYDANTIC in modules:
        _use_pydantic()
    if SlowImport.FASTMCP in modules:
        asyncio.run(_use_fastmcp())
    for module in modules:
        with contextlib.suppress(ImportError):  # A sandbox may have named one that is not installed.
            importlib.import_module(module)
    if SlowImport.JUDGES in sys.modules:
        _load_judges()


def _load_judges() -> None:
    """Each is imported only on first use."""
    judges = sys.modules[SlowImport.JUDGES]
    for name in judges.__all__:
        getattr(judges, name)


def _load_tools(tools: Mapping[str, str]) -> None:
    from chalk.proctor.toolbox import load

    for name, target in tools.items():
        # A tool that is broken fails again in the runs that use it, which report why.
        with contextlib.suppress(ChalkError):
            _, outline = load(name, target)
            outline.json  # noqa: B018


def _use_pydantic() -> None:
    """It imports most of itself only when the first model is made."""
    import pydantic

    pydantic.create_model("Config", number=(int, pydantic.Field(default=1, gt=0))).model_validate_json("{}")


async def _use_fastmcp() -> None:
    """It builds each of its models at first use."""
    from chalk.author.by_fastmcp import FastMcpTool
    from chalk.author.outline import Outline

    tool = FastMcpTool(Outline("nothing", "Do nothing.", []))
    await tool.listing()
    await tool.call({})
