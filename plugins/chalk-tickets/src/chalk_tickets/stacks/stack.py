"""One language's part of a proposal."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Table = dict[str, Any]


@dataclass
class Stack:
    name: str
    setup_cmd: str
    test_cmd: str
    ci_image: str
    """For GitLab. Each has bash, git and a Python that reads TOML."""
    env: dict[str, str] = field(default_factory=dict)
    hosts: list[str] = field(default_factory=list)
    """Its registries, as this user's own settings have them."""
    named_hosts: list[str] = field(default_factory=list)
    """Further registries, which the project's files name."""
    tools: list[str] = field(default_factory=list)
    """For the setting `ticket_tools`."""
    has_manifest: bool = True
    has_tests: bool = True
    fallbacks: list["Stack"] = field(default_factory=list)
    """What to try next, in order, if this does not work."""

    def add_fallback(self, name: str, *, setup_cmd: str = "", test_cmd: str = "", **env: str) -> None:
        """The same stack, but for what is given."""
        setup_cmd = setup_cmd or self.setup_cmd
        test_cmd = test_cmd or self.test_cmd
        fallback = dataclasses.replace(self, setup_cmd=setup_cmd, test_cmd=test_cmd, env=self.env | env, fallbacks=[])
        fallback.name = f"{self.name}, {name}"
        self.fallbacks.append(fallback)


def combined(stacks: Sequence[Stack]) -> Stack:
    """All of a project's stacks as one. Each of its fallbacks swaps one stack for one of that stack's own."""
    whole = _joined(stacks)
    for number, stack in enumerate(stacks):
        for fallback in stack.fallbacks:
            swapped = list(stacks)
            swapped[number] = fallback
            whole.fallbacks.append(_joined(swapped))
    return whole


def _joined(stacks: Sequence[Stack]) -> Stack:
    return Stack(
        name="; ".join(stack.name for stack in stacks),
        setup_cmd=" && ".join(stack.setup_cmd for stack in stacks if stack.setup_cmd),
        test_cmd=" && ".join(stack.test_cmd for stack in stacks if stack.test_cmd),
        ci_image=stacks[0].ci_image if stacks else "python:3",
        env={name: value for stack in stacks for name, value in stack.env.items()},
        hosts=sorted({host for stack in stacks for host in stack.hosts}),
        named_hosts=sorted({host for stack in stacks for host in stack.named_hosts}),
        tools=sorted({tool for stack in stacks for tool in stack.tools}),
    )


def text_of(file: Path) -> str:
    """Empty if there is no such file."""
    if not file.is_file():
        return ""
    return file.read_text(encoding="utf-8-sig", errors="replace")


def table_in(table: Table, *keys: str) -> Table:
    """Empty if there is no such table."""
    for key in keys:
        inner = table.get(key)
        if not isinstance(inner, dict):
            return {}
        table = inner
    return table


def folders_above(folder: Path, root: Path) -> list[Path]:
    """Nearest first, and `root` last."""
    return [parent for parent in folder.parents if parent.is_relative_to(root)]
