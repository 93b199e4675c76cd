"""What the student is told, and how its answers are read. An answer may be JSON or plain text."""

import json
import re
from dataclasses import dataclass
from typing import Any

from chalk.sdk import FINISHED, Prompt, Reply
from chalk_tickets.ledger import Lesson
from chalk_tickets.spec import Spec

NOTES = "/chalk/notes.md"
DIFF = "/chalk/ticket.diff"
MAX_QUOTE = 60_000
_MAX_ANSWER = 2000
_MAX_IGNORED = 40

# No line of a prompt starts with a marker, so that an agent which repeats its prompt reports nothing.
SYSTEM = f"""\
You work alone on a ticket, in a throwaway clone at /work/repo. Nobody can answer a question.
When you stop, Chalk ends your processes and runs the tests. If they pass, it ticks the checkpoint and commits.
Leave your work in the files: do not commit, stash, tick boxes or edit the spec.
Do not change the files that your prompt lists as protected.
Write real code with tests: no stub, no hard-coded result, no weakened or skipped test.
The last check runs in a fresh clone, so ignored files and changes to installed packages do not count.
Declare any new dependency in the project's manifest and lock file. Most of the network is closed.
Your next loop remembers nothing. Keep what it should know, briefly, in {NOTES}.
End by saying briefly what you changed. If nothing needed changing, say why: a reviewer will check that.
If you stop before the goal is met, end your answer with a line that starts with "UNFINISHED:" and says what is left.
If only a person can get you further, end your answer with a line that starts with "BLOCKED:" and says why."""

_READ_ONLY = "You are reading a clone of a repository at /work/repo. Change nothing: any change is discarded."
_REVIEW = """\
Review the work on this ticket. Look only for: stubs or hard-coded results; tests that were weakened, skipped or \
deleted; and drift, where the code does less than the spec asks, or something else. Leave style alone.
Give each real problem as a finding, with its file. In plain text, start each one's line with "FINDING:", or answer \
with the one word "APPROVED"."""
_CONFIRM = """\
An agent was given the goal below, and changed nothing. Read the code and judge whether it is right that nothing \
needs changing: that the goal is already met in full, or that the problem it names is not real. Do not take the \
agent's word for it. An answer that only gives up, or reports an error, is not right.
Give whatever is still needed as findings. In plain text, start each one's line with "FINDING:", or answer with the \
one word "APPROVED"."""
_DISTIL = """\
An agent got stuck on a ticket, and a person helped. Write the lesson that would spare the next agent in this \
repository the same trouble: one to three sentences, general enough for other tickets, and true to the person's note.
In plain text, start its line with "LESSON:"."""


def _schema(**properties: object) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def fenced(text: str) -> str:
    """`text` as a Markdown code block that nothing in it can end."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}\n{text.strip()}\n{fence}"


def _sections(sections: dict[str, str]) -> str:
    return "\n\n".join(f"## {title}\n\n{body.strip()}" for title, body in sections.items() if body.strip()) + "\n"


@dataclass(frozen=True)
class Briefing:
    """All that one loop is told, beside the spec."""

    goal: str
    test_cmd: str
    folder: str
    """Where the test command runs, from the top of the repository."""
    failure: str
    red_at_start: str
    lessons: list[Lesson]
    notes: str
    protected: str
    submodules: list[str]
    ignored: list[str]
    rules: str


def for_loop(briefing: Briefing, spec: Spec) -> Prompt:
    protected = briefing.protected
    if briefing.submodules:
        protected += f"\n- Anything inside the submodules: {', '.join(briefing.submodules)}"
    ignored = ", ".join(briefing.ignored[:_MAX_IGNORED])
    must_pass = "This must then pass"
    if briefing.folder:
        must_pass += f", in the folder {briefing.folder}"
    sections = {
        "Do this now, and nothing else": briefing.goal,
        must_pass: fenced(briefing.test_cmd),
        "Why the last loop failed": briefing.failure and fenced(briefing.failure),
        "The tests were already red before the ticket": briefing.red_at_start and fenced(briefing.red_at_start),
        "Lessons from people": "\n".join(f"- {_describe_lesson(lesson)}" for lesson in briefing.lessons),
        "Your notes": briefing.notes and fenced(briefing.notes),
        "Protected files, which you must not change even if a rule below asks for it": protected,
        "Setup or the tests write these, so they stay out of commits unless you `git add -f` them": ignored,
        "The repository's standing rules": briefing.rules[:MAX_QUOTE],
        "The whole ticket": fenced(spec.text),
    }
    return Prompt(_sections(sections), SYSTEM, fresh=True)


def _describe_lesson(lesson: Lesson) -> str:
    if lesson.note == lesson.text:
        return lesson.text
    return f"{lesson.text} (The person's note: {lesson.note})"


def goal_for_findings(findings: list[str], note: str) -> str:
    text = "\n- ".join(["Fix what a review of the ticket's work found:", *findings])
    if note:
        return f"{text}\n\nA person answered, which overrules the review and may leave nothing to do:\n{note}"
    return f"{text}\n\nIf a finding is wrong, leave the code as it is and say why."


def for_review(spec: Spec, diff: str, tests: list[str], notes: list[str]) -> Prompt:
    sections = {
        "Review": _REVIEW,
        "The ticket": fenced(spec.text),
        "What people have said of this ticket, which you must not contradict": "\n".join(f"- {x}" for x in notes),
        "Tests that were there before and changed": "\n".join(tests),
        f"The changes (all of them are in {DIFF})": fenced(diff[:MAX_QUOTE]),
    }
    return _asking_for_findings(sections)


def for_confirmation(goal: str, account: str, spec: Spec) -> Prompt:
    sections = {
        "Review a claim that nothing needs changing": _CONFIRM,
        "The goal": fenced(goal),
        "What the agent said": fenced(account),
        "The ticket": fenced(spec.text),
    }
    return _asking_for_findings(sections)


def _asking_for_findings(sections: dict[str, str]) -> Prompt:
    return _read_only(sections, _schema(findings={"type": "array", "items": {"type": "string"}}))


def _read_only(sections: dict[str, str], schema: dict[str, Any]) -> Prompt:
    return Prompt(_sections(sections), _READ_ONLY, fresh=True, read_only=True, schema=schema)


def for_lesson(note: str, reason: str, diff: str) -> Prompt:
    sections = {
        "Write a lesson": _DISTIL,
        "Why the agent stopped": fenced(reason),
        "The person's note": note,
        "The person's fix": diff and fenced(diff[:MAX_QUOTE]),
    }
    return _read_only(sections, _schema(lesson={"type": "string"}))


def _marked(marker: str, reply: Reply) -> list[str]:
    """What follows `MARKER:` at the start of a line, even in a Markdown list, quote or heading, or in bold."""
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
    if not isinstance(answer, dict):
        return None
    return answer.get(name)


def blocker_in(reply: Reply) -> str | None:
    return _last_marked("BLOCKED", reply)


def unfinished_in(reply: Reply) -> str | None:
    return _last_marked("UNFINISHED", reply)


def _last_marked(marker: str, reply: Reply) -> str | None:
    lines = _marked(marker, reply)
    if not lines:
        return None
    return lines[-1] or "It gave no reason."


def findings_in(reply: Reply) -> list[str] | None:
    """An empty list is an approval, and None is an answer with no verdict. A turn cut short approves nothing."""
    given = _field("findings", reply)
    if isinstance(given, list):
        findings = [str(finding)[:_MAX_ANSWER] for finding in given[:50]]
        approves = True
    else:
        findings = _marked("FINDING", reply)[:50]
        approves = bool(re.search(r"^[ \t>#*_`]*+(APPROVED?|LGTM)\b", reply.text, re.IGNORECASE | re.MULTILINE))
    if findings or (approves and reply.stop_reason == FINISHED):
        return findings
    return None


def lesson_in(reply: Reply) -> str:
    """Empty when the answer is no lesson."""
    lesson = _field("lesson", reply)
    if isinstance(lesson, str):
        return lesson.strip()[:_MAX_ANSWER]
    return " ".join(_marked("LESSON", reply)[:3])
