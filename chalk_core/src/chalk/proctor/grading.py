"""Loading a task in the sandbox, and judging its steps."""

import contextlib
import dataclasses
import errno
import json
import math
import os
import pkgutil
import random
import tempfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from chalk.author import imports, rules
from chalk.author.attempt import Attempt
from chalk.author.episode import steps_of
from chalk.author.task import Step, Task, instantiate
from chalk.author.values import is_blank
from chalk.proctor import checking, provision
from chalk.proctor.authors_code import leaves_of, on_authors_thread, report, result_of, tell_of_faults, undoing_moves
from chalk.proctor.bad_data import bad_data_behind
from chalk.proctor.killing import kill_student
from chalk.proctor.snapshots.base import now_for_files
from chalk.proctor.snapshots.service import Snapshots
from chalk.proctor.snapshots.variables import variables
from chalk.proctor.student import seat
from chalk.proctor.venv import share_root_venv
from chalk.proctor.verdicts import grade_of
from chalk.proctor.vitals import Monitor
from chalk.protocol.clock import Clock, Countdown
from chalk.protocol.errors import Fault, ReplyRefused, SubmissionError
from chalk.protocol.garbage import without_collection
from chalk.protocol.link import Link
from chalk.protocol.requests import (
    BeginEpisode,
    CheckTasks,
    Grade,
    Judge,
    JudgeFailure,
    Judgement,
    LoadedTask,
    NextTurn,
    ReadSteps,
    SetUpTask,
    Shortage,
    StepPlan,
)

T = TypeVar("T")
_SHORTAGES = {errno.ENOSPC: Shortage.DISK, errno.ENOMEM: Shortage.MEMORY, errno.EAGAIN: Shortage.PROCESSES}


class Grader:
    def __init__(self, link: Link, clock: Clock, monitor: Monitor, snapshots: Snapshots) -> None:
        self._link = link
        self._clock = clock
        self._monitor = monitor
        self._snapshots = snapshots
        self._task = Task()
        self._row: Mapping[str, object] = {}
        self._steps: list[Step] = []
        self._set_up_at_ns = 0

    async def set_up(self, request: SetUpTask) -> None:
        self._row = request.row
        self._task = await self._loading(lambda: _set_up(request))
        self._snapshots.follow(self._task)

    async def read_steps(self, request: ReadSteps) -> LoadedTask:
        attempt = Attempt("", self._link, self._clock, Countdown(math.inf))

        def read() -> list[Step]:
            with self._snapshots.leaving_out_the_judges():
                steps = _checked_steps(self._task, attempt)
            if request.marks_setup or any(step.artifacts is not None for step in steps):
                self._snapshots.mark_setup()
            return steps

        self._steps = await self._loading(read)
        self._set_up_at_ns = now_for_files()
        self._monitor.note_services()
        plans = [_plan_of(step) for step in self._steps]
        return LoadedTask(plans, self._monitor.log.take(), os.path.realpath(seat.workdir))

    async def _loading(self, work: Callable[[], T]) -> T:
        def reporting() -> T:
            try:
                return work()
            except BaseException as error:  # `sys.exit()` in the author's code must not end the proctor.
                result_of(tell_of_faults, error)
                raise Fault(f"The task could not be set up: {report(error)}{_about(self._row)}") from None

        return await on_authors_thread(reporting)

    async def check(self, request: CheckTasks) -> list[str | None]:
        def check() -> list[str | None]:
            imports.extend_root_venv()
            return [checking.problem_of(target, row, request.known_tools) for target, row in request.tasks]

        return await on_authors_thread(check)

    async def begin_episode(self, request: BeginEpisode) -> Judgement:
        playing: Any = self._steps[request.step].judge
        turn = await self._loading(playing.begin_episode)
        await self._get_ready_for(turn, request.step)
        return Judgement(turn, self._monitor.read())

    async def judge(self, request: Judge) -> Judgement:
        step = self._steps[request.step]
        answer = request.answer.encode(errors="replace").decode()
        self._monitor.note_disks()
        with self._clock.counting(request.seconds) as time_to_grade:
            attempt = Attempt(answer, self._link, self._clock, time_to_grade)
            attempt.stop_reason = request.stop_reason
            judgement = await on_authors_thread(lambda: self._judge(step, attempt))
        if isinstance(judgement.outcome, NextTurn):
            await self._get_ready_for(judgement.outcome, request.step)
        elif request.step + 1 < len(self._steps):
            await on_authors_thread(self._snapshots.mark_start_of_turn)
        if not step.keep_alive:
            await kill_student()
        return judgement

    async def _get_ready_for(self, turn: NextTurn, index: int) -> None:
        self._steps[index] = dataclasses.replace(self._steps[index], keep_alive=turn.keep_alive)
        await on_authors_thread(self._snapshots.mark_start_of_episodes_turn)

    def _judge(self, step: Step, attempt: Attempt) -> Judgement:
        try:
            outcome: Grade | NextTurn | JudgeFailure = _grade(step, attempt)
        except BaseException as error:
            result_of(tell_of_faults, error)
            bad_data = bad_data_behind(leaves_of(error)[0], attempt, self._set_up_at_ns)
            if bad_data and not _raises_again(step, attempt, error):
                bad_data = None
            outcome = JudgeFailure(f"The judge failed: {report(error)}", _shortage_behind(error), bad_data)
        return Judgement(outcome, self._monitor.read())


def _raises_again(step: Step, attempt: Attempt, error: BaseException) -> bool:
    """An exception that the same work does not bring back came of chance, or of something outside."""
    try:
        _grade(step, attempt)
    except BaseException as again:
        return type(again) is type(error)
    return False


def _set_up(request: SetUpTask) -> Task:
    imports.extend_root_venv()
    share_root_venv()
    variables.follow_imports()
    random.seed(request.seed)
    with without_collection():
        task = instantiate(pkgutil.resolve_name(request.target), request.row, request.seed)
    result_of(task.configure_tools)
    rules.check_configs(request.known_tools)
    with _trusted_by_git(seat.workdir), undoing_moves():
        result_of(task.setup)
    provision.close_root_data()  # `setup()` may have made it anew, or copied another folder's mode onto it.
    provision.hand_over(seat.workdir)
    return task


def _checked_steps(task: Task, attempt: Attempt) -> list[Step]:
    steps = steps_of(task)
    for step in steps:
        if hasattr(step.judge, "check"):
            step.judge.check()
        if hasattr(step.judge, "check_host"):
            step.judge.check_host(attempt.ask_host)
    return steps


def _about(row: Mapping[str, object]) -> str:
    """A judge that refuses its key cannot tell which cell that came from."""
    if "id" not in row:
        return ""
    blank = [f"`{column}`" for column, value in row.items() if is_blank(value)]
    blanks = f", which is blank in {', '.join(blank)}" if blank else ""
    return f" (This is the row {row['id']!r}{blanks}.)"


@contextlib.contextmanager
def _trusted_by_git(folder: str) -> Iterator[None]:
    """Let root use git in the student's folder, which is safe only until the student can plant a hook there.

    The trust is in a file, so that it also ends for any process that `setup()` leaves running.
    """
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", buffering=1) as config:
        config.write(f"[safe]\ndirectory = {json.dumps(folder, ensure_ascii=False)}\n")
        n = int(os.environ.get("GIT_CONFIG_COUNT") or 0)  # An image may set some.
        seat.add_root_env({f"GIT_CONFIG_KEY_{n}": "include.path", f"GIT_CONFIG_VALUE_{n}": config.name})
        seat.add_root_env({"GIT_CONFIG_COUNT": str(n + 1)})
        yield


def _plan_of(step: Step) -> StepPlan:
    artifacts = None
    if step.artifacts is not None:
        named = [os.path.normpath(os.path.join(seat.workdir, path)) for path in step.artifacts]
        # A snapshot follows no link. Those that exist now are the task's own, as the student has yet to act.
        artifacts = list(dict.fromkeys([*named, *map(os.path.realpath, named)]))
    solution = rules.plain_solution(step.solution)
    is_episode = hasattr(step.judge, "begin_episode")
    return StepPlan(step.instructions, solution, bool(step.keep_alive), float(step.weight), artifacts, is_episode)


def _grade(step: Step, attempt: Attempt) -> Grade | NextTurn:
    try:
        verdict = result_of(step.judge, attempt)
    except Exception as error:
        for cause in leaves_of(error):
            if isinstance(cause, SubmissionError):
                return Grade(0.0, str(cause) or "The submission was refused.", {})
        raise
    if isinstance(verdict, NextTurn):
        return verdict
    return grade_of(verdict)


def _shortage_behind(error: BaseException) -> Shortage | None:
    for cause in leaves_of(error):
        if isinstance(cause, OSError) and cause.errno in _SHORTAGES:
            return _SHORTAGES[cause.errno]
        if isinstance(cause, RuntimeError) and "can't start new thread" in str(cause):
            return Shortage.PROCESSES
        if isinstance(cause, ReplyRefused):
            return Shortage.REPLIES
    return None
