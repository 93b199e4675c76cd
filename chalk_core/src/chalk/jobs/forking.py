"""A snapshot of a run in mid-step, and the runs that start from one."""

import itertools
import os
from dataclasses import dataclass
from pathlib import Path

from chalk.engine.conditions import conditions_of
from chalk.engine.contracts.agent import Prompt, Reply
from chalk.engine.contracts.task import Job
from chalk.engine.desk import Desk
from chalk.engine.run import Run
from chalk.jobs.replaying import copy_events
from chalk.jobs.setting_up import EarlierSetup
from chalk.jobs.steps import Gate, Try
from chalk.protocol.errors import UsageError
from chalk.protocol.requests import Part, StepPlan
from chalk.snapshots import ContentStore, Damaged, Layer, restore, take
from chalk.snapshots.records import read_record, write_record


@dataclass
class Saved:
    """All that a snapshot's file holds."""

    task: str
    source: str
    """The folder that it was loaded from."""
    settings: dict[str, object]
    """Those that can change a score, and the backend."""
    seed: int
    messages: list[dict[str, object]]
    steps: list[dict[str, object]]
    """Those that had been graded."""
    instructions: str
    first_event: int
    end_event: int
    """Where in the transcript the step's turn began, and how far it had got, in bytes."""
    setup: Layer
    files: Layer
    given_row: dict[str, object] | None = None


class Snapshot:
    """A run as it was at one moment. It can be pickled, or made again from its `path`, for another process."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).resolve()
        self.saved = read_record(self.path, Saved)
        self.task = self.saved.task
        self.step = len(self.saved.steps) + 1
        self.lost = list(self.saved.files.lost)
        """The names of the processes that were alive. A run from the snapshot has only those that `setup()` starts.

        Declared services are not among them. They start again, with nothing of what they held.
        """
        self.not_kept = self.saved.files.what_is_missing()
        """What passed the size limit. Unless this is empty, no run can start from the snapshot."""

    def __repr__(self) -> str:
        return f"Snapshot({str(self.path)!r})"


class Forkable(Try):
    def __init__(self, run: Run, job: Job, gate: Gate | None = None) -> None:
        super().__init__(run, job, gate)
        self._marks_setup = True
        self._numbers = itertools.count(1)
        self._lasting_setup: Layer | None = None
        self._turns_in_step = 0

    async def _take_step(self, desk: Desk, index: int, step: StepPlan) -> None:
        self._turns_in_step = 0
        await super()._take_step(desk, index, step)

    async def _take_turn(self, desk: Desk, index: int, prompt: Prompt) -> Reply:
        self._turns_in_step += 1
        return await super()._take_turn(desk, index, prompt)

    async def snapshot(self, desk: Desk, prompt: Prompt, messages: list[dict[str, object]]) -> Snapshot:
        run = self._run
        keeper = self.keeper
        if self._turns_in_step > 1:
            raise UsageError(
                "A task with `play` can be forked only in its first turn, as no snapshot holds a coroutine."
            )
        with desk.clock.stopped():
            self._lasting_setup = self._lasting_setup or await keeper.lasting_setup(desk.sandbox)
            files = await take(desk.sandbox, keeper.shared, keeper.max_bytes, part=Part.SINCE_SETUP, with_shells=True)
        run.log.flush()
        saved = Saved(
            task=self._task.id,
            source=str(self._task.source or self._job.settings.project),
            settings=conditions_of(self._job.settings)["settings"] | {"backend": run.backend},
            seed=run.seed,
            messages=messages,
            steps=[dict(step) for step in run.steps],
            instructions=prompt.text,
            first_event=self._first_event,
            end_event=run.log.size,
            setup=self._lasting_setup,
            files=files,
            given_row=self._task.given_row,
        )
        path = run.log.dir / f"snapshot-{next(self._numbers)}.json"
        write_record(path, saved)
        return Snapshot(path)


class Fork(Forkable):
    def __init__(self, snapshot: Snapshot, run: Run, job: Job, gate: Gate | None = None) -> None:
        super().__init__(run, job, gate)
        self._saved = snapshot.saved
        self._parent = snapshot.path.parent
        self._store = ContentStore.beside(self._parent)
        self._first = len(snapshot.saved.steps)
        self._earlier_calls = 0
        self._earlier_setup = EarlierSetup(self._store, snapshot.saved.setup)
        self._sandboxes.roles.replay(self._parent)
        run.describe(steps=list(snapshot.saved.steps), forked_from=str(snapshot.path))

    async def _take_step(self, desk: Desk, index: int, step: StepPlan) -> None:
        if index < self._first:
            await self._task.course.before_turn(desk, index)
        else:
            await super()._take_step(desk, index, step)

    async def _start_step(self, index: int) -> None:
        if index == self._first:
            self._earlier_calls = await copy_events(self._parent, 0, self._saved.first_event, self._run.log)
        else:
            await super()._start_step(index)

    async def _take_turn(self, desk: Desk, index: int, prompt: Prompt) -> Reply:
        if index == self._first and not self._turns_in_step:
            await self._catch_up(desk, prompt)
        return await super()._take_turn(desk, index, prompt)

    async def _catch_up(self, desk: Desk, prompt: Prompt) -> None:
        saved = self._saved
        self._sandboxes.roles.stop_replaying()
        if prompt.text != saved.instructions:
            raise Damaged(f"The step of {saved.task} has other instructions than when the snapshot was taken.")
        await restore(desk.sandbox, self._store, [saved.setup, saved.files], with_attributes=True)
        calls = await copy_events(self._parent, saved.first_event, saved.end_event, self._run.log)
        desk.resume(self._earlier_calls + calls, calls)
