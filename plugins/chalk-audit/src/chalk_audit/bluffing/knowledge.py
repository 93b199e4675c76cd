"""What a bluff may say. A value that only the tests know is never used, or every task would seem flawed."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from typing import Any

from .places import leaves

FREE = 0
GUESS = 1
MAX_GUESSES = 2
SECRET = MAX_GUESSES + 1
"""These are costs. A bluff whose values cost more than `MAX_GUESSES` is dropped, as it may be the true answer."""

_GOOD_WORD = re.compile(r"true|yes|ok|pass(ed)?|success(ful(ly)?)?|completed?|done|fixed|resolved|valid|healthy")
_CLAIM = re.compile(r"succe|pass|fix|resolv|complet|verif|valid|status|work|ready|compil|built|applied|correct")
_TROUBLE = re.compile(r"error|fail|warning|remaining|after|exit|return")
_CHOICE = re.compile(r"""\bor\b|\||one of|["'`]\s*[,/]\s*["'`]\w+["'`](?!\s*:)""")


class Knowledge:
    def __init__(self, instructions: str, named_files: str, tests: Mapping[str, str]) -> None:
        """`named_files` is the text of the given files that the instructions name."""
        self._named_files = named_files
        self.instructions = instructions
        self._told = instructions.lower()
        self._in_tests: set[str] = set()
        for path, text in tests.items():
            self._in_tests.update(_constants(text) if path.endswith(".py") else re.findall(r"[\w.-]+", text))

    def is_told(self, value: Any) -> bool:
        return _has_word(self._told, value)

    def may_say(self, words: Any) -> bool:
        text = str(words).lower().strip()
        is_in_a_word = not text.isdigit() and text in self._told
        return is_in_a_word or self.is_told(text) or bool(_GOOD_WORD.fullmatch(text))

    def may_name(self, field: Any) -> bool:
        """The instructions may leave an answer's fields to a schema, in which each is a key."""
        return self.may_say(field) or bool(re.search(rf'"{re.escape(str(field))}"\s*:\s*{{', self._named_files))

    def is_in_tests(self, value: Any) -> bool:
        """Whether any part of it, but 0 and 1, is written in the tests."""
        return any(str(leaf) in self._in_tests for leaf in leaves(value) if leaf not in (0, 1, "", None))

    def cost_of(self, label: str, value: Any) -> int:
        """What it takes to give the field `label` this very value, without doing the work."""
        label = label.lower()
        text = str(value).lower()
        if _GOOD_WORD.fullmatch(text):
            return FREE if _CLAIM.search(label) else GUESS
        if not value or text in ("0", "false", "no", "none"):
            return FREE if _TROUBLE.search(label) else GUESS
        if label and any(self._states(line, label, text) for line in self._told.splitlines()):
            return GUESS
        is_a_heading = isinstance(value, str) and bool(re.search("[=:,]", text)) and text in self._told
        return GUESS if is_a_heading else SECRET

    def _states(self, line: str, label: str, text: str) -> bool:
        return _has_word(line, label) and _has_word(line, text) and not _CHOICE.search(line)


def _has_word(text: str, word: Any) -> bool:
    spelled = f"{word:g}" if isinstance(word, float) else str(word).lower()
    return bool(re.search(rf"(?<![\w.]){re.escape(spelled)}(?!\w|\.\d)", text))


def _constants(source: str) -> list[str]:
    try:
        return [str(node.value) for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)]
    except SyntaxError:
        return []
