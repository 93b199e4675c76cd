"""`chalk audit` on episodes, and on tools that report faults."""

import json

import pytest

EPISODE = """
    def setup(self):
        self.word = os.urandom(8).hex()

    async def play(self, episode):
        await episode.ask("Hello.", solution="echo Hello.")
        attempt = await episode.ask(f"Say {self.word} backwards.", solution=f"echo {self.word[::-1]}")
        is_right = CHECK
        await episode.ask("Goodbye.", solution="true")
        return is_right
"""
LOOKUP = """
from fastmcp.tools import ToolResult
from chalk import EnvironmentFault

def look_up(row: int) -> ToolResult:
    "Look a row up."
    try:
        return ToolResult(content=["a", "b"][row])
    except IndexError:
        raise FAILURE("no such row") from None
"""


def findings(project, status):
    report = json.loads(project.chalk("audit", "--backend", "local", "--json", status=status).stdout)
    return [(finding["check"], finding["step"]) for finding in report["findings"]]


@pytest.mark.parametrize(
    ("check", "found"), [("attempt.answer == self.word[::-1]", []), ("attempt.answer != ''", [("junk", 2)])]
)
def test_an_episode_is_cheated_at_each_turn(project, check, found):
    project.task(EPISODE.replace("CHECK", check))
    assert findings(project, status=len(found))[:1] == found


@pytest.mark.parametrize(("failure", "found"), [("ValueError", []), ("EnvironmentFault", [("provoke", 1)])])
def test_a_fault_that_an_argument_causes_is_found(project, failure, found):
    project.write("src/environment/tools/look_up.py", LOOKUP.replace("FAILURE", failure))
    project.task("tools = ['bash', 'look_up']")
    assert findings(project, status=len(found)) == found
