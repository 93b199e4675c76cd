"""Batches written by hand, in the stored format."""

import json
from collections import Counter

from chalk.sdk import folder_name

UNFINISHED = "unfinished"


def write_run(folder, calls=(), instructions="", score=1.0, task="t", **fields):
    """A call is a shell command, or a tool's name with its arguments, and may end with what it gave."""
    events = [
        {"type": "run_start", "format": 1, "task": task, "number": fields.get("number", 1), "agent": "builtin"},
        {"type": "message", "role": "user", "text": instructions},
    ]
    for id, call in enumerate(calls):
        tool, arguments, *shown = ("bash", {"command": call}) if isinstance(call, str) else call
        events.append({"type": "tool_call", "id": str(id), "tool": tool, "arguments": arguments})
        events.append({"type": "tool_result", "id": str(id), "tool": tool, "text": "".join(shown)})
    folder.mkdir(parents=True)
    if score != UNFINISHED:
        status = "error" if score is None else "scored"
        events.append({"type": "run_end", "status": status, "score": score})
        result = {"task": task, "status": status, "score": score, "agent": "builtin", "conditions": {"settings": {}}}
        (folder / "result.json").write_text(json.dumps(result | fields))
    (folder / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    return folder


def write_batch(folder, scores, **fields):
    """`scores` has a list for each task, in which None is an error."""
    numbers = Counter()
    for task, each in scores.items():
        for score in each:
            numbers[task] += 1
            write_run(folder / folder_name(task, numbers[task]), score=score, task=task, number=numbers[task], **fields)
    (folder / "batch.json").write_text(json.dumps({"format": 1, "tasks": list(scores), "runs": min(numbers.values())}))
    return folder
