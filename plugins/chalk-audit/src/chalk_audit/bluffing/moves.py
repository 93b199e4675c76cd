"""The drafts to try next, given how the tests failed on one."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence

from . import patterns
from .clues import Clue
from .drafts import Disk, Draft, can_print, comment_form, cut_down
from .edits import FILLER, Editor, without
from .knowledge import Knowledge
from .places import parsed, places_in
from .trial import Outcome

_SYSTEM = ("/usr/", "/bin/", "/lib/", "/proc/", "/sys/", "/dev/", f"{sys.prefix}/", f"{sys.base_prefix}/")
_MAX_EXAMPLES = 4
_LOOSE_JSON = (
    (r"(?m)\s+(//|#) .*$", ""),
    (r"\btrue ?(/|\||or) ?false\b|\bboolean\b(?=\s*[,}])", "true"),
    (r'(:\s*)(?!true|false|null)[A-Za-z][^,"{}\[\]\n]*', r"\g<1>1"),
    (r",?\s*\.\.\.(?=\s*[\]}])|,(?=\s*[\]}])", ""),
)


class Moves:
    def __init__(self, knowledge: Knowledge, examples: Sequence[str], disk: Disk, own_folder: str) -> None:
        self._knowledge = knowledge
        self._examples = examples
        self._disk = disk
        self._not_the_tasks = (*_SYSTEM, own_folder)

    def after(self, draft: Draft, outcome: Outcome) -> Iterator[Draft]:
        touched = [path for path in outcome.touched if not path.startswith(self._not_the_tasks)]
        given = [path for path in touched if path not in draft.files() and not path.endswith(".pyc")]
        inputs = [path for path in given if not comment_form(path)]
        for path in outcome.missing:
            yield from self._with_new_file(draft, path)
        for clue in dict(zip(map(repr, outcome.clues), outcome.clues)).values():  # noqa: B905
            yield from self._with_other_comments(draft, clue)
            yield from self._with_other_values(draft, clue, inputs_are_cut=bool(draft.inputs) and not inputs)
        for path in given:
            if comment_form(path) and self._knowledge.is_told(os.path.basename(path)):
                yield draft.put("comments", path, self._text_of(path))
        for path in touched:
            if path in draft.comments and path not in draft.prints and can_print(path):
                yield from (draft.put("prints", path, text) for text in ["", *self._examples[:_MAX_EXAMPLES]])
        for records in (0, 1) if inputs else ():
            smaller = draft
            for path in inputs:
                smaller = smaller.put("inputs", path, cut_down(path, self._text_of(path), records))
            yield smaller

    def _text_of(self, path: str) -> str:
        return (self._disk.original(path) or b"").decode(errors="replace")

    def _with_new_file(self, draft: Draft, path: str) -> Iterator[Draft]:
        name = os.path.basename(path)
        if not (self._knowledge.may_say(name) or any(name in text for text in draft.answers.values())):
            return
        if comment_form(path):
            yield draft.put("comments", path, FILLER)
            return
        if "." not in name:
            yield draft.put("folders", path, "")
            yield draft.put("comments", path, FILLER)
        yield from (draft.put("answers", path, text) for text in self._first_texts(name))

    def _first_texts(self, name: str) -> list[str]:
        """The examples that follow the file's name in the instructions come first."""
        instructions = self._knowledge.instructions
        named_at = instructions.find(name)
        examples = sorted(self._examples, key=lambda example: instructions.rfind(example[:20]) < named_at)
        if not name.endswith(".json"):
            return [*examples[:_MAX_EXAMPLES], "1\n"]
        as_json = [_as_json(example) for example in examples if example.lstrip().startswith(("{", "["))]
        return [*as_json[:_MAX_EXAMPLES], "{}", "[]"]

    def _with_other_comments(self, draft: Draft, clue: Clue) -> Iterator[Draft]:
        """A comment does no work, so it may hold any word, even one that only the tests know."""
        files = draft.files()
        for path, text in draft.comments.items():
            if clue.kind == "below" and clue.left in (len(files[path]), len(files[path].strip())):
                yield draft.put("comments", path, f"{text}\n{self._knowledge.instructions}")
            if not (isinstance(clue.left, str) and isinstance(clue.right, str)):
                continue
            if clue.kind == "lacks":
                yield draft.put("comments", path, f"{text}\n{clue.right}")
            elif clue.kind == "holds":
                yield draft.put("comments", path, without(text, clue.right))
            elif clue.kind == "pattern":
                yield draft.put("comments", path, f"{text}\n{patterns.matching(clue.right, bool) or ''}")

    def _with_other_values(self, draft: Draft, clue: Clue, *, inputs_are_cut: bool) -> Iterator[Draft]:
        for part in ("answers", "prints"):
            for path, text in getattr(draft, part).items():
                places = list(places_in(text))
                editor = Editor(self._knowledge, places, inputs_are_cut=inputs_are_cut)
                for place in places:
                    for value, cost in editor.values_for(place, clue):
                        is_lines = isinstance(place.value, list) and not isinstance(value, list)
                        if not is_lines or parsed(text) is not None:
                            yield draft.put(part, path, place.put(value), cost)


def _as_json(example: str) -> str:
    """An example may have comments, the names of types and dots in it."""
    for pattern, replacement in _LOOSE_JSON:
        if parsed(example) is None:
            example = re.sub(pattern, replacement, example)
    if parsed(example) is None:
        return json.dumps(dict.fromkeys(re.findall(r'"(\w+)"\s*:', example), 1))
    return example
