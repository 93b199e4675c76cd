"""What a tool records in its module is part of a snapshot."""

import asyncio
import json

import pytest

import chalk

TOOL = """
from fastmcp.tools import ToolResult

def pay(amount: int) -> ToolResult:
    "Pay."
    from environment import bank

    bank.PAID.append(amount)
    bank.account.balance -= amount
    bank.calls += 1
    return ToolResult(content="paid")
"""
BANK = """
from types import SimpleNamespace

FEE = {fee}
PAID = []
account = same_account = SimpleNamespace(balance=100)
calls = 0
"""
TASK = """
    tools = ["pay"]

    @property
    def steps(self):
        return [Step("Pay.", self.judge, solution=[{"tool": "pay", "arguments": {"amount": 30}}])]

    def judge(self, attempt):
        from environment import bank

        return Score(1, [bank.PAID, bank.same_account.balance, bank.calls, bank.FEE])
"""


@pytest.fixture
def shop(project):
    project.write("src/environment/tools/pay.py", TOOL)
    project.write("src/environment/bank.py", BANK.format(fee=1))
    return project.task(TASK)


def test_a_regrade_has_the_old_records_and_todays_constants(shop):
    (old,) = shop.run("--backend", "local")
    shop.write("src/environment/bank.py", BANK.format(fee=22))
    new = json.loads(shop.chalk("regrade", old["dir"], "--json").stdout)
    assert old["steps"][0]["details"] == [[30], 70, 1, 1]
    assert new["steps"][0]["details"] == [[30], 70, 1, 22]


def test_a_forks_tool_goes_on_from_its_records(shop):
    async def main():
        start = "example"
        for amount in (1, 2, 3):
            async with chalk.open_run(start, project=shop.root, backend="local") as run:
                await run.call("pay", {"amount": amount})
                start = await run.snapshot()
                result = await run.end_step()
        return result.steps[0]["details"]

    assert asyncio.run(main()) == [[1, 2, 3], 94, 3, 1]
