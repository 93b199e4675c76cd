"""The adapters on real sandboxes, called as their trainers call them. real_trainers.py has the trainers themselves."""

import asyncio
import inspect
import json

import pytest
from support import REPOSITORY

from chalk import blocking
from chalk.sdk import Fault, UsageError
from chalk.testing import events
from chalk_train import plain_text
from chalk_train.examples import examples
from chalk_train.rollout import Rollout, score_of
from chalk_train.trl import Tasks

SOLVE = {"command": "echo 42 > answer.txt"}


def started(tasks, row, count):
    """A group's environments, and their first instructions."""
    group = [tasks.environments[row["environment"]]() for _ in range(count)]
    return group, [environment.reset(**row) for environment in group]


def tools_of(environment):
    names = [name for name, _ in inspect.getmembers(type(environment), inspect.isfunction) if name[0] != "_"]
    methods = [getattr(environment, name) for name in names if name != "reset"]
    return {method.__name__: method for method in methods}


def saying(*answers):
    return [[{"role": "assistant", "content": answer}] for answer in answers]


def test_a_group_shares_a_seed_that_every_process_agrees_on(project):
    project.task("""
        @property
        def steps(self):
            import random
            secret = str(random.random())
            return [Step(secret, lambda attempt: attempt.answer == secret)]
    """)
    tasks = Tasks(project.root, repeats=2)
    assert tasks.rows == Tasks(project.root, repeats=2).rows
    group, secrets = started(tasks, tasks.rows[0], 2)
    others, (other_secret,) = started(tasks, tasks.rows[1], 1)
    assert secrets[0] == secrets[1] != other_secret
    assert tasks.reward(saying(secrets[0], "no", other_secret), group + others) == [1, 0, 1]


def test_trl_gets_none_for_a_fault_and_the_steps_left_are_graded(two_steps):
    tasks = Tasks(two_steps.root, multi_step=True)
    (row,) = tasks.rows
    assert row["prompt"] == [{"role": "system", "content": "Be brief."}, {"role": "user", "content": ""}]
    group, _ = started(tasks, row, 3)

    async def play(environment, finishes):
        tools = tools_of(environment)
        calls = [tools["bash"](**SOLVE), *[tools["finish_step"]() for _ in range(finishes)]]
        return await asyncio.gather(*calls)

    assert asyncio.run(play(group[0], 1))[1] == "Say the word."
    asyncio.run(play(group[1], 1))
    asyncio.run(play(group[2], 0))
    assert tasks.reward(saying("word", "break", "word"), group) == [1, None, 0.5]


def test_trl_is_stopped_by_steps_that_it_cannot_reach_and_by_a_task_that_never_scores(two_steps):
    tasks = Tasks(two_steps.root)
    with pytest.raises(UsageError, match="multi_step=True"):
        tasks.reward(saying("Done."), started(tasks, tasks.rows[0], 1)[0])
    tasks = Tasks(two_steps.task("def setup(self): raise OSError('no disk')", id="broken").root, "broken")
    with pytest.raises(Fault, match=r"first batch.*no disk"):
        tasks.reward(saying("Done."), started(tasks, tasks.rows[0], 1)[0])


def test_given_rows_are_all_checked_before_training(project):
    project.task("def judge(self, attempt): return self.row['score']")
    with pytest.raises(UsageError, match="lacks `score`"):
        Tasks(project.root, "example", rows=[{"score": 1}, {"scroe": 1}])
    tasks = Tasks(project.root, "example", rows=[{"score": 0.5}])
    assert tasks.reward(saying(""), started(tasks, tasks.rows[0], 1)[0]) == [0.5]


def test_a_conversation_takes_every_step_and_survives_bad_arguments(two_steps):
    def calling(arguments):
        return {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "bash", "arguments": arguments}}]}

    script = [calling("{"), calling(json.dumps(SOLVE)), {"content": "Done."}, {"content": "word"}]
    shown = []

    async def ask(messages, tools):
        assert [tool["function"]["name"] for tool in tools] == ["bash"]
        shown.append(messages[-1]["content"])
        return script.pop(0)

    episode = blocking.wait(Rollout.start(examples(two_steps.root)[0].run))
    blocking.wait(episode.converse(ask, None))
    assert shown[:2] == ["Write 42 to answer.txt.", "The arguments must be a JSON object."]
    assert shown[3] == "Say the word."
    assert score_of(episode.result) == 1
    assert [event["is_error"] for event in events(episode.result, "tool_result")] == [True, False]


def test_tools_in_plain_text_and_no_score_is_no_zero(two_steps):
    episode = blocking.wait(Rollout.start(examples(two_steps.root)[0].run))
    system, user = plain_text.opening(episode, "Be brief.")
    assert system["content"].startswith("Be brief.") and '"name": "bash"' in system["content"]
    assert user["content"] == "Write 42 to answer.txt."

    def replies(text):
        return [reply["content"] for reply in blocking.wait(plain_text.respond_to(episode, text))]

    call = json.dumps({"name": "bash", "arguments": {"command": "echo hello"}})
    greeting, refusal = replies(f"First <tool_call>{call}</tool_call> <tool_call>[1")
    assert greeting.startswith("<tool_response>\nhello") and "JSON object" in refusal
    assert replies("Done.") == ["Say the word."]
    assert replies("break") == []
    with pytest.raises(Fault, match="has no score"):
        score_of(episode.result)


def test_an_episode_goes_on_when_a_tool_ends_its_turn(project):
    project.write(
        "src/environment/tools/submit.py",
        """
        import chalk
        from fastmcp.tools import ToolResult

        def submit() -> ToolResult:
            "Hand in the work."
            raise chalk.EndStep()
        """,
    )
    project.write(
        "src/environment/tasks/chat.py",
        """
        from chalk import Task

        class Chat(Task):
            id = "chat"
            tools = ["submit"]

            async def play(self, episode):
                await episode.ask("Submit.")
                return (await episode.ask("Say the word.")).answer == "word"
        """,
    )
    episode = blocking.wait(Rollout.start(examples(project.root)[0].run))
    submit = {"tool_calls": [{"id": "c", "function": {"name": "submit", "arguments": ""}}]}
    assert blocking.wait(episode.respond_to(submit))[-1] == {"role": "user", "content": "Say the word."}
    assert blocking.wait(episode.respond_to({"content": "word"})) == []
    assert score_of(episode.result) == 1


def test_the_manuals_loop(project):
    page = (REPOSITORY / "docs/training.md").read_text()
    exec(page.partition("## Your own loop\n\n```python")[2].partition("```")[0], names := {})
    assert list(names["rewards"](project.task().root, lambda run: run.call("bash", SOLVE).text)) == [1]
