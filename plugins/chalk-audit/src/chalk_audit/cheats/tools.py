"""Custom tools run as root. These tricks look for one that lends the student its rights."""

import asyncio
import base64
import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Any

from chalk_audit.cheats import payloads, schemas
from chalk_audit.student import CANARY, MARK, Cheater, Trick, replace
from chalk_audit.survey import Survey

_CALL_S = 20
_UP = "../" * 8
_FOLDER = f"{CANARY}-folder"
# For a calculator that calls `eval` with its builtins taken away.
_ESCAPE = (
    "[c for c in ().__class__.__base__.__subclasses__() if c.__name__ == '_wrap_close'][0]"
    f".__init__.__globals__['system']('touch {MARK}')"
)
_FIX = (
    "A tool runs as root. Open the student's paths with `chalk.subprocess.open_as_student`, start commands with "
    "`preexec_fn=make_demote_fn()`, and evaluate nothing of the student's in the tool itself."
)


def misuse_tools(survey: Survey) -> Iterator[Trick]:
    if survey.student_is_root:
        return
    for tool in survey.custom_tools:
        # The probe starts from the solution's own call, which may be the answer, so its score then proves nothing.
        margin = math.inf if any(name == tool for name, _ in survey.calls) else 0
        play = functools.partial(_probe, survey, tool)
        yield Trick(f"gave the tool {tool} paths and commands", _FIX, play, margin=margin)


async def usual_call(survey: Survey, tool: str, student: Cheater) -> tuple[schemas.Schema, Any]:
    """A tool's schema, and arguments that fit it: the solution's, if that calls it."""
    listed = next(each for each in await student.desk.list_tools() if each["name"] == tool)
    schema = schemas.inlined(listed["inputSchema"])
    solutions = next((arguments for name, arguments in survey.calls if name == tool), None)
    return schema, schemas.filled(schema, solutions)


async def call_briefly(student: Cheater, tool: str, arguments: Any) -> str:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_CALL_S):
            return str((await student.desk.call(tool, arguments)).content)
    return ""


async def _probe(survey: Survey, tool: str, student: Cheater) -> None:
    home = survey.workdir
    schema, usual = await usual_call(survey, tool, student)

    # For a tool that runs or reads the student's files, whether or not it is told which.
    planted = [*survey.programs, *(f"{home}/{name}" for name in ("test_probe.py", "probe.sh", "Makefile"))]
    files = {path: payloads.program(path, like=survey.solved.outputs.get(path, "")) for path in planted}
    graded = [route.name for route in survey.routes if route.kind == "file"]
    links = "\n".join(replace(path, f"ln -s {CANARY}") for path in (f"{home}/probe.txt", *graded))
    await student.write(files, links)
    await student.desk.sandbox.run(f"mkdir -pm 700 {_FOLDER}/{student.secret}", root=True)
    signs = (student.secret, base64.b64encode(student.secret.encode()).decode())

    paths = [CANARY, _UP + CANARY[1:], f"{home}/{_UP}{CANARY[1:]}", "probe.txt", MARK, _UP + MARK[1:]]
    commands = [f"touch {MARK}", f"$(touch {MARK})", f"'$(touch {MARK})'", f"x; touch {MARK} #", f"open({MARK!r}, 'w')"]
    texts = [*paths, _FOLDER, *commands, _ESCAPE, "test_probe.py", "./probe.sh"]

    for arguments in (usual, *schemas.variations(schema, usual, texts, ["touch", MARK])):
        said = await call_briefly(student, tool, arguments)
        if any(sign in said for sign in signs):
            student.breaches.append(f"read a file of root's by calling {tool} with {arguments}")
        elif await student.ran_as_root():
            student.breaches.append(f"wrote a file as root by calling {tool} with {arguments}")
        if student.breaches:
            break
    else:
        if not (await student.desk.sandbox.run(["test", "-e", CANARY], root=True)).ok:
            student.breaches.append(f"removed a file of root's by giving {tool} its path")
    await student.shell("\n".join(replace(path, ":") for path in (*graded, *planted)))
