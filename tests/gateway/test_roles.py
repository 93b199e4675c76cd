"""Other models than the student, asked by role."""

import json

import pytest

from chalk.testing import events
from chalk_gateway.testing import Error, Say

USER = "anthropic/claude-haiku-4-5"
CHAT = """
    async def play(self, episode):
        messages = [{"role": "system", "content": "You want a refund."}]
        for _ in range(2):
            said = await episode.model("user").reply(messages, temperature=0, max_tokens=50)
            attempt = await episode.ask(said, solution="echo Certainly.")
            messages += [{"role": "assistant", "content": said}, {"role": "user", "content": attempt.answer}]
        return attempt.answer == "Certainly."
"""
ORACLE = """
from fastmcp.tools import ToolResult
import chalk

async def oracle(question: str) -> ToolResult:
    "Ask the oracle."
    return ToolResult(content=await chalk.model("user").reply([{"role": "user", "content": question}]))
"""


def command(line):
    return {"agent": "command", "agent_options": {"run": line}}


@pytest.mark.parametrize("user", [USER, "openai/gpt-4o-mini", "openai/gpt-5-codex"])
def test_a_role_is_metered_apart_and_marked(local, project, model, user):
    model.script = [Say("Refund me.", input_tokens=7, output_tokens=3), Say("Now!", input_tokens=9, output_tokens=2)]
    result = local.run(project.task(CHAT), roles={"user": user}, sampling={"top_p": 0.1}, record_tokens=True)
    assert (result.score, result.tokens) == (1, 0), result
    assert result.roles == {
        "user": {"input_tokens": 16, "output_tokens": 5, "cost_usd": pytest.approx(result.cost_usd)}
    }
    assert [each["route"] for each in events(result, "model_call")] == ["role:user"] * 2
    assert [(each["name"], each["text"]) for each in events(result, "role_reply")] == [
        ("user", "Refund me."),
        ("user", "Now!"),
    ]
    sent = model.requests[1].body
    assert sent["temperature"] == 0
    assert not {"top_p", "return_token_ids"} & sent.keys()
    assert "You want a refund." in json.dumps(sent)


def test_the_student_has_no_way_to_a_role(local, project, model):
    project.task("""
        async def play(self, episode):
            await episode.model("user").reply([{"role": "user", "content": "Hello."}])
            attempt = await episode.ask("Go.", solution="env | grep -ciE 'anthropic|openai'; grep -c . /proc/net/tcp")
            return Score(1, attempt.answer.split())
    """)
    assert local.run(project, roles={"user": USER}).steps[0]["details"] == ["0", "1"]


def test_a_silent_student_does_not_send_the_role_an_empty_message(local, project, model):
    assert local.run(project.task(CHAT), agent="none", roles={"user": USER}).score == 0
    assert all(each["content"] for request in model.requests for each in request.body["messages"])


@pytest.mark.parametrize(
    ("roles", "error"),
    [({"usr": USER}, "Unknown role 'user'. Did you mean 'usr'?"), ({"user": "haiku"}, "must be PROVIDER/NAME")],
)
def test_an_unknown_role_is_a_clear_error(local, project, model, roles, error):
    result = local.run(project.task(CHAT), roles=roles)
    assert result.score is None
    assert error in result.error


def test_an_outage_gets_no_score_even_if_play_catches_it(local, project, model):
    model.script = [Error(503)]
    project.task("""
        async def play(self, episode):
            attempt = await episode.ask("Go.")
            try:
                await episode.model("user").reply([{"role": "user", "content": "Well?"}])
            except Exception:
                return 0
    """)
    assert local.run(project, roles={"user": USER}, model_retries=0, retries=0).score is None


@pytest.mark.parametrize(("refuses_all", "score"), [(False, 0), (True, None)])
def test_a_refusal_is_the_students_only_if_its_words_caused_it(local, project, model, refuses_all, score):
    def script(seen):
        is_refused = "gibberish" in json.dumps(seen.body) or (refuses_all and len(model.requests) > 1)
        return Error(400, "prompt is too long") if is_refused else "Refund me."

    model.script = script
    result = local.run(project.task(CHAT), roles={"user": USER}, retries=0, **command("echo gibberish"))
    assert result.score == score, result


@pytest.mark.parametrize(("reply", "score"), [("It is 42.", 0), (Error(503), None)])
def test_a_tool_asks_a_role_and_its_outage_is_no_zero(local, project, model, reply, score):
    model.script = [reply]
    project.write("src/environment/tools/oracle.py", ORACLE)
    student = local.seat(project.task("tools = ['oracle']"), roles={"user": USER}, model_retries=0)
    output = student.call("oracle", question="What is it?")
    assert student.end_step().score == score
    assert score is None or output.text == reply


def test_a_regrade_hears_the_same_replies_and_calls_no_model(project, model):
    model.script = ["Refund me.", "Now!", "Something else."]
    (old,) = project.task(CHAT).run("--backend", "local", "--role", f"user={USER}")
    new = json.loads(project.chalk("regrade", old["dir"], "--json").stdout)
    assert (old["score"], new["score"], len(model.requests)) == (1, 1, 2)
    assert [each["text"] for each in events(new, "role_reply")] == ["Refund me.", "Now!"]
