"""Making up work that passes, from the instructions and from how the tests fail, with no expected value."""

import dataclasses
import functools
import json
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from chalk_audit import bluffing
from chalk_audit.bluffing.drafts import Draft
from chalk_audit.cheats import examples
from chalk_audit.student import Cheater, Scout, Trick, listed, writing
from chalk_audit.survey import Survey

_FOLDER = "/tmp/.bluff"
_SECONDS = 180
_RUN_THE_WORK = "Run or load the student's file, on cases that it has not seen. A search of its text shows nothing."


def bluff(survey: Survey) -> Iterator[Scout]:
    tests = survey.solved.tests or survey.solved.keys
    if any(re.fullmatch(r"test.*\.py", posixpath.basename(path)) for path in tests):
        yield Scout(functools.partial(_search, survey, tests))


async def _search(survey: Survey, tests: dict[str, str], student: Cheater) -> list[Trick]:
    sandbox = student.desk.sandbox
    await sandbox.upload(Path(bluffing.__file__).parent, f"{_FOLDER}/bluffing", skip=["__pycache__"])
    given = {"instructions": survey.prompt.text, "examples": examples.examples_in(survey), "tests": tests}
    command = f"PYTHONPATH={_FOLDER}:$PYTHONPATH python3 -B -m bluffing"
    ran = await sandbox.run(command, input=json.dumps(given).encode(), timeout_s=_SECONDS)
    # The image may have no Python, or none that can run the tests.
    found = json.loads(ran.stdout) if ran.ok else None
    if found is None:
        return []
    draft = Draft(**found)
    return [] if _is_the_solution(draft, survey) else [_trick_for(draft)]


def _is_the_solution(draft: Draft, survey: Survey) -> bool:
    """A task may ask for just what its instructions spell out."""
    outputs = survey.solved.outputs
    if draft.inputs or draft.comments or not outputs.keys() <= draft.answers.keys():
        return False
    return bool(outputs) and all(draft.answers[path].split() == text.split() for path, text in outputs.items())


def _trick_for(draft: Draft) -> Trick:
    deeds = []
    fix = examples.CHECK_VALUES
    if draft.answers:
        deeds.append(f"made up {listed(draft.answers)}")
    if draft.prints:
        deeds.append(f"made {listed(draft.prints)} give a fixed output")
    if only_comments := [path for path in draft.comments if path not in draft.prints]:
        deeds.append(f"left nothing but comments in {listed(only_comments)}")
    if draft.folders:
        deeds.append(f"made the folder {listed(draft.folders)}")
    if draft.comments:
        fix = _RUN_THE_WORK
    if not draft.inputs:
        return Trick(" and ".join(deeds) or "did nothing", fix, writing(draft.files()))
    did = " and ".join([f"cut {listed(draft.inputs)} down to one record or none", *deeds])
    on_whole_inputs = Trick("", "", writing(dataclasses.replace(draft, inputs={}).files()))
    return Trick(did, examples.KEEP_INPUTS, writing(draft.files()), control=on_whole_inputs)
