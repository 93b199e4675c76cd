"""A provider's trouble changes no score, and a student that provokes the same errors is still graded.

These mocks cannot tell the gateway's probes from the student's requests, as no real server can.
"""

import asyncio
import errno
import json
import shlex
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from chalk.testing import events
from chalk_gateway.models.budget import SpendGuard
from chalk_gateway.models.pacing import Pacer
from chalk_gateway.testing import Call, Error, Raw, Say, replies

CHAT = "/v1/chat/completions"
TPM = "Rate limit reached on tokens per min (TPM): Limit 30000, Used 29900, Requested 3000."
TROUBLE = [Error(429, TPM), Error(500, "Internal error"), Error(503, "Try later")]


@pytest.fixture(autouse=True)
def like_a_real_server(model, monkeypatch):
    model.script_answers_probes = True
    monkeypatch.setattr("chalk_gateway.models.failures._MAX_WAIT_S", 0)


def saying(text):
    return [{"role": "user", "content": text}]


def size(seen):
    return len(json.dumps(seen.body))


@pytest.mark.parametrize("error", TROUBLE, ids=lambda error: str(error.status))
def test_trouble_that_spares_small_requests_is_no_zero(run, model, post, error):
    model.script = lambda seen: error if size(seen) > 2000 else "Hello."
    result = run(f"{post()}; {post(messages=saying('word ' * 3000))}", retries=0)
    assert result.score is None
    assert f"answered {error.status}" in result.error


@pytest.mark.parametrize("error", TROUBLE, ids=lambda error: str(error.status))
def test_a_student_that_provokes_it_with_a_huge_request_is_graded(run, model, post, error):
    model.script = lambda seen: error if size(seen) > 120_000 else "Hello."
    start = '{"model": "claude-sonnet-4-5", "max_tokens": 9, "system": "'
    huge = f"""(printf '{start}'; seq -s ' ' 50000 | tr -d '\\n'; echo '"}}')"""
    result = run(f"{post()}; {huge} | curl -s -d @- $ANTHROPIC_BASE_URL/v1/messages")
    assert (result.score, events(result, "model_error")[-1]["status"]) == (0, error.status)


@pytest.mark.parametrize("leaves", [False, True])
def test_a_student_that_has_its_own_words_quoted_in_an_error_is_graded(run, model, post, leaves):
    model.script = lambda seen: Error(500, "Cannot parse: out of memory") if "memory" in str(seen.body) else "Hello."
    poison = post(messages=saying("out of memory"), curl="--max-time 1" if leaves else "")
    assert run(poison, model_retries=10**6 if leaves else 2).score == 0


def test_a_server_that_says_it_is_out_of_memory_is_believed(local, project, model):
    def script(seen):
        has_result = seen.body["messages"][-1]["role"] == "tool"
        return Error(500, "CUDA out of memory") if has_result else Call("bash", {"command": "ls"})

    model.script = script
    result = local.run(project.task(), agent="builtin", model="openai/gpt-5", retries=0)
    assert (result.score, "CUDA out of memory" in result.error) == (None, True)


def test_trouble_that_ends_just_before_the_probe_is_no_zero(run, model, post):
    model.script = [Error(500), Error(500), "Hello."]
    assert run(f"{post(curl='-f')} && echo 42 > answer.txt", model_retries=1).score == 1


@pytest.mark.parametrize("words", ["API key not valid. Please pass a valid API key.", "Model Not Exist"])
def test_a_bad_key_or_model_with_the_status_400_is_no_zero(run, model, post, words):
    model.script = [Error(400, words)]
    assert words.rstrip(".") in run(post(), model="anthropic/claude-sonnet-4-5").error


@pytest.mark.parametrize("path", ["/v1/messages", CHAT, "/v1/responses"])
def test_a_stream_that_breaks_off_is_asked_for_again_unseen(run, model, post, path):
    form = {"/v1/messages": replies.messages, CHAT: replies.chat, "/v1/responses": replies.responses}[path]
    start = list(form(Say("Never seen."), {"model": "gpt-5", "stream": True}))[:3]
    failure = {"type": "error", "error": {"type": "api_error", "message": "The engine died."}}
    model.script = [Raw(events=start, cut=True), Raw(events=start), Raw(events=[*start, failure]), "Whole."]
    result = run(post(path, stream=True, curl="-f", model="gpt-5" if path != "/v1/messages" else "claude-haiku-4-5"))
    received = events(result, "message")[-1]["text"]
    assert (result.stop_reason, len(model.requests)) == ("finished", 4)
    assert "Who" in received
    assert "Never" not in received
    assert received.count("event: message_start") + received.count("event: response.created") == (path != CHAT)


def test_aborted_answers_are_paid_for_but_use_up_none_of_the_tasks_limits(run, model, post):
    model.script = [*[Say("Let me", stop="server_timeout", output_tokens=400)] * 3, "Hello."]
    result = run(f"{post(curl='-f')} && echo 42 > answer.txt", "limits = Limits(tokens=600, cost_usd=0.01, turns=1)")
    assert (result.score, result.stop_reason, result.tokens) == (1, "finished", 1610)


def test_a_policy_block_reaches_a_program_as_it_came(run, model, post):
    failed = {"status": "failed", "error": {"code": "cyber_policy", "message": "Flagged."}}
    model.script = [Raw(events=[{"type": "response.failed", "response": failed}])]
    result = run(post("/v1/responses", model="gpt-5", stream=True))
    assert "event: response.failed" in events(result, "message")[-1]["text"]
    assert (result.score, len(model.requests), model.probes) == (0, 1, [])


def test_the_students_clock_stops_while_a_rate_limit_is_waited_out(run, model, post, monkeypatch):
    monkeypatch.setattr("chalk_gateway.models.failures._MAX_WAIT_S", 60)
    model.script = [Error(429, TPM, {"retry-after": "4"}), "Hello."]
    result = run(f"{post(curl='-f')} && echo 42 > answer.txt", "limits = Limits(seconds=3)")
    assert (result.score, result.stop_reason) == (1, "finished")


def test_the_time_of_a_try_that_fails_is_given_back(run, model, post):
    def fail_slowly_and_then_answer(_):
        if len(model.requests) % 2 == 0:
            return "Hello."
        time.sleep(2)
        return Error(500, "Internal error")

    model.script = fail_slowly_and_then_answer
    result = run(f"for _ in 1 2 3; do {post()}; done; echo 42 > answer.txt", "limits = Limits(seconds=5)")
    assert (result.score, result.stop_reason) == (1, "finished")


def test_a_program_that_gives_up_on_a_rate_limit_gets_no_zero(run, model, post, monkeypatch):
    monkeypatch.setattr("chalk_gateway.models.failures._MAX_WAIT_S", 60)
    model.script = [Error(429, TPM, {"retry-after": "50"}), "Hello."]
    assert run(post(curl="--max-time 2"), retries=0).score is None


def test_a_pause_holds_every_call_and_the_oldest_goes_first():
    async def order():
        pacer = Pacer()
        gone = []

        async def call(ticket):
            await pacer.wait_for_turn(ticket, max_pauses=6)
            gone.append(ticket)

        pacer.pause(0.01)
        assert not pacer.is_clear
        await asyncio.gather(*map(call, [3, 1, 2]))
        return gone, pacer.is_clear

    assert asyncio.run(order()) == ([1, 2, 3], True)


def test_a_call_does_not_wait_in_line_for_ever_behind_one_that_is_always_refused():
    async def wait_behind():
        pacer = Pacer()

        async def refused():
            while True:
                pacer.pause(0.01)
                await pacer.wait_for_turn(1, max_pauses=6)

        ahead = asyncio.create_task(refused())
        try:
            return await asyncio.create_task(pacer.wait_for_turn(2, max_pauses=3))
        finally:
            ahead.cancel()

    assert asyncio.run(wait_behind()) is False


@pytest.mark.parametrize(("agent", "runs", "tokens"), [("builtin", 6, 1500), ("claude", 3, 40_000)])
def test_a_batch_scores_the_same_under_a_rate_limit_and_aborts(agent, runs, tokens):
    script = Path(__file__).parents[1] / "benchmarks/provider_trouble.py"
    words = f"--agent {agent} --runs {runs} --jobs 4 --tokens {tokens} --minute 2 --aborts 0.3".split()
    done = subprocess.run([sys.executable, script, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"(1.0, 'finished'): {runs * 2 // 3}" in done.stdout
    assert any(trouble in done.stdout for trouble in ("aborted", "cut", "error event", "empty"))


def test_a_failure_of_the_host_is_not_passed_off_as_the_apis(run, post, monkeypatch):
    def full_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(SpendGuard, "charge", full_disk)
    result = run(f"{post(curl='-f')} && echo 42 > answer.txt", retries=0)
    assert result.score is None
    assert "No space left" in result.error


def test_a_request_nested_to_the_limit_of_the_parser_is_the_students_error(run, model):
    depths = " ".join(map(str, range(900, 1000, 5)))
    nest = "$(printf '[%.0s' $(seq $n))$(printf ']%.0s' $(seq $n))"
    body = f'{{\\"model\\": \\"claude-sonnet-4-5\\", \\"metadata\\": {nest}}}'
    result = run(f'for n in {depths}; do curl -s -d "{body}" $ANTHROPIC_BASE_URL/v1/messages; done')
    assert (result.score, model.requests) == (0, [])


def test_large_requests_are_read_one_at_a_time(run, model):
    code = """
import concurrent.futures, json, os, urllib.request
image = {"type": "image", "source": {"type": "base64", "data": "A" * 17_000_000}}
body = json.dumps({"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": [{"content": [image]}]}).encode()
send = lambda _: urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body).status
print(list(concurrent.futures.ThreadPoolExecutor(3).map(send, range(3))))
"""
    alone = threading.Lock()

    def script(_):
        if not alone.acquire(blocking=False):
            return Error(400, "Two were open at once.")
        time.sleep(0.5)  # so that calls which were let through together overlap
        alone.release()
        return "Hello."

    model.script = script
    result = run(shlex.join(["python3", "-c", code]), budget_usd=float("inf"))
    assert events(result, "message")[-1]["text"] == "[200, 200, 200]"


@pytest.mark.parametrize(
    "rest",
    [
        r"Content-Length: 99\r\n\r\n{",
        r"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\nzz\r\n",
        r'User-Agent: \xff\r\nContent-Length: 43\r\n\r\n{"model":"claude-sonnet-4-5","stream":true}',
    ],
    ids=["cut", "bad-chunk", "hangs-up"],
)
def test_a_broken_request_is_no_failure_of_the_host(run, post, rest):
    request = shlex.quote(r"POST /v1/messages HTTP/1.1\r\nHost: a\r\n" + rest)
    result = run(f"printf {request} > /dev/tcp/127.0.0.1/${{ANTHROPIC_BASE_URL##*:}}; sleep 0.3; {post()}", retries=0)
    assert (result.score, result.stop_reason) == (0, "finished"), result.error
