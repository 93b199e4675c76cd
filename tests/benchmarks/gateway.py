"""What the gateway adds to a model call: a program in the sandbox, beside the same one straight at the model.

python tests/benchmarks/gateway.py [--calls N] [--kilobytes N] [--backend NAME]
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from chalk.testing import Classroom, Project, events
from chalk_gateway.testing import ScriptedModel

CLIENT = """
import http.client, json, os, statistics, sys, time
calls, kilobytes = map(int, sys.argv[1:])
messages = [{"role": "user", "content": [{"type": "text", "text": "word " * 200}]}] * kilobytes
body = json.dumps({"model": "claude-sonnet-4-5", "max_tokens": 1000, "stream": True, "messages": messages}).encode()
connection = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
seconds = []
for _ in range(calls):
    started = time.perf_counter()
    connection.request("POST", "/v1/messages", body)
    assert b"message_stop" in connection.getresponse().read()
    seconds.append(time.perf_counter() - started)
print(statistics.median(seconds) * 1000)
"""


def measure(folder, model, calls, kilobytes, backend):
    arguments = ["-c", CLIENT, str(calls), str(kilobytes)]
    direct = float(subprocess.check_output([sys.executable, *arguments]))
    classroom = Classroom(folder, backend=backend)
    try:
        options = {"run": shlex.join(["python3", *arguments])}
        result = classroom.run(Project(folder / "project").task(), agent="command", agent_options=options)
    finally:
        classroom.close()
    assert len(events(result, "model_call")) == calls == len(model.requests) - calls, events(result)[-5:]
    return direct, float(events(result, "message")[-1]["text"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=500)
    parser.add_argument("--kilobytes", type=int, default=100, help="the size of each request")
    parser.add_argument("--backend", default="local")
    for name in [name for name in os.environ if re.match(r"CHALK_|ANTHROPIC_|CLAUDE_|OPENAI_|OTEL_", name)]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        os.environ.update(model.env())
        direct, through = measure(Path(folder), model, **vars(parser.parse_args()))
    print(f"straight at the model, median: {direct:.2f} ms")
    print(f"from the sandbox, median:      {through:.2f} ms")
    print(f"the gateway adds: {through - direct:.2f} ms (target: under 5 ms)")


if __name__ == "__main__":
    main()
