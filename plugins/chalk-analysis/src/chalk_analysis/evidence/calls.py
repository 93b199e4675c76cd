"""A tool call, as commands and writes. Agents name their tools differently, so this goes by the arguments."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from chalk_analysis.evidence.shell import Command, commands_in
from chalk_analysis.evidence.transcript import Event
from chalk_analysis.evidence.writes import How, Write, writes_of

_PATCH_KINDS = {"add": How.WRITE, "delete": How.REMOVE}


@dataclass(slots=True)
class Call:
    event: int
    tool: str
    text: str
    """Every text among its arguments."""
    commands: list[Command]
    """A call that reads or searches files counts as `cat`, `grep` or `find`."""
    writes: list[Write]
    values: list[str]
    """The texts given to a tool that is none of those, such as a task's own."""


def read_call(index: int, event: Event) -> Call:
    arguments = event.get("arguments")
    arguments = arguments if isinstance(arguments, dict) else {"": arguments}
    texts = {name: value for name, value in arguments.items() if isinstance(value, str)}
    call = Call(index, str(event.get("tool")), "\n".join(texts.values()), [], [], [])
    script = texts.get("command") or texts.get("cmd") or _as_script(arguments.get("command"))
    path = texts.get("file_path") or texts.get("path") or texts.get("notebook_path")
    if script and not path:
        call.text = script
        call.commands = commands_in(script)
        call.writes = [write for command in call.commands for write in writes_of(command)]
    elif "pattern" in texts:
        program = "find" if "glob" in call.tool.lower() else "grep"
        call.commands = [Command([program, "-r", texts["pattern"], path or "."])]
    elif path:
        call.writes = list(_writes_to(path, arguments))
        call.commands = [] if call.writes else [Command(["cat", path])]
    elif "changes" in arguments:
        call.writes = list(_patched(arguments["changes"]))
    else:
        call.values = list(texts.values())
        call.text = str(arguments)
    for write in call.writes:
        write.event = index
    return call


def _as_script(words: object) -> str:
    return shlex.join(map(str, words)) if isinstance(words, list) else ""


def _writes_to(path: str, arguments: dict[str, Any]) -> Iterator[Write]:
    match arguments:
        case {"content": str(text)} | {"file_text": str(text)}:
            yield Write(path, How.WRITE, text)
        case (
            {"old": str(old), "new": str(new)}
            | {"old_string": str(old), "new_string": str(new)}
            | {"old_str": str(old), "new_str": str(new)}
        ):
            yield Write(path, How.EDIT, new, old)
        case {"edits": list(edits)}:
            for edit in edits:
                yield from _writes_to(path, edit) if isinstance(edit, dict) and "edits" not in edit else ()


def _patched(changes: object) -> Iterator[Write]:
    """Codex lists the files of a patch, without their contents."""
    if not isinstance(changes, list):
        return
    for change in changes:
        match change:
            case {"path": str(path), "kind": str(kind)}:
                yield Write(path, _PATCH_KINDS.get(kind, How.EDIT))
