"""Keeping one try's work: the state after setup, and what each judge was given."""

import contextlib
from collections.abc import Iterator, Sequence

from chalk.engine.contracts.agent import Prompt, Reply
from chalk.engine.contracts.task import Job
from chalk.engine.run import Run
from chalk.engine.sandbox import Sandbox
from chalk.engine.settings import Settings, parse_size
from chalk.jobs.setting_up import EarlierSetup
from chalk.protocol.errors import Fault, SandboxLost, UsageError, describe
from chalk.protocol.requests import Part, StepPlan
from chalk.runtime.digests import digest
from chalk.snapshots import ContentStore, KeptTurn, KeptWork, Layer, take

_DRAFT = ".work-draft"


def keeps_work(settings: Settings) -> bool:
    """Raises `UsageError` for settings that make no sense."""
    parse_size(settings.keep_size)
    keep = settings.keep or "none"
    if keep not in ("all", "failed", "none"):
        raise UsageError(f"keep must be all, failed or none, not {keep!r}.")
    return keep != "none"


class Keeper:
    """A failure to keep the work changes no score. The result says what was not kept."""

    def __init__(self, run: Run, job: Job) -> None:
        self.is_keeping = keeps_work(job.settings)
        self.max_bytes = parse_size(job.settings.keep_size)
        self.shared = ContentStore.beside(job.dir)
        self.draft = ContentStore(self.shared.folder, job.dir / _DRAFT)
        """For what may not outlast the run."""
        self._run = run
        self._job = job
        self._store = self.shared if job.settings.keep == "all" else self.draft
        self._work: KeptWork | None = None
        self._setup: EarlierSetup | None = None
        self._not_kept: list[str] = []
        KeptWork.remove(job.dir)  # An earlier try may have left one.

    async def keep_setup(self, sandbox: Sandbox, steps: Sequence[StepPlan]) -> None:
        if any(step.artifacts is not None for step in steps):
            await self._take_setup(sandbox)
        elif self.is_keeping:
            with self._noting_failure():
                await self._take_setup(sandbox)

    async def _take_setup(self, sandbox: Sandbox) -> None:
        layer = await take(sandbox, self._store, self.max_bytes, part=Part.SETUP)
        self._setup = EarlierSetup(self._store, layer)
        spec = sandbox.spec
        source = self._job.task.source or self._job.settings.project
        built = str(spec.built) if spec.built else None
        self._work = KeptWork(str(source), sandbox.workdir, built, layer, turns=[], is_spoiled=False)
        self._work.given_row = self._job.task.given_row
        if layer.is_cut_short:
            self._not_kept.append("files of the task's own that were too many or too deep to list")

    @property
    def setup(self) -> EarlierSetup:
        assert self._setup, "only a task with artifacts is sure to have it"
        return self._setup

    async def lasting_setup(self, sandbox: Sandbox) -> Layer:
        """The state after setup, with its contents in `shared`, however long ago that state was."""
        if self._setup and self._store is self.shared:
            return self._setup.layer
        return await take(sandbox, self.shared, self.max_bytes, part=Part.SETUP, is_late=True)

    async def keep_turn(self, sandbox: Sandbox, index: int, prompt: Prompt, reply: Reply, first_event: int) -> None:
        if not (self.is_keeping and self._work):
            return
        end_event = self._run.log.size
        with self._noting_failure():
            files = await take(sandbox, self._store, self.max_bytes, part=Part.SINCE_SETUP)
            turn = KeptTurn(
                index + 1, digest(prompt.text), reply.text, str(reply.stop_reason), first_event, end_event, files
            )
            self._work.turns.append(turn)
            self._not_kept += files.what_is_missing()

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except SandboxLost:
            raise
        except (Fault, OSError) as error:
            self._run.record_bug(error)
            self._not_kept.append(f"the work from step {len(self._run.steps) + 1} on ({describe(error)})")
            self.is_keeping = False

    def finish(self, *, has_failed: bool, is_spoiled: bool) -> None:
        """For the try that the result is of."""
        keep = self._job.settings.keep
        if keep != "all" and not (keep == "failed" and has_failed):
            return
        has_kept_work = False
        if self._work:
            self._work.is_spoiled = is_spoiled
            try:
                self._store.commit()
                self._work.write(self._job.dir)
                has_kept_work = bool(self._work.turns)
            except OSError as error:
                self._not_kept.append(f"any of the work ({describe(error)})")
        self._run.describe(has_kept_work=has_kept_work, not_kept=list(dict.fromkeys(self._not_kept)))
