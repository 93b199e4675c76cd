"""Ollama cuts a long conversation down and answers as usual. The mock does so as its `server/prompt.go` does."""

import json

import pytest

from chalk.testing import events
from chalk_gateway.testing import Call, Say, ScriptedModel, replies
from chalk_gateway.testing import model as scripted

CONTEXT = 3000


def words(messages):
    return len(json.dumps(messages).split())


@pytest.fixture
def converse(local, project, monkeypatch):
    """Runs a model that has each of some commands run, and then writes the right answer."""
    usual_form = replies.chat

    def as_ollama(reply, body):
        return [event | {"system_fingerprint": "fp_ollama"} for event in usual_form(reply, body)]

    def list_loaded_models(handler):
        assert handler.path == "/api/ps"
        handler._send(200, {"models": [{"name": "tiny:latest", "context_length": CONTEXT}]})

    monkeypatch.setitem(scripted._FORMS, "/v1/chat/completions", as_ollama)
    monkeypatch.setattr(scripted._ModelHandler, "do_GET", list_loaded_models, raising=False)

    def run(*commands):
        def answer(request):
            messages = request.body["messages"]
            turn = sum(message["role"] == "assistant" for message in messages)
            calls = [Call("bash", {"command": command}) for command in (*commands, "echo 42 > answer.txt")]
            while len(messages) > 1 and words(messages) > CONTEXT:
                messages = messages[1:]
            return Say("Done.", calls[turn : turn + 1], input_tokens=min(words(messages), CONTEXT - 100))

        with ScriptedModel(answer) as model:
            model.script_answers_probes = True
            url = model.env("openai")["OPENAI_BASE_URL"]
            result = local.run(
                project.task("tools = ['bash']"), agent="builtin", model="openai/tiny", openai_base_url=url
            )
        return result, len(model.probes)

    return run


def printing(count):
    return f"printf 'w %.0s' $(seq {count})"


@pytest.mark.parametrize("commands", [[printing(1600)] * 2, [printing(4000)]], ids=["messages", "tokens"])
def test_an_answer_to_a_cut_conversation_is_not_used(converse, commands):
    result, _ = converse(*commands)
    assert (result.score, result.stop_reason) == (0, "context_limit")
    assert "OLLAMA_CONTEXT_LENGTH" in events(result, "model_error")[0]["text"]


def test_a_conversation_that_fits_goes_on_and_is_probed_only_when_in_doubt(converse):
    result, probes = converse(printing(1600), *["true"] * 5)
    assert (result.score, result.stop_reason) == (1, "finished")
    assert 1 <= probes <= 2
