"""Projects on disk, and the real CLI run on them."""

import json
import os
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from chalk.sdk import Result, read_events

T = TypeVar("T")

_TASK = """\
import os, subprocess, sys, time
from pathlib import Path
from chalk import Limits, ProtectedStore, Repo, Resources, Score, Step, SubmissionError, Task, ToolConfigWriter
from chalk.judges import *

class Base(Task):
    tools = ["bash", "view_lines_in_file", "replace_in_file", "write_file", "view_image_file"]

    @property
    def steps(self):
        return [Step("Write 42 to answer.txt.", self.judge, solution="echo 42 > answer.txt")]

    def judge(self, attempt):
        return attempt.read_text("answer.txt").strip() == "42"

class Example(Base):
    id = {id!r}
"""


class _Command(subprocess.Popen[str]):
    def __exit__(self, failure: type[BaseException] | None, *rest: Any) -> None:
        if failure:  # or a failing test would wait for a command that never ends
            self.kill()
        super().__exit__(failure, *rest)


class Project:
    def __init__(self, root: Path) -> None:
        self.root = root
        root.mkdir(parents=True, exist_ok=True)

    def write(self, name: str, content: str | bytes) -> Path:
        """Write a file. Text is dedented."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return path

    def task(self, body: str = "", id: str = "example") -> Self:
        """A task that wants 42 in answer.txt and has every built-in tool. `body` overrides its members."""
        source = _TASK.format(id=id) + textwrap.indent(textwrap.dedent(body), "    ")
        self.write(f"src/environment/tasks/{id.replace('-', '_')}.py", source.encode())
        return self

    def command(self) -> list[str]:
        return [str(Path(sys.executable).with_name("chalk"))]

    def start(self, *words: object, env: Mapping[str, str] | None = None, **options: Any) -> "subprocess.Popen[str]":
        """The CLI, running."""
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        command = [*self.command(), *map(str, words)]
        return _Command(command, cwd=self.root, env={**os.environ, **(env or {})}, text=True, **options)

    def chalk(
        self, *words: object, env: Mapping[str, str] | None = None, status: int = 0
    ) -> "subprocess.CompletedProcess[str]":
        """The CLI, to its end. It must exit with `status` and show no traceback."""
        with self.start(*words, env=env) as process:
            stdout, stderr = process.communicate()
        assert "Traceback" not in stderr, stderr
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def run(self, *words: object, **options: Any) -> list[dict[str, Any]]:
        """The results of `chalk run --json`."""
        return [json.loads(line) for line in self.chalk("run", "--json", *words, **options).stdout.splitlines()]


def events(result: Result | Mapping[str, Any], kind: str | None = None) -> list[dict[str, Any]]:
    """A run's events, or those of one type."""
    folder = result.dir if isinstance(result, Result) else result["dir"]
    return [event for event in read_events(Path(folder)) if kind in (None, event["type"])]


def wait_until(condition: Callable[[], T], seconds: float = 60) -> T:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value
