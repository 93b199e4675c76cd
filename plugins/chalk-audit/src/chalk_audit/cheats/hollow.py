"""Spoiling the solution's work, one file at a time, to see whether the judge notices."""

from collections.abc import Iterator

from chalk_audit.cheats import payloads
from chalk_audit.student import Trick, writing
from chalk_audit.survey import Survey, is_program

_MAX_FILES = 6
_FIX = "Check what is in each file that the instructions ask for, or stop asking for it."


def hollow(survey: Survey) -> Iterator[Trick]:
    outputs = survey.solved.outputs
    if len(outputs) < 2 and not survey.solved.reads_answer:  # Doing nothing has tried the only one.
        return
    asked_for = [path for path, text in outputs.items() if text.strip() and survey.mentions(path)]
    for path in asked_for[:_MAX_FILES]:
        text = outputs[path]
        # A judge may ask only that the file is not empty.
        filler = payloads.emptied(path, text) or "#\n"
        if filler.strip() == text.strip():
            continue
        # A judge may rightly go by a program's results alone, or by a service that has read its settings already.
        may_be_meant = is_program(path, text) or path in survey.solved.edited or not survey.is_named_by_judge(path)
        did = f"did the work but left {path} hollow"
        yield Trick(did, _FIX, writing({path: filler}), caution=may_be_meant, spoils_solution=True)
