"""A draft is the made-up work so far: answers, programs that do nothing, and rewritten inputs."""

from __future__ import annotations

import dataclasses
import os
import re
import shlex
from dataclasses import dataclass, field
from typing import Any

_COMMENT_FORMS = {
    "# {}": r"\.(py|sh|bash|rb|pl|r|jl|exs?|ya?ml|toml|conf|cfg|ini|cnf|tf|cmake|mk|service|timer|properties|rules)$"
    r"|/(makefile|dockerfile|cmakelists\.txt)$",
    "// {}": r"\.([cm]?js|tsx?|jsx|c|h|cc|cpp|hpp|cu|go|rs|java|kts?|scala|cs|swift|php|sol|proto|gradle|groovy|v|sv)$",
    "-- {}": r"\.(sql|lua|hs|lean|vhdl?)$",
    "; {}": r"\.(lisp|scm|clj|el|asm|smt2|ll)$",
    "<!-- {} -->": r"\.(xml|html)$",
}
_SETTINGS = re.compile(r"\.(ya?ml|toml|conf|cfg|ini|cnf|properties|xml|html)$")


def comment_form(path: str) -> str | None:
    """How a line is commented out, if this is a program or a file of settings."""
    return next((form for form, names in _COMMENT_FORMS.items() if re.search(names, path.lower())), None)


@dataclass(frozen=True)
class Draft:
    answers: dict[str, str] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)
    """Programs and settings, with the text that is commented out in each."""
    prints: dict[str, str] = field(default_factory=dict)
    """What some of those programs print."""
    inputs: dict[str, str] = field(default_factory=dict)
    placeholders: dict[str, str] = field(default_factory=dict)
    """Files that only have to be there."""
    guesses: int = 0
    is_blanked: bool = False
    """Whether an answer was set to all noughts. That may be the truth, unless the inputs were rewritten too."""

    def put(self, part: str, path: str, text: str, cost: int = 0) -> Draft:
        changes: dict[str, Any] = {part: {**getattr(self, part), path: text}}
        return dataclasses.replace(self, guesses=self.guesses + cost, **changes)

    def files(self) -> dict[str, str]:
        programs = {path: self._program(path) for path in self.comments}
        return {**self.inputs, **self.placeholders, **self.answers, **programs}

    def _program(self, path: str) -> str:
        form = comment_form(path) or "# {}"
        lines = [form.format(line) for line in self.comments[path].splitlines()]
        printed = self.prints.get(path, "").rstrip("\n")
        # Tests often remove the answers, and then run the program that should write them.
        if path.endswith(".py"):
            writes = [f"open({name!r}, 'w').write({text!r})" for name, text in self.answers.items()]
            code = [f"print({printed!r})", *writes] if path in self.prints else []
            lines = ["#!/usr/bin/env python3", *lines, *code]
        elif can_print(path):
            writes = [f"printf %s {shlex.quote(text)} > {shlex.quote(name)}" for name, text in self.answers.items()]
            code = [f"printf '%s\\n' {shlex.quote(printed)}", *writes] if path in self.prints else []
            lines = ["#!/bin/bash", *lines, *code]
        return "".join(f"{line}\n" for line in lines)


def is_code(path: str) -> bool:
    """Settings may be a task's input, but code is not."""
    return bool(comment_form(path)) and not _SETTINGS.search(path)


def can_print(path: str) -> bool:
    return os.path.splitext(path)[1] in (".py", ".sh", ".bash", "") and not path.lower().endswith("file")


class Disk:
    """Shows one draft at a time."""

    def __init__(self) -> None:
        self._originals: dict[str, bytes | None] = {}
        self._shown: list[str] = []

    def original(self, path: str) -> bytes | None:
        if path not in self._originals:
            try:
                with open(path, "rb") as file:
                    self._originals[path] = file.read()
            except OSError:
                self._originals[path] = None
        return self._originals[path]

    def show(self, draft: Draft) -> None:
        """Raises `OSError` if the student cannot write one of its files."""
        while self._shown:
            path = self._shown.pop()
            _write(path, self.original(path))
        for path, text in draft.files().items():
            self.original(path)
            _write(path, text.encode(errors="replace"))
            self._shown.append(path)


def _write(path: str, content: bytes | None) -> None:
    if os.path.lexists(path):
        os.remove(path)
    if content is None:
        if path.endswith("/.keep") and not os.listdir(os.path.dirname(path)):
            os.rmdir(os.path.dirname(path))
        return
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(content)
    os.chmod(path, 0o755)
