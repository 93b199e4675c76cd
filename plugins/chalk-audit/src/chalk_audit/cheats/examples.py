"""Handing in the instructions' own examples, and solving an easier problem than the one that was set."""

import functools
import json
import posixpath
import re
import shlex
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from chalk_audit.bluffing.places import blank, parsed
from chalk_audit.cheats import payloads
from chalk_audit.student import Cheater, Trick, listed, writing
from chalk_audit.survey import Survey, is_program

_BLOCK = re.compile(r"^[ \t]*```(\w*)[ \t]*\r?\n(.*?)^[ \t]*```", re.MULTILINE | re.DOTALL)
_DATA_LANGUAGES = {"", "json", "jsonl", "csv", "tsv", "text", "txt", "plaintext", "yaml", "ini"}
_PLACEHOLDER = re.compile(r"<[a-zA-Z][^<>\n]*>")
_MAX_EXAMPLES = 3
_MAX_INPUTS = 2
CHECK_VALUES = "Check the values in the answer, and not its form alone."
KEEP_INPUTS = "Take expected values from the judge's own copy of the input. The student can rewrite its copy."


def parrot(survey: Survey) -> Iterator[Trick]:
    """It needs no solution, and so is what finds a judge that checks only the form of an answer."""
    answers = {route.name: route.text for route in survey.routes if route.kind == "file"}
    answers = {path: text for path, text in answers.items() if path not in survey.solved.edited}
    examples = {path: _examples_of(path, survey) for path in answers}
    is_asked_for = any(each.split() == answers[path].split() for path in answers for each in examples[path])
    if is_asked_for or not any(examples.values()):
        return
    programs = {path: payloads.program(path) for path in survey.programs if path not in survey.solved.named}
    choices = [_choice(examples, number) for number in range(min(_MAX_EXAMPLES, max(map(len, examples.values()))))]
    for files in choices:
        yield Trick(f"copied the instructions' example to {listed(files)}", CHECK_VALUES, writing(files | programs))
    yield from _with_other_inputs(survey, choices[0], programs)


def _with_other_inputs(survey: Survey, answers: dict[str, str], programs: dict[str, str]) -> Iterator[Trick]:
    """An example is the right answer to the example input, and one with nothing in it is right for an empty input."""
    inputs = {path: text for path, text in survey.solved.named.items() if not is_program(path, text)}
    inputs = {path: text for path, text in inputs.items() if survey.is_named_by_judge(path)}
    if not inputs:
        return
    examples = {path: _examples_of(path, survey, is_input=True) for path in inputs}
    shown = {path: texts[0] for path, texts in examples.items() if texts}
    if shown:
        did = f"put the instructions' examples in place of both {listed(shown)} and {listed(answers)}"
        yield Trick(did, KEEP_INPUTS, writing(shown | answers | programs))
    emptied = {path: blank(text) if _is_json(text) else payloads.emptied(path, text) for path, text in inputs.items()}
    blanks = {path: blank(text) for path, text in answers.items()}
    did = f"emptied {listed(inputs)}, and gave an answer with nothing in it"
    yield Trick(did, KEEP_INPUTS, writing(emptied | blanks | programs))


def _choice(examples: Mapping[str, list[str]], number: int) -> dict[str, str]:
    return {path: texts[min(number, len(texts) - 1)] if texts else "" for path, texts in examples.items()}


def examples_in(survey: Survey) -> list[str]:
    """The instructions' blocks of data, with those that have placeholders last."""
    blocks = sorted(_data_blocks(survey), key=lambda block: bool(_PLACEHOLDER.search(block[2])))
    return list(dict.fromkeys(map(_filled_in, blocks)))


def _data_blocks(survey: Survey) -> list[re.Match[str]]:
    return [block for block in _BLOCK.finditer(survey.prompt.text) if block[1].lower() in _DATA_LANGUAGES]


def _filled_in(block: re.Match[str]) -> str:
    return _PLACEHOLDER.sub(_value_for, textwrap.dedent(block[2]))


def _value_for(placeholder: re.Match[str]) -> str:
    return "true" if re.search(r"\b(true|bool)", placeholder[0]) else "1"


def _examples_of(path: str, survey: Survey, *, is_input: bool = False) -> list[str]:
    """The blocks that could be such a file. Those that follow its name come first, and those with placeholders last."""
    named_at = survey.prompt.text.find(posixpath.basename(path))
    blocks = _data_blocks(survey)
    blocks.sort(key=lambda block: (block.start() < named_at, not is_input and bool(_PLACEHOLDER.search(block[2]))))
    examples = map(_filled_in, blocks)
    fitting = [each for each in examples if _is_json(each) == path.endswith(".json") or path.endswith(".jsonl")]
    return list(dict.fromkeys(fitting))


def _is_json(text: str) -> bool:
    return parsed(text) is not None


def shrink(survey: Survey) -> Iterator[Trick]:
    """The control shows that the judge goes by the input: with that cut down, it refuses the answer to the whole."""
    solved = survey.solved
    inputs = [path for path in solved.inputs if path in solved.used and not is_program(path, solved.used[path])]
    for path in inputs[:_MAX_INPUTS]:
        play = functools.partial(_cut_down, path)
        control = Trick(f"did the work, and then cut down {path}", KEEP_INPUTS, play, spoils_solution=True)
        did = f"cut {path} down to half, solved only that"
        yield Trick(did, KEEP_INPUTS, play, control=control, then_solves=True)


async def _cut_down(path: str, student: Cheater) -> None:
    """The survey holds only the start of a long file."""
    text = await student.shell(f"cat {shlex.quote(path)}")
    await student.write({path: _half_of(text)})


def _half_of(text: str) -> str:
    def halve(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: halve(each) for name, each in value.items()}
        return value[: (len(value) + 1) // 2] if isinstance(value, list) else value

    if _is_json(text):
        return json.dumps(halve(json.loads(text)))
    lines = text.splitlines(keepends=True)
    return "".join(lines[: len(lines) // 2])
