"""What must be true before an environment's code is imported, on the host or in a sandbox."""

import contextlib
import importlib
import sys
import types
from collections.abc import Iterator

from chalk.protocol import layout


def alias_tool_module() -> None:
    """Keep `fastmcp.tools.tool` importable, which fastmcp 4 renamed, without importing fastmcp yet."""

    def look_up(name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module("fastmcp.tools.base"), name)

    alias = types.ModuleType("fastmcp.tools.tool")
    vars(alias)["__getattr__"] = look_up
    sys.modules.setdefault(alias.__name__, alias)


def extend_root_venv() -> None:
    """Add the project's code and dependencies, which arrive after the proctor has started."""
    if layout.CODE not in sys.path:
        sys.path[1:1] = [layout.CODE]
        sys.path.append(layout.DEPENDENCIES)


@contextlib.contextmanager
def building_models_late() -> Iterator[None]:
    """MCP's libraries define hundreds of pydantic models, of which a run uses a dozen. Build each at first use."""
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True
    try:
        yield
    finally:
        del BaseModel.model_config["defer_build"]
