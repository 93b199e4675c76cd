"""An audit of many tasks: which get the cheats, how many runs go at once, and what is stored."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from chalk.sdk import FORMAT, Agent, Job, Result, Runner, Settings, TaskSpec, folder_name, plan, run_job, write_json
from chalk_audit.examination import Examination
from chalk_audit.report import AUDIT, SOUND, Report

_HONEST = ("solution", "repeats", "nothing")


async def audit_tasks(
    runner: Runner,
    tasks: Sequence[TaskSpec],
    settings: Settings,
    folder: Path,
    *,
    at_once: int | None = None,
    repeats: int = 3,
    sample: int = 3,
    on_report: Callable[[Report], None] = lambda _: None,
) -> list[Report]:
    """Audit the tasks, and store the reports in `folder`. If it is cancelled, those that are complete are stored."""
    at_once = at_once or 2 * (os.cpu_count() or 1)
    slots = asyncio.Semaphore(at_once)
    datasets: dict[object, list[TaskSpec]] = defaultdict(list)
    for task in tasks:
        datasets[_dataset_of(task)].append(task)
    sampled = {task.id: task for each in datasets.values() for task in _spread(each, sample)}
    reports: dict[str, Report] = {}
    cheated: set[object] = set()

    async def run(task: TaskSpec, name: str, number: int, agent: Agent | None, seed: int | None) -> Result:
        runs_settings = settings.replace(agent=name, agent_options={}, seed=settings.seed if seed is None else seed)
        job = Job(task, runs_settings, folder / folder_name(task.id, number), number)
        async with slots:
            return await run_job(runner, job, agent)

    async def examine_all(chosen: list[TaskSpec]) -> None:
        waiting = iter(chosen)

        async def work() -> None:
            for task in waiting:
                examination = Examination(task, settings, run)
                if task.id in sampled:
                    await examination.fully(repeats)
                else:
                    await examination.briefly()
                report = examination.report
                reports[task.id] = report
                if any(finding.check not in _HONEST for finding in report.findings):
                    cheated.add(_dataset_of(task))
                # Instances share a judge, so what cheats one is likely to cheat those that were not tried.
                report.sound = not report.findings and (task.id in sampled or _dataset_of(task) not in cheated)
                on_report(report)

        workers = [asyncio.create_task(work()) for _ in range(at_once)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)

    def store() -> list[Report]:
        done = [reports[task.id] for task in tasks if task.id in reports]
        write_json(folder / AUDIT, {"format": FORMAT, "time": time.time(), "tasks": [each.as_json() for each in done]})
        (folder / SOUND).write_text("".join(f"{each.task}\n" for each in done if each.sound), encoding="utf-8")
        return done

    store()  # Nothing must take the folder for a batch of a model's runs.
    # With no backend to run on, one error serves better than a finding for each task.
    await plan(runner, Job(tasks[0], settings, folder))
    try:
        await examine_all(list(sampled.values()))
        await examine_all([task for task in tasks if task.id not in sampled])
    finally:
        done = store()
    return done


def _dataset_of(task: TaskSpec) -> object:
    return task.source, task.target, task.id.partition("/")[0]


def _spread(tasks: list[TaskSpec], count: int) -> list[TaskSpec]:
    """Evenly spaced, so that a sorted dataset is sampled fairly and two audits agree."""
    count = min(count, len(tasks))
    return [tasks[(2 * n + 1) * len(tasks) // (2 * count)] for n in range(count)]
