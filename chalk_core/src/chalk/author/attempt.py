"""The safe way for a judge to look at the student's work."""

import asyncio
import functools
import json
import os
import tempfile
import time
from collections.abc import AsyncIterator, Coroutine, Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from chalk.proctor.paths import open_as_student
from chalk.proctor.processes import run_process
from chalk.proctor.student import seat, student_env, student_id
from chalk.protocol import layout
from chalk.protocol.channel import Channel
from chalk.protocol.command import MAX_OUTPUT, Capture, Command, Completed, argv_of
from chalk.protocol.errors import Fault, SubmissionError

T = TypeVar("T")
MAX_SUBMISSION = 16 << 20


class Attempt:
    """One step's work. Files are read and commands are run with the student's rights, never root's."""

    root_data: ClassVar = Path(layout.ROOT_DATA)
    venv: ClassVar = Path(layout.JUDGE_VENV)
    """A venv with `student_dependencies` that the student cannot change. It leads the PATH of `run`."""

    def __init__(self, answer: str, channel: Channel, seconds: float) -> None:
        self.answer = answer
        """The student's last message in this step."""
        self.workdir = Path(seat.workdir)
        self._channel = channel
        self._seconds, self._deadline, self._students_share = seconds, time.monotonic() + seconds, 0.0
        self._loop = asyncio.get_running_loop()

    def read_bytes(self, path: str | os.PathLike[str], *, max_bytes: int = MAX_SUBMISSION) -> bytes:
        """A file of the student's. One that is missing, a link, special or too large scores the step 0."""
        try:
            with open(open_as_student(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
                if os.fstat(file.fileno()).st_size <= max_bytes and len(data := file.read(max_bytes + 1)) <= max_bytes:
                    return data
        except (OSError, ValueError) as error:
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
        started = time.monotonic()
        left = self._deadline - started
        allowed = left if timeout_s is None else min(timeout_s, left)

        async def stdin() -> AsyncIterator[bytes]:
            yield input.encode(errors="replace") if isinstance(input, str) else input

        capture = Capture(max_output)
        running = run_process(argv_of(command), {**self._env, **(env or {})}, stdin(), capture.add, cwd=cwd)
        result = self._wait(capture.until(running, allowed))
        self._students_share += time.monotonic() - started
        if result.timed_out and allowed == left:
            if self._students_share < self._seconds / 2:
                raise Fault(f"it used up its {self._seconds:g} s. Raise `judge_seconds` in the task's limits.")
            raise SubmissionError("The student's code used up the time for grading.")
        return result

    @functools.cached_property
    def transcript(self) -> list[dict[str, Any]]:
        """The run's events so far, as in `events.jsonl`."""

        async def fetch() -> bytes:
            with await self._channel.open("transcript") as stream:
                return b"".join([chunk async for chunk in stream])

        return [json.loads(line) for line in self._wait(fetch()).splitlines()]

    def ask_host(self, service: str, /, **arguments: object) -> Any:
        """Call a service that a plugin offers on the host, such as a model for judging."""
        return self._wait(self._channel.call(service, **arguments))

    @functools.cached_property
    def _env(self) -> dict[str, str]:
        home = tempfile.mkdtemp(prefix="home-")
        os.chown(home, student_id(), student_id())
        env = student_env() | {"HOME": home, "PATH": os.environ["PATH"]}
        if env.get("VIRTUAL_ENV") == layout.STUDENT_VENV:
            env |= {"VIRTUAL_ENV": layout.JUDGE_VENV, "PATH": f"{layout.JUDGE_VENV}/bin:{env['PATH']}"}
        return env

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
