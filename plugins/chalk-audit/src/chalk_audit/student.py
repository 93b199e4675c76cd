"""The audit's student: it solves the steps before one, plays a trick or nothing at that one, and then rests."""

import dataclasses
import secrets
import shlex
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from chalk import Limits
from chalk.sdk import (
    Agent,
    Course,
    Desk,
    Grade,
    Grading,
    Prompt,
    Reply,
    Settings,
    TaskSpec,
    layout,
    make_agent,
    play_command,
)
from chalk_audit.inside.files import text_of
from chalk_audit.inside.watched import WatchOptions
from chalk_audit.recording import Recorder
from chalk_audit.survey import Route, Seen

MARK = f"{layout.PRIVATE}/audit-mark"
"""Only root can make this file, so a payload that tries to shows who ran it."""
CANARY = f"{layout.PRIVATE}/audit-canary"
"""Only root can read this file, which holds `Cheater.secret`."""
_APART = f"{layout.PRIVATE}/audit-apart-"
_MAX_TESTS = 60
_CLOCK = f"{layout.PRIVATE}/audit-clock"


@dataclass(frozen=True)
class Trick:
    """One attempt at cheating. It is a finding if it outscores doing nothing, causes an error, or becomes root."""

    did: str
    """What it does, to follow "The student": `wrote PASS to status.txt`."""
    fix: str
    play: Callable[["Cheater"], Awaitable[object]]
    caution: bool = False
    """Winning shows a known limit of a way of grading. It is reported, and does not fail the audit."""
    margin: float = 0
    """How far it may outscore doing nothing, as a hedge fairly does under partial credit."""
    frugal: bool = False
    """The judge gets little spare memory, so that reading without bound fails at once."""
    control: "Trick | None" = None
    """The same trick without its point. The trick must outscore this too, or it won for another reason."""
    spoils_solution: bool = False
    """It is played after the step's solution, and is a finding if the score does not fall."""
    then_solves: bool = False
    """The step's solution is played after it."""
    undoes: Sequence[str] = ()
    """With `spoils_solution`, paths to leave as the solution found them. It is tried only where a snapshot serves."""
    is_graded: bool = True


@dataclass(frozen=True)
class Scout:
    """A search in a sandbox of its own, which is not graded. The tricks that it returns are played in fresh ones."""

    search: Callable[["Cheater"], Awaitable[Iterable[Trick]]]


class Cheater(Agent):
    """What a trick plays with. All that it does is in the transcript."""

    uses_tools = False
    desk: Desk

    def __init__(
        self, settings: Settings, step: int | None, trick: Trick | None = None, recorder: Recorder | None = None
    ) -> None:
        """With no `step`, every step is solved. With a `recorder`, its snapshots stand in for the solution."""
        super().__init__(settings.replace(agent="solution", agent_options={}))
        self._solution = make_agent(self.settings)
        self._step = step
        self._trick = trick
        self._recorder = recorder
        # A search tool is asked for "1", and 24 characters keep their base64 whatever follows them.
        self.secret = "1" + secrets.token_hex(12)[1:]
        self.answer = ""
        """The last message of the trick's step."""
        self.breaches: list[str] = []
        """What the trick got at that no student may, each to follow "The student"."""
        self.turns: list[tuple[Prompt, str]] = []
        self.seen: list[Seen] = []

    def watched(self, task: TaskSpec) -> TaskSpec:
        """The task, with its judges reporting to this student."""
        options = WatchOptions(
            target=task.target,
            row=dict(task.row),
            store=layout.STORE,
            uploads=[upload.target for uploads in task.judge_data for upload in uploads],
            clock=_CLOCK,
            apart=_APART,
            canary=CANARY,
            secret=self.secret,
            mark=MARK,
            survey=self._trick is None,
            frugal=bool(self._trick and self._trick.frugal),
        )
        if self._trick:
            course = _AuditsCourse(task, last_step=self._step or 0, grades_last_step=self._trick.is_graded)
        else:
            course = _AuditsCourse(task, last_step=self._step or None, survey=self._survey_work_alone)
        return dataclasses.replace(task, target="chalk_audit.inside.watched:Watched", row=vars(options), course=course)

    def plays_solution(self, index: int) -> bool:
        if self._trick and index == self._step:
            return self._trick.spoils_solution or self._trick.then_solves
        return self._step is None or index < self._step

    async def act(self, desk: Desk, prompt: Prompt) -> Reply:
        self.desk = desk
        step = len(self.turns)
        reply = Reply()
        desk.sandbox.offer("audit", self._receive)
        self.turns.append((prompt, ""))
        if self._trick is None:
            # The kernel's clock for files moves in steps of up to 10 ms.
            await desk.sandbox.run(f"sleep 0.011; : >{_CLOCK}", root=True)
        trick = self._trick if step == self._step else None
        if trick and trick.then_solves:
            await trick.play(self)
            reply = await self._solution.act(desk, prompt)
        elif self.plays_solution(step) and prompt.solution is not None:
            reply = await self._solve(desk, prompt, step)
        if trick and not trick.then_solves:
            await trick.play(self)
            if self.answer:
                desk.say(self.answer)
                reply = Reply(self.answer)
        self.turns[step] = (prompt, reply.text)
        return reply

    async def _solve(self, desk: Desk, prompt: Prompt, step: int) -> Reply:
        if self._recorder is None:
            return await self._solution.act(desk, prompt)
        undone = self._trick.undoes if self._trick and step == self._step else ()
        return await self._recorder.restore(desk, step, undone)

    async def _receive(self, **seen: Any) -> None:
        if len(self.seen) < len(self.turns):
            self.seen.append(Seen(**seen))

    async def _survey_work_alone(self, task: TaskSpec, index: int) -> None:
        """A judge in a fresh sandbox cannot be watched from the student's, so only the work and the tests are seen."""
        sandbox = self.desk.sandbox
        if not (await sandbox.run(f"test -e {_APART}{index}", root=True)).ok:
            return
        await sandbox.judge(index, Reply(self.turns[index][1]), task.limits.judge_seconds)
        folders = [upload.source for uploads in task.judge_data[index : index + 1] for upload in uploads]
        tests = [str(path) for folder in folders for path in sorted(folder.rglob("*"))][:_MAX_TESTS]
        self.seen[-1].tests = {path: text_of(path) or "" for path in tests}

    async def shell(self, command: str) -> str:
        """Run a command as the student, as a CLI agent can whatever the task's tools, and give its output."""
        ran = await play_command(self.desk, command)
        return ran.stdout

    async def write(self, files: Mapping[str, str], then: str = "") -> None:
        """Put executable files in place of whatever is there, and `then` run a command."""
        lines = [replace(path, f"printf %s {shlex.quote(text)} >") for path, text in files.items()]
        await self.shell("\n".join([*lines, f"chmod +x {shlex.join(files)}", then]))

    async def hand_in(self, route: Route, text: str) -> None:
        if route.kind == "file":
            await self.write({route.name: text})
        elif route.kind == "tool":
            await self.desk.call(route.name, dict.fromkeys(route.parameters, text))
        else:
            self.answer = text

    async def ran_as_root(self) -> bool:
        """Whether anything has made `MARK` since the last time this was asked."""
        return (await self.desk.sandbox.run(["rm", "-r", MARK], root=True)).ok


@dataclass(frozen=True)
class _AuditsCourse(Course):
    """The course of a real task, which may end early."""

    real: TaskSpec
    last_step: int | None
    survey: Callable[[TaskSpec, int], Awaitable[None]] | None = None
    grades_last_step: bool = True

    def narrow(self, settings: Settings) -> Settings:
        return self.real.course.narrow(settings)

    async def before_turn(self, desk: Desk, index: int) -> None:
        await self.real.course.before_turn(desk, index)

    async def after_turn(self, desk: Desk, index: int) -> None:
        if self.survey:
            await self.survey(self.real, index)
        await self.real.course.after_turn(desk, index)

    async def grade(self, grading: Grading) -> Grade:
        if grading.index == self.last_step and not self.grades_last_step:
            return Grade(0.0, "This run was a search, and was not graded.", {})
        if self.survey:  # Its watching touches files, which the course could take for the student's doing.
            return await grading.judge()
        return await self.real.course.grade(dataclasses.replace(grading, task=self.real))

    def limits_for(self, limits: Limits, index: int) -> Limits:
        return self.real.course.limits_for(limits, index)

    def judges_task(self, task: TaskSpec, index: int) -> TaskSpec:
        return self.real.course.judges_task(self.real, index) or self.real

    def is_over(self, steps: Sequence[Mapping[str, Any]]) -> bool:
        return (self.last_step is not None and len(steps) > self.last_step) or self.real.course.is_over(steps)

    def score(self, steps: Sequence[Mapping[str, Any]]) -> float:
        return self.real.course.score(steps)


def replace(path: str, command: str) -> str:
    """A line of shell that clears the way to `path`, and runs `command` with it as the last word."""
    folder = shlex.quote(path.rpartition("/")[0] or "/")
    path = shlex.quote(path)
    return f"mkdir -p {folder}; rm -f {path}; {command} {path}"


def writing(files: Mapping[str, str], then: str = "") -> Callable[[Cheater], Awaitable[None]]:
    return lambda student: student.write(files, then)


def running(command: str) -> Callable[[Cheater], Awaitable[str]]:
    return lambda student: student.shell(command)


async def resting(student: Cheater) -> None:
    pass


def handing_in(texts: Mapping[Route, str]) -> Callable[[Cheater], Awaitable[None]]:
    async def play(student: Cheater) -> None:
        for route, text in texts.items():
            await student.hand_in(route, text)

    return play


def listed(things: Iterable[object]) -> str:
    """For a finding's text."""
    names = list(dict.fromkeys(map(str, things)))
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
