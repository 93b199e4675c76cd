"""Real sandboxes from plain test functions. All of them share one warm backend, so each takes little time."""

import asyncio
import itertools
import threading
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

from chalk import Snapshot
from chalk.sdk import Job, NextStep, OpenRun, Result, Runner, Settings, ToolOutput, run_job, select_tasks
from chalk.testing.projects import Project

T = TypeVar("T")


class Classroom:
    """`settings` hold for every run in it, and are the only ones that its backend sees."""

    def __init__(self, folder: Path, **settings: Any) -> None:
        self._folder = folder
        self._settings = settings
        self._numbers = itertools.count(1)
        self._students: list[Student] = []
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.runner = Runner(Settings.load(folder, **settings))

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the classroom's loop."""
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def job(self, project: Project, task: str | None = None, **settings: Any) -> Job:
        loaded = Settings.load(project.root, **self._settings | settings)
        (spec,) = select_tasks([task] if task else [], loaded)
        return Job(spec, loaded, self._folder / "runs/batch" / str(next(self._numbers)))

    def run(self, project: Project, task: str | None = None, agent: str = "solution", **settings: Any) -> Result:
        """A whole run by a registered agent."""
        return self.wait(run_job(self.runner, self.job(project, task, agent=agent, **settings)))

    def fork(self, project: Project, snapshot: Snapshot) -> "Student":
        """Like `seat`, from a snapshot."""
        job = self.job(project, snapshot.task, agent="external", seed=snapshot.saved.seed)
        return self._start(job, snapshot)

    def seat(self, project: Project, task: str | None = None, **settings: Any) -> "Student":
        """A run in which the test is the student."""
        return self._start(self.job(project, task, agent="external", **settings))

    def _start(self, job: Job, origin: Snapshot | None = None) -> "Student":
        student = Student(self, self.wait(OpenRun.start(self.runner, job, origin)))
        self._students.append(student)
        return student

    def dismiss(self) -> None:
        """Remove the sandboxes of all who are seated."""
        while self._students:
            self.wait(self._students.pop().run.close())

    def close(self) -> None:
        self.dismiss()
        self.wait(self.runner.__aexit__())
        self._loop.call_soon_threadsafe(self._loop.stop)


class Student:
    def __init__(self, classroom: Classroom, run: OpenRun) -> None:
        self._classroom = classroom
        self.run = run

    def call(self, tool: str, /, **arguments: object) -> ToolOutput:
        return self._classroom.wait(self.run.call(tool, arguments))

    def bash(self, command: str, **arguments: object) -> str:
        return self.call("bash", command=command, **arguments).text

    def end_step(self, answer: str | None = None) -> NextStep | Result:
        return self._classroom.wait(self.run.end_step(answer))

    def score(self, answer: str | None = None) -> float:
        """End the last step. The run must be graded."""
        result = self.end_step(answer)
        assert isinstance(result, Result), result
        assert result.score is not None, result.error
        return result.score
