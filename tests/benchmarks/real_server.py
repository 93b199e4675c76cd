"""Runs the builtin agent against a model server that you have started, and shows how each kind of ending is read.

python tests/benchmarks/real_server.py URL MODEL

Give the server a context of at most 8,192 tokens. The model may be tiny, as no case needs it to be clever.
"""

import argparse
import os
import re
import tempfile
from pathlib import Path

from chalk.testing import Classroom, Project, events

TASK = """
tools = {tools}
limits = Limits(turns=5)
steps = property(lambda self: [Step(text, lambda attempt: bool(attempt.answer)) for text in {prompts}])
"""
HELLO = "Say hello."
MUST_CALL = {"tool_choice": "required", "max_tokens": 60, "parallel_tool_calls": False, "temperature": 0}
CALL = '<tool_call>\n{"name": "bash", "arguments": {"command": "ls"}}\n</tool_call>'
CASES = {
    "an answer": ([HELLO], [], {}),
    "a limit on output": (["Write a long story."], [], {"sampling": {"max_tokens": 3, "temperature": 0}}),
    "tool calls": ([f"Copy this exactly.\n{CALL}\n{CALL}\n{CALL}"], ["bash"], {"sampling": MUST_CALL}),
    "a full context": ([HELLO, "word " * 9000], [], {}),
    "token ids": ([HELLO], [], {"record_tokens": True}),
}


def describe(result):
    calls = events(result, "model_call")
    ids = sum(len(call.get("completion_token_ids", ())) for call in calls)
    endings = result.error or ", ".join(step["stop_reason"] for step in result.steps)
    return (
        f"{endings}; {len(calls)} model calls, {len(events(result, 'tool_call'))} tool calls, "
        f"{result.input_tokens} tokens in, {result.output_tokens} out, {ids} token ids"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="such as http://127.0.0.1:8080/v1")
    parser.add_argument("model")
    arguments = parser.parse_args()
    for name in [name for name in os.environ if re.match(r"CHALK_|OPENAI_|OTEL_", name)]:
        del os.environ[name]
    usual = {"openai_base_url": arguments.url, "sampling": {"max_tokens": 20, "temperature": 0}, "retries": 0}
    with tempfile.TemporaryDirectory() as folder:
        classroom = Classroom(Path(folder), backend="local")
        try:
            for number, (case, (prompts, tools, settings)) in enumerate(CASES.items()):
                project = Project(Path(folder, str(number))).task(TASK.format(prompts=prompts, tools=tools))
                result = classroom.run(project, agent="builtin", model=f"openai/{arguments.model}", **usual | settings)
                print(f"{case}: {describe(result)}", flush=True)
        finally:
            classroom.close()


if __name__ == "__main__":
    main()
