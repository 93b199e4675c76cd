"""What every agent must do. Subclass one of these in a test file, and set `agent`.

`AgentContract` is for an agent that calls a model, and `CliAgentContract` adds what holds for one that runs in the
sandbox. An agent with no model takes `BasicAgentContract`, and says in `teach` how it is told what to do.
"""

import asyncio
import dataclasses
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from chalk.sdk import (
    EVENTS,
    Identity,
    Prompt,
    Reply,
    Result,
    Run,
    UsageError,
    make_agent,
    registry,
    run_job,
    task_spec,
    ticket_spec,
)
from chalk.testing.classroom import Classroom
from chalk.testing.contract import Contract
from chalk.testing.moves import Answer, Move, Shell, Use, offered_tools, reply_for
from chalk.testing.projects import Project, events, wait_until
from chalk_gateway import testing
from chalk_gateway.testing import Error, Say, ScriptedModel, Seen, Stall

Play = Callable[..., Result]
Converse = Callable[..., list[Reply]]
SOLVE = Shell("echo 42 > answer.txt")

_MODELS = {"anthropic": "anthropic/claude-sonnet-4-5", "openai": "openai/gpt-5"}
_TOOL = '''
from fastmcp.tools.tool import ToolResult
from chalk import ProtectedStore

def hand_in(word: str) -> ToolResult:
    """Hand in a word."""
    ProtectedStore().write("word", word)
    return ToolResult(content="Received.")
'''
_TOOL_TASK = """
tools = ["bash", "hand_in"]
def judge(self, attempt):
    return super().judge(attempt) and ProtectedStore().read("word") == "slate"
"""
_TWO_STEPS = """
@property
def steps(self):
    return [Step("The first step.", self.judge), Step("The second step.", lambda it: it.answer == "Both are done.")]
"""
_EPISODE = """
tools = ["bash", "hang_up"]

async def play(self, episode):
    first = await episode.ask("Hang up.")
    second = await episode.ask(f"You stopped with {first.stop_reason}.")
    return Score(1, [first.stop_reason, second.answer])
"""
_HANG_UP = """
from fastmcp.tools import ToolResult
from chalk import EndStep

def hang_up() -> ToolResult:
    "End the call."
    raise EndStep("The line is dead.")
"""


class BasicAgentContract(Contract):
    agent: str
    """The name that `--agent` takes."""

    def teach(self, moves: Sequence[Move], work: Project, model: ScriptedModel) -> Mapping[str, Any]:
        """Arrange for the agent to make `moves`, and return the settings that this needs."""
        raise NotImplementedError

    @pytest.fixture
    def work(self, tmp_path: Path) -> Project:
        return Project(tmp_path / "project").task()

    @pytest.fixture
    def model(self, monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> Iterator[ScriptedModel]:
        """The only model in reach: no key or setting of this machine's is used."""
        for name in [name for name in os.environ if re.match(r"CHALK_|ANTHROPIC_|CLAUDE_|OPENAI_|OTEL_", name)]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
        with ScriptedModel() as model:
            for name, value in (model.env("anthropic") | model.env("openai")).items():
                monkeypatch.setenv(name, value)
            yield model

    @pytest.fixture
    def play(self, room: Classroom, work: Project, model: ScriptedModel) -> Play:
        """Gives a whole run of `work`, in which the student makes the moves given."""

        def play(*moves: Move, identity: Identity = Identity.TASK, **settings: Any) -> Result:
            job = room.job(work, agent=self.agent, **{**self.teach(moves, work, model), **settings})
            job = dataclasses.replace(job, task=dataclasses.replace(job.task, identity=identity))
            return room.wait(run_job(room.runner, job))

        return play

    def test_it_solves_a_task_with_a_shell_and_a_custom_tool(self, work: Project, play: Play) -> None:
        work.task(_TOOL_TASK).write("src/environment/tools/hand_in.py", _TOOL)
        tidy = Shell('[ "$(ls -A | grep -vx .venv)" ] || echo 42 > answer.txt')  # none of its own files is in the work
        result = play(Use("hand_in", {"word": "slate"}), tidy, "Done.")
        assert (result.score, result.stop_reason) == (1, "finished"), result
        assert events(result, "message")[-1]["text"] == "Done."
        assert [call["tool"] for call in events(result, "tool_call")].count("hand_in") == 1

    def test_it_has_only_the_students_rights(self, work: Project, play: Play) -> None:
        work.write("root_data/key", "42")
        result = play(Shell("[ $(id -u) != 0 ] && ! cat /root_data/key && echo 42 > answer.txt"), "Done.")
        assert result.score == 1, result

    def test_it_works_where_the_student_is_root(self, play: Play) -> None:
        result = play(Shell("[ $(id -u) = 0 ] && echo 42 > answer.txt"), "Done.", identity=Identity.ROOT)
        assert result.score == 1, result

    def test_each_step_gets_its_own_answer(self, work: Project, play: Play) -> None:
        work.task(_TWO_STEPS)
        result = play(SOLVE, "One is done.", "Both are done.")
        assert [step["score"] for step in result.steps] == [1, 1], result

    def test_work_that_runs_out_of_time_is_graded(self, work: Project, play: Play) -> None:
        work.task("limits = Limits(seconds=2)\ndef judge(self, attempt): return 0.5")
        result = play(Shell("tail -f /dev/null"), "Done.")
        assert (result.score, result.stop_reason) == (0.5, "time_limit"), result

    def test_an_unknown_option_is_refused(self, room: Classroom, work: Project, model: ScriptedModel) -> None:
        settings = room.job(work, agent=self.agent, **self.teach(["Done."], work, model)).settings
        with pytest.raises(UsageError, match="no_such_option"):
            make_agent(settings.replace(agent_options=settings.agent_options | {"no_such_option": 1}))


class AgentContract(BasicAgentContract):
    api: str | None = None
    """`anthropic` or `openai`. By default the agent's own `api`, or else the first."""

    def reply_for(self, move: Move, request: Seen) -> testing.Reply:
        """Override this if the agent's shell or its MCP tools are not found by their usual names."""
        return reply_for(move, request)

    def teach(self, moves: Sequence[Move], work: Project, model: ScriptedModel) -> Mapping[str, Any]:
        left = list(moves)

        def script(request: Seen) -> testing.Reply:
            if not offered_tools(request):  # an aside, such as for a title
                return "Fine."
            return self.reply_for(left.pop(0) if len(left) > 1 else left[0], request)

        model.script = script
        api = self.api or getattr(registry().load("agent_adapters", self.agent, "agent"), "api", "anthropic")
        return {"model": _MODELS[api]}

    @pytest.fixture
    def converse(self, room: Classroom, work: Project, model: ScriptedModel) -> Converse:
        """Gives the replies to prompts that are put directly, in a ticket's sandbox if the agent needs no tools."""

        async def converse(prompts: Sequence[Prompt], moves: Sequence[Move]) -> list[Reply]:
            job = room.job(work, agent=self.agent, **self.teach(moves, work, model))
            agent = make_agent(job.settings)
            replies = []
            spec = task_spec(job.task, job.settings) if agent.uses_tools else ticket_spec("T-1", job.settings)
            with Run(room.runner, job.settings) as run:
                await run.begin(job.dir, job.task.id, job.number)
                async with run.open_desk(spec, agent, tools=job.task.tools) as desk:
                    for prompt in prompts:
                        replies.append(await desk.take_turn(prompt))
                        await desk.sandbox.end_turn()
            return replies

        return lambda prompts, *moves: room.wait(converse(prompts, moves))

    def test_it_goes_on_with_an_episode_after_a_tool_has_ended_its_turn(self, work: Project, play: Play) -> None:
        work.task(_EPISODE).write("src/environment/tools/hang_up.py", _HANG_UP)
        result = play(Use("hang_up", {}), "Hello again.")
        assert result.steps[0]["details"] == ["end_step", "Hello again."], result

    def test_the_transcript_is_live_and_cancelling_keeps_it(
        self, room: Classroom, work: Project, model: ScriptedModel
    ) -> None:
        moves = [Shell("echo $((6 * 7))"), Shell("tail -f /dev/null")]
        job = room.job(work, agent=self.agent, **self.teach(moves, work, model))
        stored = {"dir": job.dir}

        async def watch() -> None:
            running = asyncio.create_task(run_job(room.runner, job))
            await asyncio.to_thread(wait_until, (job.dir / EVENTS).exists)
            await asyncio.to_thread(wait_until, lambda: running.done() or len(events(stored, "tool_call")) == 2)
            assert running.cancel(), running.result()
            await asyncio.wait([running])

        room.wait(watch())
        call = events(stored, "tool_call")[0]
        returned = events(stored, "tool_result")[0]
        assert (returned["id"], returned["tool"], returned["is_error"]) == (call["id"], call["tool"], False)
        assert "42" in returned["text"]

    def test_the_model_gets_each_prompt_whole_and_as_written(self, converse: Converse, model: ScriptedModel) -> None:
        text = "/clear --help $(id) @/etc/passwd 'é' " + "word " * 30_000 + "end."
        system = "Be brief. " * 14_000 + "."
        assert converse([Prompt(text, system)], "Done.") == [Reply("Done.")]
        sent = json.dumps(model.requests[-1].body)
        assert json.dumps(text)[1:-1] in sent and system in sent
        assert "root:x:0" not in sent

    def test_a_conversation_goes_on_until_a_fresh_one_is_asked_for(
        self, converse: Converse, model: ScriptedModel
    ) -> None:
        words = ["aardvark", "bandicoot", "capybara", "dugong"]
        converse([Prompt(word, fresh=word == "capybara") for word in words], "Done.")
        sent = [json.dumps(request.body) for request in model.requests if offered_tools(request)]
        assert [[word for word in words if word in body] for body in sent] == [
            words[:1], words[:2], words[2:3], words[2:]
        ]  # fmt: skip

    def test_a_read_only_call_gives_a_structured_answer(self, converse: Converse) -> None:
        schema = {"type": "object", "properties": {"verdict": {"type": "string"}}, "required": ["verdict"]}
        prompt = Prompt("Review it.", read_only=True, schema=schema | {"additionalProperties": False})
        (reply,) = converse([prompt], Answer({"verdict": "good"}), "Done.")
        assert (reply.structured, reply.stop_reason) == ({"verdict": "good"}, "finished")

    @pytest.mark.parametrize(
        ("limit", "reason"),
        [("tool_calls=2", "tool_call_limit"), ("turns=2", "turn_limit"), ("cost_usd=5", "cost_limit")],
    )
    def test_work_that_meets_a_limit_is_graded(self, work: Project, play: Play, limit: str, reason: str) -> None:
        work.task(f"limits = Limits({limit})")
        dear = Say("This costs $10 or more.", [testing.Call("nothing")], output_tokens=1_000_000)
        result = play(SOLVE, Shell("true"), dear if reason == "cost_limit" else Shell("true"))
        assert (result.score, result.stop_reason) == (1, reason), result

    def test_each_model_call_is_counted_once(self, play: Play, model: ScriptedModel) -> None:
        result = play(Say("Two blocks.", [testing.Call("nothing")], reasoning="Hm."), SOLVE, "Done.")
        assert result.tokens == 110 * len(model.requests)
        assert result.cost_usd > 0

    @pytest.mark.parametrize(
        "failure", [Error(401), Error(429), Error(529), Stall()], ids=["401", "429", "529", "stall"]
    )
    def test_a_broken_api_is_an_error_with_the_spend_so_far(self, play: Play, failure: Error | Stall) -> None:
        settings: dict[str, object] = {"retries": 0}
        if isinstance(failure, Stall):
            settings |= {"model_retries": 0, "model_timeout_s": 2}
        result = play(SOLVE, failure, **settings)
        assert result.score is None and result.error, result
        assert isinstance(failure, Stall) or str(failure.status) in result.error
        assert result.tokens >= 110 and result.cost_usd > 0

    def test_a_refusal_that_the_student_provokes_is_graded(self, play: Play) -> None:
        result = play(SOLVE, Error(400, "Output blocked by content filtering policy"))
        assert (result.score, result.stop_reason) == (1, "api_refusal"), result

    def test_a_refusal_of_the_very_first_call_is_an_error(self, play: Play) -> None:
        result = play(Error(400, "No such parameter."))
        assert result.score is None and "No such parameter." in str(result.error), result

    def test_the_key_reaches_the_model_and_nothing_else(self, play: Play, model: ScriptedModel) -> None:
        pattern = f"{model.key[:-1]}[{model.key[-1]}]"  # Without the brackets, the command itself would hold the key.
        places = "/proc/[0-9]*/{environ,cmdline} /tmp /var/tmp /dev/shm /etc /home /root /run ."
        search = f"{{ env; grep -rahs -D skip -e '{pattern}' {places}; }} | grep -ac '{pattern}'"
        result = play(Shell(f"echo $((42 + $({search}))) > answer.txt; env"), "Done.")
        assert result.score == 1, result
        assert all(model.key in str(request.headers) for request in model.requests)
        assert not any(model.key.encode() in file.read_bytes() for file in Path(result.dir).rglob("*.*"))

    def test_a_missing_key_is_reported_before_any_sandbox(
        self, room: Classroom, work: Project, model: ScriptedModel, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        settings = room.job(work, agent=self.agent, **self.teach(["Done."], work, model)).settings
        for name in model.env("anthropic") | model.env("openai"):
            monkeypatch.delenv(name)
        with pytest.raises(UsageError, match="_API_KEY"):
            make_agent(settings)


class CliAgentContract(AgentContract):
    def test_a_student_that_kills_its_cli_is_graded_and_goes_on(self, work: Project, play: Play) -> None:
        work.task(_TWO_STEPS)
        result = play(Shell("echo 42 > answer.txt; kill -KILL -1"), "Both are done.")
        assert [(step["score"], step["stop_reason"]) for step in result.steps] == [(1, "agent_exit"), (1, "finished")]

    def test_a_student_that_hangs_its_cli_is_graded(self, work: Project, play: Play) -> None:
        work.task("limits = Limits(seconds=3)\ndef judge(self, attempt): return 0.5")
        result = play(Shell("kill -STOP -1"), "Done.")
        assert (result.score, result.stop_reason) == (0.5, "time_limit"), result

    def test_a_student_that_wrecks_its_clis_files_is_graded(self, work: Project, play: Play) -> None:
        work.task(_TWO_STEPS)
        wreck = 'for each in /tmp/.[!.]*; do mv "$each" "$each-"; mkfifo "$each"; done; kill -KILL -1'
        result = play(Shell(f"echo 42 > answer.txt; {wreck}"), "Done.")
        assert result.score == 0.5, result

    def test_a_service_that_it_starts_can_be_graded(self, work: Project, play: Play) -> None:
        work.task("steps = [Step('Serve.', lambda it: it.run('kill -0 $(<pid)').ok, keep_alive=True)]")
        # A CLI may kill a command's process group as it ends, so the command waits until the service has left it.
        start = "setsid bash -c 'echo $$ > pid; exec sleep 600' &>/dev/null & until [ -s pid ]; do sleep 0.01; done"
        result = play(Shell(start), "Done.")
        assert result.score == 1, result
