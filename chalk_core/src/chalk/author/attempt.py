"""The safe way for a judge to look at the student's work."""

import asyncio
import errno
import functools
import json
import os
import tempfile
from collections.abc import AsyncIterator, Coroutine, Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from chalk.proctor.paths import open_as_student
from chalk.proctor.processes import run_process
from chalk.proctor.student import seat, student_env, student_id
from chalk.protocol import layout
from chalk.protocol.clock import Clock, Countdown
from chalk.protocol.command import MAX_OUTPUT, Capture, Command, Completed, argv_of
from chalk.protocol.errors import Fault, SubmissionError
from chalk.protocol.link import Link
from chalk.protocol.reasons import StopReason
from chalk.protocol.requests import AskPlugin, ReadTranscript

T = TypeVar("T")
MAX_SUBMISSION = 16 << 20
# No file of the student's can cause these, so they must not cost the student its score.
_NOT_THE_FILES_FAULT = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


class Attempt:
    """One step's work. Files are read and commands are run with the student's rights, never root's."""

    root_data: ClassVar = Path(layout.ROOT_DATA)
    venv: ClassVar = Path(layout.JUDGE_VENV)
    """A venv with the task's packages, which the student cannot change. It leads the PATH of `run`."""

    def __init__(self, answer: str, link: Link, clock: Clock, time_to_grade: Countdown) -> None:
        self.answer = answer
        """The student's last message in this step."""
        self.stop_reason: str = StopReason.FINISHED.value
        """Why the student's turn ended, such as `finished`, `end_step` or `time_limit`."""
        self.workdir = Path(seat.workdir)
        self._link = link
        self._clock = clock
        self._time_to_grade = time_to_grade
        self._students_seconds = 0.0
        self._loop = asyncio.get_running_loop()
        # If the judge raises, these show what it had been given.
        self._paths_read: list[str] = []
        self._last_output = ""
        self._asked_host = False

    def read_bytes(self, path: str | os.PathLike[str], *, max_bytes: int = MAX_SUBMISSION) -> bytes:
        """A file of the student's. One that is missing, a link, special or too large scores the step 0."""
        self._paths_read.append(str(self.workdir / path))
        try:
            with open(open_as_student(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
                if os.fstat(file.fileno()).st_size <= max_bytes:
                    data = file.read(max_bytes + 1)  # It may have grown since.
                    if len(data) <= max_bytes:
                        return data
        except (OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno in _NOT_THE_FILES_FAULT:
                raise
            reason = getattr(error, "strerror", error)
            raise SubmissionError(f"{os.fspath(path)} is not a readable, regular file: {reason}.") from None
        raise SubmissionError(f"{os.fspath(path)} is larger than {max_bytes} bytes.")

    def read_text(self, path: str | os.PathLike[str], *, max_bytes: int = MAX_SUBMISSION) -> str:
        """Like `read_bytes`, as UTF-8 with any BOM dropped and CRLF made LF."""
        text = self.read_bytes(path, max_bytes=max_bytes).decode("utf-8-sig", errors="replace")
        return text.replace("\r\n", "\n")

    def run(
        self,
        command: Command,
        *,
        input: str | bytes = b"",
        timeout_s: float | None = 60,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        max_output: int = MAX_OUTPUT,
    ) -> Completed:
        """Run a command as the student, with a PATH and a HOME in which the student has planted nothing."""
        env = {**self._env, **(env or {})}
        data = input.encode(errors="replace") if isinstance(input, str) else input
        return self._wait(self._run(argv_of(command), env, data, cwd, Capture(max_output), timeout_s))

    async def _run(
        self, argv: list[str], env: dict[str, str], data: bytes, cwd: str | None, capture: Capture, limit: float | None
    ) -> Completed:
        async def stdin() -> AsyncIterator[bytes]:
            yield data

        whole = self._time_to_grade
        whole.poll()
        left = whole.left
        allowed = left if limit is None else min(limit, left)
        if allowed > 0:
            result = await capture.until(run_process(argv, env, stdin(), capture.add, cwd=cwd), self._clock, allowed)
        else:
            result = capture.completed(None)
        whole.poll()
        self._students_seconds += left - whole.left
        self._last_output = result.stdout
        if not result.timed_out or allowed < left:
            return result
        if self._students_seconds < whole.seconds / 2:
            raise Fault(f"it used up its {whole.seconds:g} s. Raise `judge_seconds` in the task's limits.")
        raise SubmissionError("The student's code used up the time for grading.")

    @functools.cached_property
    def transcript(self) -> list[dict[str, Any]]:
        """The run's events so far, as in `events.jsonl`."""

        async def fetch() -> bytes:
            with await self._link.open(ReadTranscript()) as stream:
                return b"".join([chunk async for chunk in stream])

        return [json.loads(line) for line in self._wait(fetch()).splitlines()]

    def ask_host(self, service: str, /, **arguments: object) -> Any:
        """Call a service that a plugin offers on the host, such as a model for judging."""
        self._asked_host = True
        return self._wait(self._link.ask(AskPlugin(service, arguments)))

    @functools.cached_property
    def _env(self) -> dict[str, str]:
        home = tempfile.mkdtemp(prefix="home-")
        os.chown(home, student_id(), student_id())
        env = student_env() | {"HOME": home, "PATH": os.environ["PATH"]}
        if env.get("VIRTUAL_ENV") == layout.STUDENT_VENV:
            env |= {"VIRTUAL_ENV": str(self.venv), "PATH": f"{layout.JUDGE_VENV}/bin:{env['PATH']}"}
        env["PATH"] = seat.judges_programs + env["PATH"]
        return env

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
