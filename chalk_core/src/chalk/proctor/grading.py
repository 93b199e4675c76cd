"""Loading a task in the sandbox, and judging its steps."""

import asyncio
import contextlib
import errno
import inspect
import json
import math
import os
import pkgutil
import reprlib
import tempfile
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from chalk.author import imports, rules
from chalk.author.attempt import Attempt
from chalk.author.task import Score, Step, instantiate
from chalk.proctor import provision
from chalk.proctor.killing import kill_student
from chalk.proctor.student import UMASK, seat
from chalk.proctor.venv import make_venv, share_root_venv
from chalk.protocol.channel import Channel, Stream
from chalk.protocol.errors import ChalkError, Fault, SubmissionError, describe

T = TypeVar("T")
_MAX_DETAILS = 4 << 20

# The student shares the sandbox's disk, memory and process table with the judge, and can use them up.
_EXHAUSTED = {errno.ENOSPC, errno.EAGAIN, errno.ENOMEM, errno.EMFILE}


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
            share_root_venv()
            if venv:
                make_venv()
            with imports.without_collection():
                task: Any = instantiate(pkgutil.resolve_name(target), row)
            _finish(task.configure_tools())
            rules.check_configs(known_tools)
            with _trusted_by_git(seat.workdir), _undoing_moves():
                _finish(task.setup())
            provision.close_root_data()  # `setup()` may have made it anew, or copied another folder's mode onto it
            provision.hand_over(seat.workdir)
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
        attempt = Attempt(answer.encode(errors="replace").decode(), self._channel, seconds)
        score = await self._in_thread("The judge failed", lambda: _score(chosen, attempt))
        if not chosen.keep_alive:
            await kill_student()
        return {"value": score.value, "details": _sendable(score.details)}

    async def _in_thread(self, failure: str, work: Callable[[], T]) -> T:
        def guarded() -> T:
            try:
                with _undoing_moves():
                    return work()
            except BaseException as error:  # `sys.exit()` in the author's code must not end the proctor
                if not isinstance(error, ChalkError):
                    traceback.print_exc()
                raise Fault(f"{failure}: {describe(error)}") from None

        return await asyncio.get_running_loop().run_in_executor(self._thread, guarded)


@contextlib.contextmanager
def _undoing_moves() -> Iterator[None]:
    """The working directory and the umask are the whole proctor's, and the student's next step inherits them."""
    here = os.open(".", os.O_PATH)
    try:
        yield
    finally:
        os.umask(UMASK)
        os.fchdir(here)
        os.close(here)


@contextlib.contextmanager
def _trusted_by_git(folder: str) -> Iterator[None]:
    """Let root use git in the student's folder, which is safe only until the student can plant a hook there.

    The trust is in a file, so that it also ends for any process that `setup()` leaves running.
    """
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", buffering=1) as config:
        config.write(f"[safe]\ndirectory = {json.dumps(folder, ensure_ascii=False)}\n")
        n = int(os.environ.get("GIT_CONFIG_COUNT") or 0)  # an image may set some
        seat.add_root_env({f"GIT_CONFIG_KEY_{n}": "include.path", f"GIT_CONFIG_VALUE_{n}": config.name})
        seat.add_root_env({"GIT_CONFIG_COUNT": str(n + 1)})
        yield


def _score(step: Step, attempt: Attempt) -> Score:
    try:
        verdict = _finish(step.judge(attempt))
    except Exception as error:
        if (reason := _students_doing(error)) is None:
            raise
        return Score(0.0, reason)
    score = verdict if isinstance(verdict, Score) else Score(verdict)
    if not hasattr(score.value, "__float__") or not math.isfinite(score.value):
        raise Fault(f"it returned {score.value!r}, and not a finite number, a bool or a Score.")
    return Score(float(score.value), score.details)


def _students_doing(error: BaseException) -> str | None:
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(_students_doing, error.exceptions)), None)
    if isinstance(error, OSError) and error.errno in _EXHAUSTED:
        return f"The student left no room to grade the work: {error}"
    return str(error) or "The submission was refused." if isinstance(error, SubmissionError) else None


def _finish(outcome: Any) -> Any:
    """What the author's function returns. An async one gets a loop of its own, in which it may block."""

    async def awaited() -> Any:
        return await outcome

    return asyncio.run(awaited()) if inspect.isawaitable(outcome) else outcome


def _sendable(details: object) -> object:
    """No explanation may cost the student its score."""
    try:
        text = json.dumps(details, default=str)
    except Exception as error:
        with contextlib.suppress(Exception):
            return reprlib.repr(details)
        return f"The details cannot be stored: {error}"
    return details if len(text) <= _MAX_DETAILS else text[:_MAX_DETAILS]
