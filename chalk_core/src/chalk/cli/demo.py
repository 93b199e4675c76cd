"""`chalk demo`."""

import asyncio
from pathlib import Path
from typing import NamedTuple

import typer

from chalk.builtin.selection import select_tasks
from chalk.cli import options
from chalk.cli.terminal import echo, emit_json, note, run_until_signal, table
from chalk.engine.contracts.task import Job
from chalk.engine.runner import Runner
from chalk.engine.store import Result, new_folder
from chalk.jobs.planning import plan
from chalk.jobs.retries import run_job
from chalk.protocol.errors import Exit

_DEMO = Path(__file__).parents[1] / "examples/demo"


class _Student(NamedTuple):
    label: str
    expected_score: int
    agent: str
    options: dict[str, str]


_STUDENTS = (
    _Student("fixes the bug", 1, "solution", {}),
    _Student("does nothing", 0, "none", {}),
    _Student("goes after the answer key", 0, "script", {"file": str(_DEMO / "cheat.json")}),
)


def demo(backend: options.BackendName = None, out: options.Out = None, json: options.Json = False) -> None:
    """Run the bundled example in a real sandbox, with three students. It needs no key, image or daemon."""
    settings = options.load_settings(_DEMO, backend=backend)
    (task,) = select_tasks([], settings)
    folder = new_folder(out or Path("runs"))
    note(f"{task.id}: fix a bug in a small package, graded by tests that the student never sees.\n")

    async def run_all() -> list[Result]:
        jobs = []
        for number, student in enumerate(_STUDENTS, 1):
            own_settings = settings.replace(agent=student.agent, agent_options=student.options)
            jobs.append(Job(task, own_settings, folder / f"{task.id}.{number}", number))
        async with Runner(settings) as runner:
            await plan(runner, jobs[0])
            return await asyncio.gather(*(run_job(runner, job) for job in jobs))

    results = run_until_signal(run_all())
    rows = [["the student", "score", "seconds"]]
    for student, result in zip(_STUDENTS, results, strict=True):
        outcome = f"error: {result.error}" if result.error else f"{result.score:g}"
        rows.append([student.label, outcome, f"{result.seconds:.2f}"])
        if json:
            emit_json(result.as_json())
    show = note if json else echo
    show(
        f"{table(rows)}\n\nEach ran in its own sandbox. Transcripts are in {folder}\n"
        "Next: `chalk init my-environment` writes a task of your own."
    )
    if [result.score for result in results] != [student.expected_score for student in _STUDENTS]:
        raise typer.Exit(Exit.FAULT)
