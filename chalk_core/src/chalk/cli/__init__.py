"""What commands share: flags, output and running until a signal."""

from importlib import import_module
from typing import TYPE_CHECKING

from chalk.cli.terminal import echo, emit_json, note, own_stdout, run_until_signal, table

if TYPE_CHECKING:
    from chalk.cli.options import (
        AgentName,
        AgentOptions,
        AtOnce,
        BackendName,
        ImageName,
        Json,
        ModelName,
        Network,
        Out,
        Pull,
        Roles,
        Tasks,
        load_settings,
    )

__all__ = [
    "AgentName", "AgentOptions", "AtOnce", "BackendName", "ImageName", "Json", "ModelName", "Network", "Out", "Pull",
    "Roles", "Tasks", "echo", "emit_json", "load_settings", "note", "own_stdout", "run_until_signal", "table",
]  # fmt: skip


def __getattr__(name: str) -> object:
    """The flags need typer, so they are imported on first use."""
    if name not in __all__:
        raise AttributeError(f"module 'chalk.cli' has no attribute {name!r}")
    return getattr(import_module("chalk.cli.options"), name)
