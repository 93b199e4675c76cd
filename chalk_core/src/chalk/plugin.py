"""The hooks, and the descriptors that they return.

A plugin is a module named in the entry-point group `chalk`, with functions marked `@hookimpl`. Every command
imports it, so it should import this module alone: a descriptor names its `factory` as `"module:attribute"`,
which is imported on first use. The contracts that factories fulfil are in `chalk.sdk`.
"""

import pkgutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pluggy

hookimpl = pluggy.HookimplMarker("chalk")
hookspec = pluggy.HookspecMarker("chalk")


@dataclass(frozen=True)
class Entry:
    """Something that a plugin offers under a name."""

    name: str
    factory: str
    summary: str = ""
    order: int = 50
    """Lower comes first, in lists and wherever Chalk takes the first that fits."""
    starts_sandboxes: bool | tuple[str, ...] = False
    """For a command: the backend is given a head start before the command is imported.

    A group of commands may name those of its own that need one.
    """
    head_start: str | None = None
    """For a backend: a function that begins slow work and does not wait for it. It is given the built-in tools.

    It is called before `chalk.sdk` is imported, and gains most if it needs only `chalk.runtime`.
    """

    def load(self) -> Any:
        return pkgutil.resolve_name(self.factory)


@dataclass(frozen=True)
class ToolProvider:
    """A pack of tools."""

    name: str
    tools: Mapping[str, str]
    """Each tool's name, and its `"module:attribute"` in the root venv."""
    builtin: bool = False
    """Built-in tools give way to any other of the same name, and CLI agents use their own instead."""
    summary: str = ""
    order: int = 50


@dataclass(frozen=True)
class Setting:
    """A key of `chalk.toml`, which `CHALK_<NAME>` also sets."""

    name: str
    type: Any
    """Anything pydantic can validate."""
    default: Any
    summary: str
    needs_trust: bool = False
    """It opens the host to the sandbox or redirects a key, so a project's value needs `chalk trust`."""
    minimum: float | None = None
    order: int = 50
    changes_scores: bool = False
    """Each result records its value, and `--resume` refuses another. So it must hold no secret."""


class Hooks:
    """Each is called at most once in a process, when something of its kind is first needed."""

    @hookspec
    def chalk_sandbox_backends(self) -> Iterable[Entry]:
        """Factories are subclasses of `chalk.sdk.Backend`. With none named, the first that can run is used."""
        raise NotImplementedError

    @hookspec
    def chalk_tool_providers(self) -> Iterable[ToolProvider]:
        """Tool packs. A project's own tools replace them; two packs may not offer one name."""
        raise NotImplementedError

    @hookspec
    def chalk_agent_adapters(self) -> Iterable[Entry]:
        """Factories are subclasses of `chalk.sdk.Agent`."""
        raise NotImplementedError

    @hookspec
    def chalk_git_transports(self) -> Iterable[Entry]:
        """Factories are subclasses of `chalk.sdk.GitTransport`."""
        raise NotImplementedError

    @hookspec
    def chalk_commands(self) -> Iterable[Entry]:
        """Factories are functions with typer's annotations, or `typer.Typer` groups."""
        raise NotImplementedError

    @hookspec
    def chalk_task_loaders(self) -> Iterable[Entry]:
        """Factories are `chalk.sdk.TaskLoader` functions. The first to return tasks for a path has it."""
        raise NotImplementedError

    @hookspec
    def chalk_executors(self) -> Iterable[Entry]:
        """Factories are `chalk.sdk.Executor` functions, which decide where a batch's runs happen."""
        raise NotImplementedError

    @hookspec
    def chalk_clients(self) -> Iterable[Entry]:
        """Each is named for a URL scheme. Factories take the URL in `server=`, and give a `chalk.sdk.Client`."""
        raise NotImplementedError

    @hookspec
    def chalk_services(self) -> Iterable[Entry]:
        """Factories are `chalk.sdk.Service` functions. Each is entered for every sandbox, so keep it cheap."""
        raise NotImplementedError

    @hookspec
    def chalk_settings(self) -> Iterable[Setting]:
        """The settings that this plugin reads."""
        raise NotImplementedError


__all__ = ["Entry", "Setting", "ToolProvider", "hookimpl", "hookspec"]
