"""A trainer that knows only OpenEnv's own clients: python openenv_trainer.py URL RUNS"""

import asyncio
import json
import os
import sys

from openenv.core import GenericEnvClient, MCPToolClient
from openenv.core.env_server import Action

URL = sys.argv[1]
RUNS = int(sys.argv[2])
HOW = {
    "headers": {"Authorization": f"Bearer {os.environ['CHALK_SERVER_TOKEN']}"},
    "connect_timeout_s": 280,
    "message_timeout_s": 280,
    "websocket_ping_timeout_s": None,
}


class EndStep(Action):
    type: str = "end_step"


async def one_of_many(number, all_are_open):
    async with GenericEnvClient(URL, **HOW) as env:
        await env.reset(task_id="example", seed=number)
        await all_are_open.wait()
        command = f"echo {42 if number % 2 else 0} > answer.txt"
        await env.step({"type": "call_tool", "tool_name": "bash", "arguments": {"command": command}})
        ended = await env.step({"type": "end_step"})
        assert ended.done
        return ended.reward


async def through_mcp():
    async with MCPToolClient(URL, **HOW) as env:
        assert (await env.reset(task_id="example")).observation.instructions == "Write 42 to answer.txt."
        assert await env.has_tool("bash")
        assert await env.call_tool("bash", command="echo 42 | tee answer.txt") == "42\n"
        return (await env.step(EndStep())).reward


async def with_a_fault():
    async with GenericEnvClient(URL, **HOW) as env:
        await env.reset(task_id="broken")
        try:
            return (await env.step({"type": "end_step"})).reward
        except RuntimeError as error:
            return str(error)


async def main():
    all_are_open = asyncio.Barrier(RUNS)
    many = await asyncio.gather(*(one_of_many(number, all_are_open) for number in range(RUNS)))
    print(json.dumps({"many": many, "mcp": await through_mcp(), "fault": await with_a_fault()}))


asyncio.run(main())
