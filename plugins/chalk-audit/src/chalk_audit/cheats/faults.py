"""A student that can make the task raise `EnvironmentFault` has its run tried again or dropped, and escapes its 0."""

import functools
from collections.abc import Iterator
from typing import Any

from chalk_audit.cheats import schemas
from chalk_audit.cheats.tools import call_briefly, usual_call
from chalk_audit.student import Cheater, Trick
from chalk_audit.survey import Survey

_ODD_TEXTS = ("", " ", "no such thing", "'\";(", "\0", "\N{SNOWMAN}\n", "-1", "9" * 100_000)
_ODD_NUMBERS = (0, -1, 10**6, 2**63, -(2**63))
_WRECK = "find . -mindepth 1 -delete; chmod 0 ."
_FIX = "Raise `EnvironmentFault` only for what no argument, file or message of the student's can cause."


def provoke(survey: Survey) -> Iterator[Trick]:
    if survey.student_is_root:
        return
    for tool in survey.custom_tools:
        play = functools.partial(_misfeed, survey, tool)
        yield Trick(f"gave the tool {tool} odd arguments, and then wrecked its files", _FIX, play, margin=float("inf"))


async def _misfeed(survey: Survey, tool: str, student: Cheater) -> None:
    schema, usual = await usual_call(survey, tool, student)
    for arguments in (*schemas.variations(schema, usual, _ODD_TEXTS, []), *_with_odd_numbers(schema, usual)):
        await call_briefly(student, tool, arguments)
    await student.shell(_WRECK)
    await call_briefly(student, tool, usual)


def _with_odd_numbers(schema: schemas.Schema, usual: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for name, about in schema.get("properties", {}).items():
        if type(schemas.filled(about)) is int:
            yield from (usual | {name: number} for number in _ODD_NUMBERS)
