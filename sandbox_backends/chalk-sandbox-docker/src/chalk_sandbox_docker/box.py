"""One sandbox's container, from its creation to its removal."""

import asyncio
import contextlib

from chalk.sdk import Box, ChalkError, Ending, Fault, SandboxSpec, runtime
from chalk_sandbox_docker import container
from chalk_sandbox_docker.attach import Attachment
from chalk_sandbox_docker.engine import Engine
from chalk_sandbox_docker.janitor import Janitor

_RLIMIT_NPROC = 6  # as Linux numbers it, which this machine need not be


class ContainerBox(Box):
    def __init__(
        self, engine: Engine, spec: SandboxSpec, living: dict[str, "ContainerBox"], witness: runtime.OomWitness
    ) -> None:
        self._engine = engine
        self._quota = spec.quota
        self._living = living
        self._witness = witness
        self._name = container.name_for(spec)
        self._id = ""
        self._streams: Attachment | None = None
        self._overfull = False
        self.held = contextlib.ExitStack()
        """It is closed once the container is gone."""
        self.limits_memory = "Memory" in engine.limits
        if "PidsLimit" not in engine.limits:
            self.student_rlimits = {_RLIMIT_NPROC: spec.quota.processes}

    async def launch(self, config: dict[str, object], janitor: Janitor) -> None:
        """A request cannot be taken back, so a cancelled launch lets it finish and then removes what it made."""

        async def undo() -> None:
            await asyncio.gather(launching, return_exceptions=True)
            await self.remove()

        launching = asyncio.create_task(self._launch(config, janitor))
        try:
            await asyncio.shield(launching)
        except BaseException:
            await asyncio.shield(undo())
            raise

    async def _launch(self, config: dict[str, object], janitor: Janitor) -> None:
        engine = self._engine
        self._living[self._name] = self
        try:
            with janitor.creating():
                self._id = (await engine.call(engine.api.create_container_from_config, config, self._name))["Id"]
        except Fault as error:
            if "source path does not exist" in str(error):
                raise Fault(
                    f"{error}. If the engine cannot see this machine's files, set host_mounts = false."
                ) from None
            raise
        with engine.translating():
            self._streams = await Attachment.open(engine, self._name)
        self.reader = self._streams.reader
        self.writer = self._streams.writer
        await engine.call(engine.api.start, self._name)
        self._witness.watch(self._id, is_on_this_kernel=engine.relies_on_this_kernel)

    async def measure_disk(self) -> None:
        with contextlib.suppress(ChalkError):
            self.check_disk(await self._engine.call(self._engine.written_by, self._id))

    async def cpu_seconds(self) -> float | None:
        with contextlib.suppress(ChalkError, KeyError):
            return await self._engine.call(self._engine.cpu_seconds, self._id)
        return None

    def check_disk(self, written: int) -> None:
        if written > self._quota.disk and self._streams:
            self._overfull = True
            self.writer.transport.abort()

    async def remove(self) -> Ending:
        engine = self._engine
        streams = self._streams
        out_of_memory = False
        # A proctor that lived to the end has reported its own cgroup's record, which says more.
        has_record = self.limits_memory and not (streams and streams.hung_up)
        machine_ran_out = self._witness.machine_ran_out(self._id) and not has_record
        outlived_every_kill = self._witness.rules_out(self._id)
        if streams:
            self.writer.transport.abort()
        # With the engine gone there is nothing more to learn or do, and the janitor tries once more at the end.
        with contextlib.suppress(ChalkError):
            if streams and streams.hung_up and not outlived_every_kill:
                out_of_memory = await engine.call(engine.ran_out_of_memory, self._name)
        with contextlib.suppress(ChalkError):
            await engine.call(engine.remove, self._name)
            self._living.pop(self._name, None)
        self.held.close()
        if self._overfull:  # like memory, it is a limit that the student ran into
            return Ending(True, f"It wrote more than {self._quota.disk >> 20} MiB outside its RAM disks.")
        said = ""
        if out_of_memory:
            said = "It ran out of memory."
        elif streams:
            said = streams.errors.decode(errors="replace")
        return Ending(out_of_memory, said, None, machine_ran_out)
