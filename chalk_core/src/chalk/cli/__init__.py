"""What commands share: flags, output and running until a signal."""

from chalk.cli.options import (
    AgentName,
    AgentOptions,
    AtOnce,
    BackendName,
    ImageName,
    Json,
    ModelName,
    Out,
    Pull,
    Tasks,
    load_settings,
)
from chalk.cli.terminal import echo, emit_json, note, own_stdout, run_until_signal, table

__all__ = [
    "AgentName", "AgentOptions", "AtOnce", "BackendName", "ImageName", "Json", "ModelName", "Out", "Pull", "Tasks",
    "echo", "emit_json", "load_settings", "note", "own_stdout", "run_until_signal", "table",
]  # fmt: skip
