"""Reading a CLI's output, which the student can forge."""

import contextlib
import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chalk import Limits
from chalk.engine.transcript import Transcript
from chalk.sdk import Budget, Desk, Excerpt, Prompt, read_events
from chalk_agent_claude.agent import Claude
from chalk_agent_cli import Turn
from chalk_agent_cli.lines import Lines, parse
from chalk_agent_codex.agent import Codex


@given(st.lists(st.lists(st.sampled_from([b"\n", b"\r", b"a", b"\xff", b"four"])).map(b"".join)), st.integers(1, 9))
def test_lines_do_not_depend_on_how_the_bytes_arrive(chunks, limit):
    lines = Lines(limit)
    got = [line for chunk in [*chunks, b"\n"] for line in lines.feed(chunk)]
    assert got == [line[:limit] for line in b"".join(chunks).split(b"\n")]


def test_only_a_json_object_is_an_event():
    assert parse(b' {"a": "\xff"}\r') == {"a": "\ufffd"}
    deep = b'{"a": ' + b"[" * 200 + b"]" * 200 + b"}"
    for line in (b"", b"[1]", b"{", b"warning", b'{"a":' * 100_000, deep, b'{"a": ' + b"9" * 10_000 + b"}"):
        assert parse(line) is None


def mostly(shape):
    junk = st.sampled_from([None, True, 1, float("nan"), "\ud800", [], [None], {}, {"type": []}])
    return st.one_of(shape, shape, shape, junk)


def words(*choices):
    return mostly(st.sampled_from(choices))


def having(kinds, **fields):
    return st.fixed_dictionaries({"type": st.sampled_from(kinds), **fields})


text = words("a", "b")
content = mostly(st.lists(mostly(having(["text", "image"], text=text, source=text)), max_size=2) | text)
fields = dict.fromkeys(("text", "thinking", "id", "name", "input", "tool_use_id", "is_error"), text)
block = having(["text", "thinking", "tool_use", "tool_result"], content=content, **fields)
claudes = having(
    ["system", "assistant", "user", "result"],
    message=mostly(st.fixed_dictionaries({"content": mostly(st.lists(mostly(block), max_size=4))})),
    is_error=words(True, False),
    subtype=words("init"),
    parent_tool_use_id=words(None),
    **dict.fromkeys(("result", "errors", "tools", "mcp_servers", "total_cost_usd"), text),
)
failure = mostly(st.fixed_dictionaries({"message": text}))
item = having(
    ["agent_message", "reasoning", "error", "command_execution", "file_change", "mcp_tool_call"],
    result=mostly(st.fixed_dictionaries({"content": content})),
    error=failure,
    **dict.fromkeys(("id", "text", "message", "command", "changes", "tool", "arguments", "status"), text),
)
codexes = having(["item.started", "item.completed", "turn.failed", "turn.completed"], item=mostly(item), error=failure)


@pytest.mark.parametrize(("agent", "event"), [(Claude, claudes), (Codex, codexes)], ids=["claude", "codex"])
@given(data=st.data())
def test_no_forged_event_is_an_error_or_a_cost(tmp_path_factory, agent, event, data):
    with contextlib.closing(Transcript(tmp_path_factory.mktemp("run"))) as log:
        run = SimpleNamespace(log=log, budget=Budget())
        desk = Desk(run, SimpleNamespace(answer=lambda *_: None), None, None, Limits(), {})
        desk._turn = 1
        turn = Turn(desk, Prompt(""), "/tmp", "http://127.0.0.1:1/mcp", {})
        turn.started()
        for each in data.draw(st.lists(event, max_size=6)):
            object.__new__(agent)._take(json.dumps(each).encode(), turn, Excerpt(100))
    assert turn.reply is None or turn.reply.text in ("", "a", "b", "?")
    assert run.budget.overall.total.cost_usd == 0
    for recorded in read_events(log.dir):
        assert all(isinstance(recorded[name], str) for name in {"text", "tool", "id"} & recorded.keys())
