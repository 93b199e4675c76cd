"""What the student is told, and how its answers are read. An answer may be JSON or plain text."""

import json
import re
from typing import Any

from chalk.sdk import Prompt, Reply
from chalk_tickets.ledger import Lesson
from chalk_tickets.spec import Spec

NOTES, DIFF = "/chalk/notes.md", "/chalk/ticket.diff"
MAX_QUOTE = 60_000
_MAX_ANSWER = 2000

# No line of a prompt starts with a marker, so that an agent which repeats its prompt reports nothing.
SYSTEM = f"""\
You work alone on a ticket, in a throwaway clone at /work/repo. Nobody can answer a question.
When you stop, Chalk ends your processes and runs the tests. If they pass, it ticks the checkpoint and commits.
Do not commit, tick boxes or edit the spec. Do not change the test command, its scripts, chalk.toml or CI files.
Write real code with tests: no stub, no hard-coded result, no weakened or skipped test.
The last check runs in a fresh clone, so ignored files and changes to installed packages do not count.
Declare any new dependency in the project's manifest and lock file. Most of the network is closed.
Your next loop remembers nothing. Keep what it should know, briefly, in {NOTES}.
If only a person can get you further, end your answer with a line that starts with "BLOCKED:" and says why."""

_READ_ONLY = "You are reading a clone of a repository at /work/repo. Change nothing: any change is discarded."
_REVIEW = """\
Review the work on this ticket. Look only for: stubs or hard-coded results; tests that were weakened, skipped or \
deleted; and drift, where the code does less than the spec asks, or something else. Leave style alone.
Give each real problem as a finding, with its file. In plain text, start each one's line with "FINDING:", or answer \
with the one word "APPROVED"."""
_DISTIL = """\
An agent got stuck on a ticket, and a person helped. Write the lesson that would spare the next agent in this \
repository the same trouble: one to three sentences, general enough for other tickets, and true to the person's note.
In plain text, start its line with "LESSON:"."""


def _schema(**properties: object) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def fenced(text: str) -> str:
    """`text` as a Markdown code block that nothing in it can end."""
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    return f"{fence}\n{text.strip()}\n{fence}"


def _sections(sections: dict[str, str]) -> str:
    return "\n\n".join(f"## {title}\n\n{body.strip()}" for title, body in sections.items() if body.strip()) + "\n"


def for_loop(
    goal: str, test_cmd: str, spec: Spec, rules: str, notes: str, lessons: list[Lesson], failure: str
) -> Prompt:
    taught = [each.text + (f" (The person's note: {each.note})" if each.note != each.text else "") for each in lessons]
    sections = {
        "Do this now, and nothing else": goal,
        "This must then pass": fenced(test_cmd),
        "Why the last loop failed": failure and fenced(failure),
        "Lessons from people": "\n".join(f"- {lesson}" for lesson in taught),
        "Your notes": notes and fenced(notes),
        "The repository's standing rules": rules,
        "The whole ticket": fenced(spec.text),
    }
    return Prompt(_sections(sections), SYSTEM, fresh=True)


def for_review(spec: Spec, diff: str, tests: list[str]) -> Prompt:
    sections = {
        "Review": _REVIEW,
        "The ticket": fenced(spec.text),
        "Tests that were there before and changed": "\n".join(tests),
        f"The changes (all of them are in {DIFF})": fenced(diff[:MAX_QUOTE]),
    }
    schema = _schema(findings={"type": "array", "items": {"type": "string"}})
    return Prompt(_sections(sections), _READ_ONLY, fresh=True, read_only=True, schema=schema)


def for_lesson(note: str, reason: str, diff: str) -> Prompt:
    sections = {
        "Write a lesson": _DISTIL,
        "Why the agent stopped": fenced(reason),
        "The person's note": note,
        "The person's fix": diff and fenced(diff[:MAX_QUOTE]),
    }
    return Prompt(
        _sections(sections), _READ_ONLY, fresh=True, read_only=True, schema=_schema(lesson={"type": "string"})
    )


def _marked(marker: str, reply: Reply) -> list[str]:
    lines = re.findall(rf"^[ \t>#*_`-]*+(?:\d+[.)] *+)?[*_]*+{marker}[*_]*+:[*_]*+(.*)", reply.text, re.I | re.M)
    said = (line.strip()[:_MAX_ANSWER] for line in lines)
    return [line for line in said if line.lower().strip(".") not in ("none", "no", "n/a", "nothing")]


def _field(name: str, reply: Reply) -> Any:
    answer = reply.structured
    if answer is None:
        try:
            answer = json.loads(reply.text[reply.text.index("{") : reply.text.rindex("}") + 1])
        except (ValueError, RecursionError):
            return None
    return answer.get(name) if isinstance(answer, dict) else None


def blocker_in(reply: Reply) -> str | None:
    return next((line or "It gave no reason." for line in reversed(_marked("BLOCKED", reply))), None)


def findings_in(reply: Reply) -> list[str] | None:
    """An empty list is an approval, and None is an answer with no verdict."""
    if isinstance(findings := _field("findings", reply), list):
        return [str(finding)[:_MAX_ANSWER] for finding in findings[:50]]
    approves = re.search(r"^[ \t>#*_`]*+(APPROVED?|LGTM)\b", reply.text, re.IGNORECASE | re.MULTILINE)
    return _marked("FINDING", reply)[:50] or ([] if approves else None)


def lesson_in(reply: Reply) -> str:
    """Empty when the answer is no lesson."""
    lesson = _field("lesson", reply)
    return lesson.strip()[:_MAX_ANSWER] if isinstance(lesson, str) else " ".join(_marked("LESSON", reply)[:3])
