"""Whole runs against a scripted proctor that answers with whatever it likes."""

import asyncio
import gc
import json
import math
import random
import socket

import pytest

from chalk.protocol.channel import Channel
from chalk.sdk import Backend, Box, Ending, Job, Result, Runner, Settings, TaskSpec, read_events, run_job

STEP = {"instructions": "Go.", "solution": [{"tool": "bash"}, {"say": "Done."}], "keep_alive": False, "weight": 1}
STEP |= {"artifacts": None, "is_episode": False}
VITALS = {
    "printed": "",
    "memory": {"kills": 0, "met_limit": False},
    "hosts_disk_was_full": False,
    "student_filled_a_disk": False,
    "waits_for_a_named_pipe": False,
    "students_threads": 0,
    "dead_services": [],
    "slow_imports": [],
}
HONEST = {
    "ReadSteps": {"steps": [STEP, STEP | {"solution": "true"}], "printed": "", "workdir": "/workdir"},
    "Judge": {"outcome": {"value": 1, "details": None, "metrics": {"brief": 1}}, "vitals": VITALS},
    "ReadVitals": VITALS,
    "initialize": {},
    "tools/call": {"content": [{"type": "text", "text": "ok"}]},
}
ODD = [None, True, -1, 10**400, 1e308, math.nan, "", "../../escape", "\x1b[2J\ud800", [], {}, [None], [[]], {"type": 1}]


def spoiled(value, dice):
    """`value`, with one part of it replaced or left out."""
    if not value or not isinstance(value, dict | list) or dice.random() < 0.25:
        return dice.choice(ODD)
    copy, key = value.copy(), dice.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy[key] = spoiled(value[key], dice)
    if dice.random() < 0.2:
        del copy[key]
    return copy


class Scripted(Box):
    def __init__(self, ours, theirs, dice, rate):
        self.reader, self.writer = ours
        self.channel, self.raw, self.dice, self.rate = Channel(*theirs, host=False), theirs[1], dice, rate
        for name in (
            "Start",
            "SetEnv",
            "PutFiles",
            "Listen",
            "BeginTask",
            "SetUpTask",
            "ReadSteps",
            "Judge",
            "ReadVitals",
            "BeginTurn",
            "EndTurn",
        ):
            self.channel.handlers[name] = lambda stream, name=name, **_: self.answer(HONEST.get(name))
        self.channel.handlers |= {"ServeTools": self.mcp, "RunCommand": self.run}
        self.serving = asyncio.create_task(self.channel.serve())

    async def answer(self, honest):
        if self.dice.random() >= self.rate:
            return honest
        match self.dice.randrange(8):
            case 0:
                self.raw.write(self.dice.randbytes(9))
            case 1:
                self.channel.close("Gone.")
            case 2:
                raise ValueError("\x1b]0;owned\x07")
            case 3:
                service = self.dice.choice(["ReadTranscript", "AskPlugin", "Connect", "ReportCall", "os.system"])
                await (await self.channel.open(service)).send_json(self.dice.choice(ODD))
        return spoiled(honest, self.dice)

    async def mcp(self, stream, **_):
        async for raw in stream:
            if "id" in (request := json.loads(raw)):
                result = await self.answer(HONEST.get(request.get("method")))
                await stream.send_json({"id": request["id"], "result": result})
        return Channel.STREAMED

    async def run(self, stream, **_):
        odd = self.dice.random() < self.rate
        for message in self.dice.choices([b"", b"\3", b"\7x", b"\1\xff"], k=2) if odd else [b"\1ok", b"\3\0"]:
            await stream.send(message)
        return Channel.STREAMED

    async def remove(self):
        await self.serving
        return Ending()


class Hostile(Backend):
    uses_this_machine = False
    seed, rate = 0, 0.0

    async def prepare(self, spec):
        pass

    async def probe(self):
        return []

    async def start(self, spec):
        ends = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        return Scripted(*ends, random.Random(self.seed), self.rate)


@pytest.fixture
def runs(tmp_path):
    settings = Settings.load(tmp_path, backend="hostile", agent="solution", retries=0)
    logged = []

    async def main(count, rate):
        asyncio.get_running_loop().set_exception_handler(lambda _, context: logged.append(context))
        results, backend = [], Hostile(settings)
        async with Runner(settings) as runner:
            runner.backend = lambda _: backend
            for backend.seed in range(count):
                backend.rate = rate
                job = Job(TaskSpec("task", "no:Task", image="none"), settings, tmp_path / f"runs/all/{backend.seed}")
                results.append(await asyncio.wait_for(run_job(runner, job), 60))
            await asyncio.sleep(0.05)
            assert len(asyncio.all_tasks()) == 1
        gc.collect()
        assert logged == []
        return results

    return lambda count, rate: asyncio.run(main(count, rate))


def test_the_scripted_proctor_can_be_honest(runs):
    assert [(result.score, result.error) for result in runs(1, 0)] == [(1, None)]


def test_the_host_survives_a_hostile_proctor(runs, tmp_path):
    results = runs(1000, 0.12)
    for number, result in enumerate(results):
        folder = tmp_path / f"runs/all/{number}"
        assert (result.score is None) == bool(result.error), result
        assert result.score is None or math.isfinite(result.score), result
        assert Result.read(folder).score == result.score
        assert list(read_events(folder))[-1]["type"] == "run_end"
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} == {"events.jsonl", "result.json"}
    assert {result.status for result in results} == {"scored", "error"}
