"""Loading a task in the sandbox, and judging its steps."""

import asyncio
import dataclasses
import errno
import inspect
import math
import pkgutil
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from chalk.author import imports, rules
from chalk.author.attempt import Attempt
from chalk.author.task import Score, Step, instantiate
from chalk.proctor import seating
from chalk.proctor.processes import kill_student
from chalk.proctor.student import seat
from chalk.shared.channel import Channel, Stream
from chalk.shared.errors import ChalkError, Fault, SubmissionError, describe

T = TypeVar("T")

# The student shares the sandbox's disk, memory and process table with the judge, and can use them up.
_EXHAUSTED = {errno.ENOSPC, errno.EAGAIN, errno.ENOMEM}


class Grader:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._steps: list[Step] = []
        # The author's code may block. This thread starts with `load`, while there is still room for one.
        self._thread = ThreadPoolExecutor(1)

    async def load(
        self, _: Stream, target: str, row: dict[str, Any], known_tools: list[str], venv: bool
    ) -> list[dict[str, Any]]:
        def prepare() -> list[Step]:
            imports.extend_root_venv()
            if venv:
                seating.make_venv()
            with imports.without_collection():
                task = instantiate(pkgutil.resolve_name(target), row)
            task.configure_tools()
            rules.check_configs(known_tools)
            task.setup()
            seating.hand_over(seat.workdir)
            steps = rules.check_steps(task.steps)
            for step in steps:
                getattr(step.judge, "check", lambda: None)()
                getattr(step.judge, "check_host", lambda _: None)(ask_host)
            return steps

        ask_host = Attempt("", self._channel, math.inf).ask_host
        self._steps = await self._in_thread("The task could not be set up", prepare)
        return [
            {"instructions": step.instructions, "solution": step.solution, "keep_alive": step.keep_alive}
            for step in self._steps
        ]

    async def judge(self, _: Stream, step: int, answer: str, seconds: float) -> dict[str, Any]:
        chosen = self._steps[step]
        attempt = Attempt(answer, self._channel, time.monotonic() + seconds)
        score = await self._in_thread("The judge failed", lambda: _score(chosen, attempt))
        if not chosen.keep_alive:
            await kill_student()
        return {field.name: getattr(score, field.name) for field in dataclasses.fields(Score)}

    async def _in_thread(self, failure: str, work: Callable[[], T]) -> T:
        def guarded() -> T:
            try:
                return work()
            except BaseException as error:  # `sys.exit()` in the author's code must not end the proctor
                if not isinstance(error, ChalkError):
                    traceback.print_exc()
                raise Fault(f"{failure}: {describe(error)}") from None

        return await asyncio.get_running_loop().run_in_executor(self._thread, guarded)


def _score(step: Step, attempt: Attempt) -> Score:
    try:
        verdict: Any = step.judge(attempt)
        if inspect.isawaitable(verdict):
            # A loop of its own, so that `attempt.run` can block in an async judge as well.
            verdict = asyncio.run(_awaited(verdict))
    except SubmissionError as error:
        return Score(0.0, str(error))
    except OSError as error:
        if error.errno not in _EXHAUSTED:
            raise
        return Score(0.0, f"The student left no room to grade the work: {error}")
    score = verdict if isinstance(verdict, Score) else Score(verdict)
    if not hasattr(score.value, "__float__") or not math.isfinite(score.value):
        raise Fault(f"it returned {score.value!r}, and not a finite number, a bool or a Score.")
    return Score(float(score.value), score.details)


async def _awaited(verdict: Any) -> Any:
    return await verdict
