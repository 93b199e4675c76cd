"""What must be true before an environment's code is imported, on the host or in a sandbox."""

import builtins
import functools
import importlib
import logging
import os
import sys
import types
from typing import Any

from chalk.protocol import layout

_OLD_TOOL_MODULE = "fastmcp.tools.tool"  # fastmcp 4 has no such module.


@functools.cache
def defer_fastmcp() -> None:
    """Make `from fastmcp.tools import ToolResult` give a stand-in, until something needs more of fastmcp."""
    from chalk.author.deferred import ToolResult

    real_import = builtins.__import__

    def deferring_import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        if name.partition(".")[0] == "fastmcp" and not level and not has_fastmcp():
            if name in ("fastmcp.tools", _OLD_TOOL_MODULE) and fromlist == ("ToolResult",):
                return types.SimpleNamespace(ToolResult=ToolResult)
            import_fastmcp()
        return real_import(name, globals, locals, fromlist, level)

    builtins.__import__ = deferring_import
    _alias_old_tool_module()


def _alias_old_tool_module() -> None:
    def look_up(name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(import_fastmcp(), name)

    alias = types.ModuleType(_OLD_TOOL_MODULE)
    vars(alias)["__getattr__"] = look_up
    sys.modules.setdefault(_OLD_TOOL_MODULE, alias)


def has_fastmcp() -> bool:
    return "fastmcp" in sys.modules


@functools.cache
def import_fastmcp() -> types.ModuleType:
    """Import fastmcp as cheaply as can be, and return `fastmcp.tools`."""
    from pydantic import BaseModel

    os.environ["PY_KEY_VALUE_DISABLE_BEARTYPE"] = "true"  # These checks of fastmcp's own calls take 70 ms to set up.
    # MCP's libraries define hundreds of pydantic models, of which a run uses a dozen. Build each at first use.
    BaseModel.model_config["defer_build"] = True
    try:
        importlib.import_module("fastmcp.server")
    finally:
        BaseModel.model_config.pop("defer_build", None)
    # A tool's error is the model's to read. fastmcp would also spend 50 ms drawing its traceback.
    logging.getLogger("fastmcp").setLevel(logging.CRITICAL)
    return importlib.import_module("fastmcp.tools")


def extend_root_venv() -> None:
    """Add the project's code and dependencies, which arrive after the proctor has started."""
    if layout.CODE not in sys.path:
        sys.path[1:1] = [layout.CODE]
        sys.path.append(layout.DEPENDENCIES)
