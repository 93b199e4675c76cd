"""`play(episode)`: a task that reacts to its student."""

import asyncio
import json

import pytest

import chalk
from chalk.testing import events

GUESSING = """
    def setup(self):
        import secrets
        self.secret = secrets.randbelow(8)

    async def play(self, episode):
        hint = "Guess a number below 8, and write it to guess."
        for guesses in range(1, 4):
            attempt = await episode.ask(hint, solution=f"echo {self.secret if guesses == 2 else 9} > guess")
            guess = int(attempt.read_text("guess"))
            if guess == self.secret:
                return Score(1, metrics={"guesses": guesses})
            hint = "Lower." if guess > self.secret else "Higher."
        return 0
"""


def command(line):
    return {"agent": "command", "agent_options": {"run": line}}


def regrade(project, old, status=0):
    return json.loads(project.chalk("regrade", old["dir"], "--json", status=status).stdout)


def test_an_episode_is_one_step_with_as_many_turns_as_it_asks_for(classroom, project):
    result = classroom.run(project.task(GUESSING))
    assert (result.score, result.metrics, len(result.steps)) == (1, {"guesses": 2}, 1), result
    assert [event["text"] for event in events(result, "message")][1:] == ["Lower."]


@pytest.mark.parametrize(
    ("work", "stop_reason"), [("true", "finished"), ("echo many > guess", "unreadable"), ("echo 9 > guess", "finished")]
)
def test_wrong_missing_or_unreadable_work_scores_zero(local, project, work, stop_reason):
    result = local.run(project.task(GUESSING), **command(work))
    assert (result.score, result.stop_reason) == (0, stop_reason), result


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("return 1", "must ask the student something"),
        ("await episode.ask(3)", "takes text, not int"),
        ("await episode.ask('Go.', solution=3)", "must be a list of script entries"),
        ("await episode.ask('Go.'); return undefined", "NameError"),
        ("await episode.ask('Go.')", "it returned None"),
        ("await __import__('asyncio').gather(episode.ask('A'), episode.ask('B'))", "one turn at a time"),
    ],
)
def test_a_mistake_in_play_is_an_error_that_names_it(local, project, body, error):
    result = local.run(project.task(f"async def play(self, episode): {body}"), agent="none")
    assert result.score is None
    assert error in result.error


def test_a_task_with_steps_may_have_a_method_called_play(local, project):
    project.task("async def play(self, move): return 0\nsteps = [Step('Go.', lambda attempt: 1)]")
    assert local.run(project, agent="none").score == 1


def test_limits_hold_for_each_turn_and_processes_live_only_on_request(local, project):
    project.task("""
        limits = Limits(tool_calls=1)

        async def play(self, episode):
            calls = [{"tool": "bash", "arguments": {"command": "sleep 600 & echo $! > pid"}}] * 2
            seen = []
            for keep_alive in (True, False):
                attempt = await episode.ask("Go.", solution=calls, keep_alive=keep_alive)
                seen.append([attempt.stop_reason, attempt.run("kill -0 $(cat pid)").ok])
            return Score(1, seen)
    """)
    result = local.run(project)
    assert result.steps[0]["details"] == [["tool_call_limit", True], ["tool_call_limit", False]]
    assert result.stop_reason == "tool_call_limit"


def test_open_run_takes_each_turn_and_forks_the_first(project):
    async def main():
        async with chalk.open_run("example", project=project.root, backend="local") as parent:
            await parent.call("bash", {"command": "echo 9 > guess"})
            snapshot = await parent.snapshot()
        async with chalk.open_run(snapshot) as run:
            second = await run.end_step()
            with pytest.raises(chalk.ChalkError, match="only in its first turn"):
                await run.snapshot()
            await run.call("bash", {"command": "echo -1 > guess"})
            third = await run.end_step()
            return second.instructions, third.instructions, (await run.end_step()).score

    project.task(GUESSING)
    assert asyncio.run(main()) == ("Lower.", "Higher.", 0)


def test_a_regrade_plays_the_kept_turns_again(project):
    (old,) = project.task(GUESSING).run("--backend", "local")
    assert regrade(project, old)["score"] == 1
    assert project.chalk("shell", old["dir"], "-c", "cat guess").stdout.strip() != "9"
    project.task(GUESSING.replace("Score(1,", "Score(1 / guesses,"))
    assert regrade(project, old)["score"] == 0.5
    project.task(GUESSING.replace('"Lower."', '"It is odd."'))
    assert "`play` now asks what the student's kept turns do not answer" in regrade(project, old, status=1)["error"]


BOARD = """
class Board:
    moves = 0

current = None
"""
MOVE = """
from fastmcp.tools import ToolResult
from environment import board

def move() -> ToolResult:
    "Make a move."
    board.current.moves += 1
    return ToolResult(content="moved")
"""


def test_a_regrade_brings_back_what_play_shares_with_its_tools(project):
    project.write("src/environment/board.py", BOARD)
    project.write("src/environment/tools/move.py", MOVE)
    project.task("""
        tools = ["move"]

        async def play(self, episode):
            from environment import board
            game = board.current = board.Board()
            for _ in range(2):
                game.moves *= 10
                await episode.ask("Move.", solution=[{"tool": "move"}])
            return game.moves
    """)
    (old,) = project.run("--backend", "local")
    assert old["score"] == regrade(project, old)["score"] == 11
