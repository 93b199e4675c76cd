"""Whether a rate limit and aborted answers change any score: one batch against a healthy model, and one against that.

python tests/benchmarks/provider_trouble.py [--agent builtin|claude] [--runs N] [--jobs N] [--tokens N] [--minute S]

Two tasks in three are solved, in two turns with a tool call each. The mock cannot tell the gateway's probes from other
requests, and gives no more than `--tokens` of prompt in each minute. It exits with 1 if any result differs.
"""

import argparse
import collections
import json
import math
import os
import random
import re
import sys
import tempfile
import threading
import time
from pathlib import Path

from chalk.testing import Project
from chalk_gateway.testing import Call, Raw, Say, ScriptedModel, replies

TASK = """
from chalk import Limits, Step, Task

class Count(Task):
    id = "count"
    tools = ["bash"]
    limits = Limits(seconds={seconds})

    @classmethod
    def instances(cls):
        return [{{"id": number}} for number in range({runs})]

    @property
    def steps(self):
        number = self.row["id"]

        def judge(attempt):
            return attempt.answer == "Done." and attempt.read_text("answer.txt").split() == [str(number), "end"]

        return [Step(f"Write down the number {{number}}.", judge)]
"""
MODELS = {"builtin": "openai/gpt-5", "claude": "anthropic/claude-sonnet-5-6"}
SHELLS = {"builtin": "bash", "claude": "Bash"}
ABORTS = {"builtin": "abort", "claude": "server_timeout"}
FORMS = {"builtin": replies.chat, "claude": replies.messages}
TOKENS_A_MINUTE = {"builtin": 20_000, "claude": 1_000_000}


class Student:
    """The model's answers, which depend on nothing but the request."""

    def __init__(self, agent):
        self.agent = agent

    def __call__(self, seen):
        asked = re.search(r"Write down the number (\d+)", json.dumps(seen.body["messages"]))
        if not asked or not seen.body.get("tools"):
            return Say("Yes.")
        number = int(asked[1])
        commands = [f"echo {number if number % 3 else 'wrong'} > answer.txt", "echo end >> answer.txt"]
        turn = sum(message["role"] == "assistant" for message in seen.body["messages"])
        if turn < len(commands):
            return Say("Next.", [Call(SHELLS[self.agent], {"command": commands[turn]})])
        return Say("Done.")


class Troubled(Student):
    """The same answers, from a provider with a bucket of tokens and a habit of breaking off."""

    def __init__(self, agent, tokens, minute_s, abort_rate):
        super().__init__(agent)
        self.counts = collections.Counter()
        self._limit = tokens
        self._refill = tokens / minute_s
        self._left = tokens
        self._filled_at = time.monotonic()
        self._abort_rate = abort_rate
        self._random = random.Random(0)
        self._lock = threading.Lock()

    def __call__(self, seen):
        with self._lock:
            kind, reply = self._reply(seen)
            self.counts[kind] += 1
        return reply

    def _reply(self, seen):
        wait_s = self._take(len(json.dumps(seen.body)) // 4)
        if wait_s:
            words = f"This request would exceed your rate limit of {self._limit:,} input tokens per minute."
            error = {"type": "error", "error": {"type": "rate_limit_error", "message": words}}
            return "429", Raw(error, status=429, headers={"retry-after": str(math.ceil(wait_s))})
        answer = super().__call__(seen)
        if self._random.random() >= self._abort_rate:
            return "answered", answer
        start = list(FORMS[self.agent](answer, seen.body | {"stream": True}))[:3]
        troubles = {
            "aborted": Say("Let me", stop=ABORTS[self.agent]),
            "cut": Raw(events=start, cut=True),
            "error event": Raw(events=[*start, {"type": "error", "error": {"type": "api_error", "message": "Oops."}}]),
            "empty": Say(output_tokens=0),
        }
        return self._random.choice(list(troubles.items()))

    def _take(self, tokens):
        """How long until so many tokens are there, or 0 if they were, and have been taken."""
        now = time.monotonic()
        self._left = min(self._limit, self._left + (now - self._filled_at) * self._refill)
        self._filled_at = now
        if tokens > self._left:
            return (tokens - self._left) / self._refill
        self._left -= tokens
        return 0


def run_batch(folder, script, *, agent, runs, jobs, seconds):
    """Each task's score and stop reason. No run is tried again, so the gateway alone has to get them right."""
    project = Project(folder)
    project.write("src/environment/tasks/count.py", TASK.format(runs=runs, seconds=seconds))
    with ScriptedModel(script) as model:
        model.script_answers_probes = True
        env = model.env(MODELS[agent].partition("/")[0]) | {"CHALK_RETRIES": "0"}
        words = ["run", "--json", "--agent", agent, "--model", MODELS[agent], "--backend", "local", "-j", jobs]
        with project.start(*words, env=env) as process:
            stdout, stderr = process.communicate()
    results = [json.loads(line) for line in stdout.splitlines()]
    assert len(results) == runs, stderr
    return {result["task"]: (result["score"], result["error"] or result["stop_reason"]) for result in results}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", choices=MODELS, default="builtin")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=8)
    parser.add_argument("--tokens", type=int, help="the limit for a minute")
    parser.add_argument("--minute", type=float, default=60, help="how many seconds the mock's minute has")
    parser.add_argument("--aborts", type=float, default=0.15, help="the share of answers that break off")
    parser.add_argument("--seconds", type=float, default=60, help="the student's time limit")
    given = parser.parse_args()
    for name in [name for name in os.environ if re.match(r"CHALK_|ANTHROPIC_|CLAUDE_|OPENAI_|OTEL_", name)]:
        del os.environ[name]
    batch = {"agent": given.agent, "runs": given.runs, "jobs": given.jobs, "seconds": given.seconds}
    troubled = Troubled(given.agent, given.tokens or TOKENS_A_MINUTE[given.agent], given.minute, given.aborts)
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, script in (("healthy", Student(given.agent)), ("troubled", troubled)):
            results[name] = run_batch(Path(folder, name), script, **batch)
            print(f"{name}: {dict(collections.Counter(results[name].values()))}", flush=True)
    print(f"the troubled model's replies: {dict(troubled.counts)}")
    differing = [task for task, result in results["healthy"].items() if results["troubled"][task] != result]
    print(f"results that differ: {len(differing)} of {given.runs}", *differing)
    sys.exit(bool(differing))


if __name__ == "__main__":
    main()
