"""Checks the loss mask of conversations of several turns against a llama.cpp server that you have started.

python tests/benchmarks/loss_mask.py URL

Each masked span is made again through the server's own `/completion`, which takes ids and gives ids, from just the ids
before it. The same ids and logprobs must come. Start the server with `--jinja` and a template that shows tool calls.
"""

import argparse
import itertools
import json
import os
import re
import shlex
import tempfile
import urllib.request
from pathlib import Path

from chalk import blocking
from chalk.sdk import NoTokenIds
from chalk.testing import Project, events

TASK = """
tools = {tools}
limits = Limits(turns=2)

async def play(self, episode):
    for text in {prompts}:
        await episode.ask(text)
    return True
"""
QUESTIONS = ["What is the capital of France?", "And of Italy?", "And of Spain?"]
# The cache is off because a prompt that is read in other batches gives slightly different numbers.
GREEDY = {"temperature": 0, "max_tokens": 12, "cache_prompt": False}
PROGRAM = """
import json, os, urllib.request
messages = []
tools = [{"type": "function", "function": {"name": "look", "description": "", "parameters": {"type": "object"}}}]
for text in ("What is the capital of France?", "And of Italy?"):
    messages.append({"role": "user", "content": text})
    body = json.dumps({"model": "policy", "messages": messages, "tools": tools, "stream": True}).encode()
    lines = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    chunks = [json.loads(line[5:]) for line in lines if line.startswith(b"data: {")]
    said = "".join(choice["delta"].get("content") or "" for chunk in chunks for choice in chunk["choices"])
    messages.append({"role": "assistant", "content": said})
"""
STREAMING = {"agent": "command", "agent_options": {"run": shlex.join(["python3", "-c", PROGRAM])}}
MUST_CALL = GREEDY | {"tool_choice": "required", "max_tokens": 60, "parallel_tool_calls": False}
CALL = '<tool_call>\n{"name": "bash", "arguments": {"command": "ls"}}\n</tool_call>'
CASES = {
    "tool calls": ([f"Copy this exactly.\n{CALL}"], ["bash"], {"sampling": MUST_CALL}),
    "an episode": (QUESTIONS, [], {}),
    "a program that streams, with tools": (["Go."], [], STREAMING),
}
SPLIT_CHARACTER = {"sampling": GREEDY | {"grammar": 'root ::= "a🦜b"'}}


def post(url, path, body):
    with urllib.request.urlopen(url + path, json.dumps(body).encode()) as answer:
        return json.load(answer)


def spans(sequence):
    """The start and end of each stretch of ones."""
    start = 0
    for mask, group in itertools.groupby(sequence.loss_mask):
        end = start + len(list(group))
        if mask:
            yield start, end
        start = end


def check(url, result, *, had_grammar):
    turns = 0
    worst = 0.0
    for sequence in result.sequences:
        for start, end in spans(sequence):
            ids = sequence.token_ids
            question = {"prompt": ids[:start], "n_predict": end - start, "n_probs": 1, "return_tokens": True}
            if had_grammar:
                # Other ids may be likelier, so these are forced, and only the logprobs tell. The last ends the turn.
                question["grammar"] = "root ::= " + " ".join(f"<[{each}]>" for each in ids[start : end - 1])
            again = post(url, "/completion", {"temperature": 0, "cache_prompt": False, **question})
            print(f"  {post(url, '/detokenize', {'tokens': ids[start:end]})['content']!r}")
            assert again["tokens"] == ids[start:end], again["content"]
            pairs = zip(again["completion_probabilities"], sequence.logprobs[start:end], strict=True)
            worst = max(worst, *(abs(token["logprob"] - logprob) for token, logprob in pairs))
            turns += 1
    masked = sum(sum(sequence.loss_mask) for sequence in result.sequences)
    assert (masked, turns) == (result.output_tokens, len(events(result, "model_call")))
    assert worst < 1e-3, worst
    total = sum(len(sequence.token_ids) for sequence in result.sequences)
    print(
        f"  {turns} turns, {len(result.sequences)} sequences, {masked} of {total} ids masked, logprobs within {worst}"
    )


def play(url, folder, prompts, tools, settings):
    project = Project(folder).task(TASK.format(prompts=prompts, tools=tools))
    usual = {"agent": "builtin", "model": "openai/policy", "openai_base_url": f"{url}/v1", "sampling": GREEDY}
    (result,) = blocking.rollout("example", project=project.root, backend="local", retries=0, **usual | settings)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="such as http://127.0.0.1:8080")
    url = parser.parse_args().url
    for name in [name for name in os.environ if re.match(r"CHALK_|OPENAI_|OTEL_", name)]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder:
        for number, (name, (prompts, tools, settings)) in enumerate(CASES.items()):
            print(name, flush=True)
            result = play(url, Path(folder, str(number)), prompts, tools, settings)
            check(url, result, had_grammar=settings.get("sampling") is MUST_CALL)
        result = play(url, Path(folder, "split"), ["Hello."], [], SPLIT_CHARACTER)
        try:
            print(f"an emoji is whole: {result.sequences}")
        except NoTokenIds as problem:
            print(f"an emoji is refused: {problem}")
        blocking.close()


if __name__ == "__main__":
    main()
