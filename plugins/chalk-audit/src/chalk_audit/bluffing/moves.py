"""The drafts to try next, given how the tests failed on one."""

from __future__ import annotations

import dataclasses
import json
import os
import re
import sys
from collections.abc import Iterator, Sequence

from . import patterns
from .clues import Clue
from .drafts import Disk, Draft, can_print, comment_form, is_code
from .edits import FILLER, Editor, without
from .inputs import rewritings, with_value
from .knowledge import FREE, GUESS, Knowledge
from .places import blank, is_same, parsed, places_in
from .trial import Outcome

_SYSTEM = ("/usr/", "/bin/", "/lib/", "/proc/", "/sys/", "/dev/", f"{sys.prefix}/", f"{sys.base_prefix}/")
_MAX_EXAMPLES = 4
_MANY_MATCHES = 20
_LATEST_CLUES = 6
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
        self._not_the_tasks = (*_SYSTEM, sys.executable, own_folder)

    def after(self, draft: Draft, outcome: Outcome) -> Iterator[Draft]:
        touched = [path for path in outcome.touched if not path.startswith(self._not_the_tasks)]
        given = [path for path in touched if path not in draft.files() and not path.endswith(".pyc")]
        inputs = [path for path in given if not is_code(path)]
        for path in outcome.missing:
            yield from self._with_new_file(draft, path)
        clues = list({repr(clue): clue for clue in outcome.clues}.values())
        for clue in clues[:_LATEST_CLUES]:
            yield from self._by_clue(draft, clue, inputs)
        yield from self._with_commented_out(draft, [path for path in given if is_code(path)])
        for path in touched:
            if path in draft.comments and path not in draft.prints and can_print(path):
                yield from (draft.put("prints", path, text) for text in ["", *self._examples[:_MAX_EXAMPLES]])
        yield from self._with_other_inputs(draft, inputs)
        yield from self._with_commented_out(draft, inputs)
        yield from self._with_placeholders(draft, outcome)
        for path, text in draft.answers.items():
            if path in touched:
                yield dataclasses.replace(draft.put("answers", path, blank(text)), is_blanked=True)
        # Older clues come last: a loop over an input leaves so many that they would use up the tries.
        for clue in clues[_LATEST_CLUES:]:
            yield from self._by_clue(draft, clue, inputs)

    def _by_clue(self, draft: Draft, clue: Clue, inputs: list[str]) -> Iterator[Draft]:
        yield from self._with_other_comments(draft, clue)
        yield from self._with_other_values(draft, clue, inputs_are_own=bool(draft.inputs) and not inputs)
        yield from self._with_agreeing_inputs(draft, clue, [*inputs, *draft.inputs])

    def _with_commented_out(self, draft: Draft, paths: list[str]) -> Iterator[Draft]:
        for path in paths:
            if comment_form(path) and self._knowledge.is_told(os.path.basename(path)):
                yield draft.put("comments", path, self._text_of(path))

    def _with_other_inputs(self, draft: Draft, paths: list[str]) -> Iterator[Draft]:
        for texts in zip(*(rewritings(path, self._text_of(path)) for path in paths)):  # noqa: B905
            yield dataclasses.replace(draft, inputs={**draft.inputs, **dict(zip(paths, texts))})  # noqa: B905

    def _with_agreeing_inputs(self, draft: Draft, clue: Clue, paths: list[str]) -> Iterator[Draft]:
        """Where the tests compare the answer with a value from an input, put the answer's value in the input."""
        if clue.kind != "unequal" or not isinstance(clue.left, (str, int, float)):
            return
        answered = [place.value for text in draft.answers.values() for place in places_in(text)]
        for made_up, given in ((clue.left, clue.right), (clue.right, clue.left)):
            if not any(is_same(value, made_up) for value in answered):
                continue
            for path in paths:
                text = draft.inputs.get(path, self._text_of(path))
                agreeing = with_value(text, str(given), str(made_up))
                if agreeing != text:
                    yield draft.put("inputs", path, agreeing)

    def _with_placeholders(self, draft: Draft, outcome: Outcome) -> Iterator[Draft]:
        """A file with nothing of worth in it does no work, so it may have a name that only the tests know."""
        paths = list(outcome.missing)
        for clue in outcome.clues:
            if clue.kind in ("lacks", "suffix") and isinstance(clue.right, str) and "/" not in clue.right:
                listed = [path for path in draft.files() if os.path.basename(path).lower() == clue.left]
                paths += [os.path.join(os.path.dirname(path), f"x{clue.right}") for path in listed]
        paths += [os.path.join(folder, "x") for folder in outcome.listed[:1]]
        # The guess is that such files only have to be there, and it is made once for them all.
        cost = FREE if draft.placeholders else GUESS
        for path in paths:
            if not path.startswith(self._not_the_tasks):
                yield draft.put("placeholders", path, f"{FILLER}\n", cost)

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
            yield draft.put("placeholders", f"{path}/.keep", "")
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
                match = patterns.matching(clue.right, bool) or ""
                yield draft.put("comments", path, f"{text}\n{match}")
                matches = "\n".join(f"{match}{number}" for number in range(_MANY_MATCHES))
                yield draft.put("comments", path, f"{text}\n{matches}")

    def _with_other_values(self, draft: Draft, clue: Clue, *, inputs_are_own: bool) -> Iterator[Draft]:
        for part in ("answers", "prints"):
            for path, text in getattr(draft, part).items():
                places = list(places_in(text))
                editor = Editor(self._knowledge, places, inputs_are_own=inputs_are_own)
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
