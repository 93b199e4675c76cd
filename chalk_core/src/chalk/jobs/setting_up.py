"""From a fresh sandbox to one that is ready for a task's first step."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from chalk.engine.contracts.task import TaskSpec
from chalk.engine.contracts.transport import GitTransport
from chalk.engine.sandbox import Sandbox
from chalk.protocol import layout
from chalk.protocol.errors import Fault
from chalk.protocol.requests import BeginTask, ReadSteps, SetUpTask, StepPlan
from chalk.snapshots import ContentStore, Layer, mark_base, restore
from chalk.snapshots.built import Built

if TYPE_CHECKING:
    from chalk.jobs.services.running import RunningServices


@dataclass(frozen=True)
class EarlierSetup:
    """The state that the same task's `setup()` left in another sandbox."""

    store: ContentStore
    layer: Layer


async def set_up(
    sandbox: Sandbox,
    task: TaskSpec,
    transport: GitTransport | None,
    seed: int,
    *,
    like: EarlierSetup | None = None,
    marks_setup: bool = False,
    services: "RunningServices | None" = None,
) -> list[StepPlan]:
    """With `like`, `setup()` runs all the same, for what no file holds, and the files are then made as they were."""
    seconds = task.limits.setup_seconds
    built = sandbox.spec.built
    if built:
        await _restore_built(sandbox, Built(built))
    # The answers are part of the base, so that a regrade gets today's.
    if task.root_data:
        await sandbox.upload(task.root_data, layout.ROOT_DATA, root=True, private=True, skip=layout.NOT_DATA)
    await sandbox.ask(BeginTask(has_venv(sandbox), bool(built)), seconds, "make the student's venv")
    if not built:
        await deliver_students_files(sandbox, task, transport)
    if services:
        await services.start(seconds)
    await sandbox.ask(SetUpTask(task.target, task.row, seed, task.known_tools), seconds, "finish the task's setup")
    if like:
        await restore(sandbox, like.store, [like.layer], with_attributes=True)
    steps = await sandbox.read_steps(ReadSteps(marks_setup), seconds)
    if not steps:
        raise Fault("The task has no steps.")
    return steps


def has_venv(sandbox: Sandbox) -> bool:
    return any(mount.target == layout.JUDGE_VENV for mount in sandbox.spec.mounts)


async def deliver_students_files(sandbox: Sandbox, task: TaskSpec, transport: GitTransport | None) -> None:
    if transport:
        await transport.deliver(sandbox)
    if task.student_data:
        await sandbox.upload(task.student_data, sandbox.spec.workdir, root=True, skip=layout.NOT_DATA)


async def _restore_built(sandbox: Sandbox, built: Built) -> None:
    layers = [built.elsewhere()]
    if not any(disk.base for disk in sandbox.spec.ram_disks):
        layers.append(built.workdir())
    if any(layer.pages for layer in layers):
        await mark_base(sandbox)
        await restore(sandbox, built.store, layers)


async def upload_for_judge(sandbox: Sandbox, task: TaskSpec, index: int) -> None:
    """The first upload to each place replaces whatever the student has put there."""
    if not task.judge_data:
        return
    cleared = set()
    for upload in task.judge_data[index]:
        await sandbox.upload(upload.source, upload.target, root=True, replace=upload.target not in cleared)
        cleared.add(upload.target)
