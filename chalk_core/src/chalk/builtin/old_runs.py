"""From a stored run to today's task and settings for it."""

import contextlib
from pathlib import Path

from chalk.builtin.given_rows import dataset_of, tasks_for_rows
from chalk.builtin.selection import load_folder, project_for
from chalk.engine.contracts.task import TaskSpec
from chalk.engine.finding import find_runs, is_batch, newest_first
from chalk.engine.settings import Settings, find_project
from chalk.engine.store import Result
from chalk.protocol.errors import ChalkError, UsageError
from chalk.snapshots import KeptWork


def results_in(folder: Path) -> list[Result]:
    """Those of one run or of one batch. A regraded run stands for the one whose work it graded.

    Unless one of them has kept work, the error says why.
    """
    folder = _batch_meant_by(folder.resolve())
    results = [original_of(result) for result in map(Result.read, find_runs(folder, depth=1)) if result]
    if not results:
        raise UsageError(f"{folder} holds no finished run. Name the folder of a batch or of a run, under runs/.")
    if not any(map(_source_of, results)):
        KeptWork.read(Path(results[0].dir))
    return results


def _batch_meant_by(folder: Path) -> Path:
    """The folder that was given to `--out` stands for the batch in it. Any other stands for itself."""
    batches = newest_first(folder)
    if is_batch(folder) or not batches:
        return folder
    if len(batches) > 1:
        raise UsageError(f"{folder} holds {len(batches)} batches. Name one of them, such as the newest: {batches[0]}.")
    return batches[0]


def original_of(result: Result) -> Result:
    """The run that holds the work which `result` is a grade of."""
    if not result.regraded_from:
        return result
    old = Path(result.regraded_from)
    # The two batches may have been moved together.
    original = Result.read(old) or Result.read(Path(result.dir).parents[1] / old.parent.name / old.name)
    if original is None:
        raise UsageError(f"{result.dir} is a regrade of {old}, which held the work and is gone.")
    return original


def _work_of(result: Result) -> KeptWork | None:
    with contextlib.suppress(ChalkError):
        return KeptWork.read(Path(result.dir))
    return None


def _source_of(result: Result) -> str | None:
    work = _work_of(result)
    return work.source if work else None


def project_of(result: Result) -> Path:
    """The project around the user, who may be in a mended copy, or else the one that the run was made in."""
    here = find_project(Path.cwd())
    source = _source_of(result)
    return here if (here / "src/environment").is_dir() or not source else project_for([source])


def settings_of(result: Result, todays: Settings) -> Settings:
    """Today's settings, with the run's own student and seed, and its image unless there is one today."""
    then = result.conditions.get("settings", {})
    student = {"agent": result.agent, "agent_options": then.get("agent_options", {}), "model": result.model}
    return todays.replace(**student, seed=result.seed, image=todays.image or then.get("image"), keep="none")


class TodaysTasks:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._loaded: set[Path] = set()
        self._tasks: dict[str, TaskSpec] = {}
        self._problems: list[str] = []

    def task_of(self, result: Result) -> TaskSpec:
        work = _work_of(result)
        if work and work.given_row:
            dataset = dataset_of(result.task, work.given_row)
            return tasks_for_rows(self._settings.project, dataset, [work.given_row])[0]
        self._load(self._settings.project)
        if result.task not in self._tasks:
            self._load(Path(_source_of(result) or self._settings.project))
        if result.task not in self._tasks:
            missing = f"The task {result.task!r} is not in {self._settings.project}, nor where it was."
            raise UsageError("\n".join([missing, *self._problems]))
        return self._tasks[result.task]

    def _load(self, folder: Path) -> None:
        if folder in self._loaded or not folder.is_dir():
            return
        self._loaded.add(folder)
        found = load_folder(folder, self._settings)
        if found:
            self._tasks = {task.id: task for task in found.tasks} | self._tasks
            self._problems += found.problems
