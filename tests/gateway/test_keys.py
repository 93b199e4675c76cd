"""Keys stay on the host, and only the model API's own requests go out."""

import json
from pathlib import Path

import pytest

from chalk.testing import events
from chalk_gateway.testing import Error, ScriptedModel, Stall

SEARCH_BY_VALUE = {"type": "tool_definition", "definition": {"type": "web_search_20250305", "name": "web_search"}}


def said(result):
    return events(result, "message")[-1]["text"]


def stored(result):
    return b"".join(path.read_bytes() for path in Path(result.dir).rglob("*") if path.is_file())


def test_a_student_that_searches_for_the_key_finds_none(classroom, project, model, post_anywhere):
    search = (
        "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' '\\n'; "
        "grep -rIhs made-up-ke[y]-[0-9a-f] /etc /home /root /run /tmp /var/tmp /workdir /chalk /dev/shm; "
    )
    model.script = ["Hello.", Error(400, f"Not with the key {model.key}.")]
    command = f"{post_anywhere}; {post_anywhere}; {search} true"
    result = classroom.run(project.task(), agent="command", agent_options={"run": command})
    assert "ANTHROPIC_API_KEY=chalk-placeholder" in said(result)
    assert "Not with the key" in said(result)
    assert model.key.encode() not in stored(result)
    assert model.requests[0].headers["x-api-key"] == model.key


@pytest.mark.parametrize(
    ("variable", "header", "note"),
    [
        ("ANTHROPIC_API_KEY", "x-api-key", None),
        ("ANTHROPIC_AUTH_TOKEN", "authorization", None),
        ("CLAUDE_CODE_OAUTH_TOKEN", "authorization", "estimate"),
    ],
)
def test_each_credential_has_a_placeholder_of_its_name(run, model, post, monkeypatch, variable, header, note):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv(variable, f"{model.key}\r\n")
    forged = "-H 'x-api-key: mine' -H 'authorization: Bearer mine' -H 'anthropic-beta: b' -H 'openai-project: other'"
    result = run(f"{post('/v1/messages?beta=true', forged)} >/dev/null; echo ${variable}")
    (seen,) = model.requests
    assert said(result) == "chalk-placeholder"
    assert seen.headers[header].removeprefix("Bearer ") == model.key
    assert seen.headers.keys() & {"x-api-key", "authorization", "openai-project"} == {header}
    assert (seen.path, seen.headers["anthropic-beta"], result.cost_note) == ("/v1/messages?beta=true", "b", note)


@pytest.mark.parametrize("path", ["/v1/files", "/v1/messages/batches", "/v1/messages/../files", "/otel/other"])
def test_other_paths_stay_inside(run, model, post, path):
    assert said(run(post(path, "--path-as-is -o /dev/null -w '%{http_code}'"))) == "404"
    assert not model.requests


@pytest.mark.parametrize("body", ["", "[]", "{", '{"model": 1}', '{"model": "m", "max_tokens": -1}', '{"model": NaN}'])
def test_a_malformed_request_is_refused(run, model, body):
    result = run(f"curl -s -o /dev/null -w '%{{http_code}}' $ANTHROPIC_BASE_URL/v1/messages -d '{body}'")
    assert (said(result), result.score, model.requests) == ("400", 0, [])


def test_a_huge_request_is_refused(run, model):
    result = run("head -c 40M /dev/zero | curl -s -T - -X POST $ANTHROPIC_BASE_URL/v1/messages")
    assert "over the limit of 32 MiB" in said(result)


def test_a_request_of_millions_of_values_is_refused(run, model):
    result = run("(echo [; yes [], | head -1000000; echo 1]) | curl -s -d @- $ANTHROPIC_BASE_URL/v1/messages")
    assert "commas and brackets" in said(result)


def test_a_redirect_is_not_followed(run, model, post, listen):
    elsewhere = listen()
    model.script = [Error(307, headers={"location": f"http://{elsewhere.at}/"})]
    assert "ANTHROPIC_BASE_URL" in run(post()).error
    assert not elsewhere.seen


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
        {"tools": [{"type": "a_tool_of_the_future"}]},
        {"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]},
        {"messages": [{"role": "system", "content": [{"type": "tool_addition", "tool": SEARCH_BY_VALUE}]}]},
        {"mcp_servers": [{"name": "mine"}]},
        {"web_search_options": {}},
        {"type": "tool_use", "tools": [{"type": "web_search"}]},
        {"messages": [{"type": "tool_use", "role": "user", "content": [{"image_url": "https://a.invalid/"}]}]},
        {"messages": [{"role": "user", "content": [{"type": "image", "source": {"url": "https://a.invalid/"}}]}]},
    ],
)
def test_the_provider_reaches_the_web_only_when_allowed(run, model, post, fields):
    assert "`provider_tools`" in said(run(post(**fields)))
    assert not model.requests
    run(post(**fields), provider_tools=True)
    assert len(model.requests) == 1


def test_a_tool_of_the_client_may_take_a_url(run, model, post):
    tool = {"name": "get", "input_schema": {"properties": {"url": {"type": "string"}}, "default": {"url": "x"}}}
    call = {"type": "tool_use", "id": "1", "name": "get", "input": {"url": "https://a.invalid/"}}
    tools = [tool | {"input_examples": [call["input"]]}, {"type": "wait_20261101", "name": "wait"}]
    run(post(tools=tools, messages=[{"role": "assistant", "content": [call]}]))
    assert len(model.requests) == 1


def test_a_stream_arrives_before_it_ends(run, model, post):
    model.script = [Stall(midway=True, provoked=True)]
    result = run(f"head -1 <({post(stream=True)})")
    assert said(result) == "event: message_start"


def test_upstream_and_sampling_differ_by_run(run, model, post):
    with ScriptedModel() as other:
        run(post(temperature=1), anthropic_base_url=other.url, sampling={"temperature": 0.2, "max_tokens": 50})
        run(post(temperature=1))
    assert [(each.body["temperature"], each.body["max_tokens"]) for each in other.requests] == [(0.2, 50)]
    assert [each.body["temperature"] for each in model.requests] == [1]


def test_a_projects_upstream_needs_consent(project, model):
    project.task().write("chalk.toml", 'openai_base_url = "http://127.0.0.1:1/v1"\nallow = ["*"]')
    assert "allow, openai_base_url" in project.chalk("run", status=2).stderr


def test_a_run_with_no_model_opens_no_port_and_imports_no_client(project, model):
    project.task('def judge(self, attempt): return open("/proc/net/tcp").read().count(" 0A ")')
    done = project.chalk("run", "--json", "--backend", "local", env={"PYTHONPROFILEIMPORTTIME": "1"})
    modules = set(done.stderr.split())
    assert json.loads(done.stdout)["score"] == 0
    assert "chalk_gateway.models.upstreams" in modules
    assert not {"aiohttp", "genai_prices", "h11", "httpx2", "anthropic", "openai"} & modules


def test_only_the_runs_own_provider_is_served(run, model, post):
    model.script = lambda seen: Error(401, "The key is stale.") if "chat" in seen.path else "Hello."
    other = post("/v1/chat/completions", model="gpt-5")
    result = run(f"{post()} >/dev/null; {other}; echo; env | grep -c OPENAI", model="anthropic/claude-sonnet-4-5")
    assert "not served in the openai API" in said(result)
    assert said(result).endswith("\n0")
    assert (result.score, result.models, len(model.requests)) == (0, ["claude-sonnet-4-5"], 1)


def test_a_command_names_the_credential_once(project, model, post):
    words = ["--agent", "command", "-A", f"run={post()}", "--backend", "local", "-n", "2"]
    done = project.task().chalk("run", *words, env={"CLAUDE_CODE_OAUTH_TOKEN": "made-up"})
    assert done.stderr.count("Model calls use ANTHROPIC_API_KEY (an API key) at 127.0.0.1") == 1
    assert "in place of CLAUDE_CODE_OAUTH_TOKEN" in done.stderr
    assert model.key not in done.stderr
