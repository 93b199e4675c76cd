"""What the witness makes of a kill for memory, on a made-up machine that is never seen to be short."""

import asyncio
from types import SimpleNamespace

import pytest

from chalk.runtime import oom


@pytest.mark.parametrize("looks_again", [False, True], ids=["asked at once", "asked after the next look"])
@pytest.mark.parametrize(("gap_s", "kills", "is_suspected"), [(5, 1, True), (0, 1, False), (5, 0, False)])
def test_a_kill_while_it_could_not_look_may_be_the_machines(monkeypatch, gap_s, kills, is_suspected, looks_again):
    machine = SimpleNamespace(now=0, kills=7)
    looked = asyncio.Event()

    def free_memory():
        looked.set()
        return 10 << 30

    monkeypatch.setattr(oom, "time", SimpleNamespace(monotonic=lambda: machine.now))
    monkeypatch.setattr(oom, "kernel_kills", lambda: machine.kills)
    monkeypatch.setattr(oom, "free_memory", free_memory)

    async def watch():
        witness = oom.OomWitness()
        witness.watch("a sandbox", is_on_this_kernel=True)
        machine.now += gap_s
        machine.kills += kills
        if looks_again:
            await looked.wait()
        return witness.machine_ran_out("a sandbox")

    assert asyncio.run(watch()) is is_suspected
