"""Tickets with agents that call a model, which is a scripted server."""

import json
import re
import time

from tickets.workshop import kept, stages

from chalk_gateway.testing import Call, Error, Say, ScriptedModel

MODEL = ("--model", "claude-sonnet-4-5")


def student():
    """Writes the file that its checkpoint names, and approves of everything."""

    def reply(seen):
        said = json.dumps(seen.body["messages"])
        if "tool_result" in said:
            return "Done."
        if asked := re.search(r"nothing else\\n\\nWrite (\w+)", said):
            return Call("Bash", {"command": f"echo by the model > {asked[1]}"})
        answer = {"lesson": "Colours are teal."} if "Write a lesson" in said else {"findings": []}
        return Call("StructuredOutput", answer)

    return reply


def test_the_real_claude_is_the_default_and_completes_three_checkpoints(anywhere):
    anywhere.commit(review=True)
    anywhere.ticket("Write a", "Write b", "Write c")
    with ScriptedModel(student()) as model:
        (result,) = anywhere.results("ticket", "run", "T-1", *MODEL, env=model.env("anthropic"))
    assert (result["outcome"], result["loops"]) == ("done", 3) and result["cost_usd"] > 0
    assert anywhere.changed() == ["a", "b", "c", "specs/T-1.md"] and anywhere.show("c") == "by the model"
    anywhere.wait_for("Review: approved")


def test_the_real_claude_goes_through_office_hours(shop):
    shop.ticket()
    with ScriptedModel(["BLOCKED: which colour?"]) as model:
        (result,) = shop.results("ticket", "run", "T-1", *MODEL, env=model.env("anthropic"), status=3)
    assert result["reason"].endswith("which colour?")
    with ScriptedModel(student()) as model:
        (result,) = shop.results("office-hours", "-m", "Teal.", *MODEL, env=model.env("anthropic"))
    assert result["outcome"] == "done" and "Colours are teal." in kept(result, "prompt.md")[0]


def test_a_queue_has_one_budget(shop):
    shop.commit(budget_usd=1.0)
    for name in ("T-1", "T-2", "T-3"):
        shop.ticket("Write a", name=name)
    call = Say("", calls=[Call("Bash", {"command": "touch a"})], output_tokens=40_000)  # $0.60
    with ScriptedModel([call, "Done.", call, "Done."]) as model:
        words = ("ticket", "run", "T-1", "T-2", "T-3", *MODEL)
        first, second, third = shop.results(*words, env=model.env("anthropic"), status=3)
    assert (first["outcome"], second["cause"], len(model.requests)) == ("done", "limit", 3)
    assert "[ ]" in shop.show("specs/T-2.md", second["branch"]) and "a" in shop.changed(second["branch"])
    assert (third["cause"], stages(third)) == ("limit", [])


def test_the_credential_is_named_and_a_subscription_has_no_cap_unless_one_is_set(shop):
    shop.ticket()
    costly = Say("", calls=[Call("Bash", {"command": "touch a"})], output_tokens=800_000)  # $12
    with ScriptedModel([costly, "Done."]) as model:
        env = model.env("anthropic", "CLAUDE_CODE_OAUTH_TOKEN")
        said = shop.chalk("ticket", "run", "T-1", *MODEL, env=env).stderr
        assert "CLAUDE_CODE_OAUTH_TOKEN (a subscription)" in said.splitlines()[0] and "no cap" in said
        assert "a cap of $10" in shop.chalk("ticket", "run", "T-1", env=env | {"CHALK_BUDGET_USD": "10"}).stderr
        said = shop.chalk("ticket", "run", "T-1", env=env | model.env("anthropic")).stderr
        assert "ANTHROPIC_API_KEY (an API key)" in said and "in place of CLAUDE_CODE_OAUTH_TOKEN" in said
        assert "a cap of $10" in said


def test_a_usage_limit_pauses_until_it_resets(shop):
    shop.ticket()
    resets_at, work = [], student()

    def reply(seen):
        resets_at.append(int(time.time()) + 3)
        headers = {
            "anthropic-ratelimit-unified-status": "rejected",
            "anthropic-ratelimit-unified-reset": str(resets_at[0]),
        }
        return Error(429, "Limit reached", headers=headers) if time.time() < resets_at[0] else work(seen)

    with ScriptedModel(reply) as model:
        (result,) = shop.results("ticket", "run", "T-1", *MODEL, env=model.env("anthropic", "CLAUDE_CODE_OAUTH_TOKEN"))
    assert (result["outcome"], result["loops"]) == ("done", 1)
    shop.wait_for("Pausing until")


def test_a_broken_api_is_an_error_that_keeps_the_work(shop):
    shop.commit(model_retries=0)
    shop.ticket()
    with ScriptedModel([Call("Bash", {"command": "touch half"}), Error(500, "Down")]) as model:
        (result,) = shop.results("ticket", "run", "T-1", *MODEL, env=model.env("anthropic"), status=1)
    (row,) = shop.results("ticket", "status")
    assert result["outcome"] == "error" and shop.changed(row["detention"], "chalk/T-1") == ["half"]
