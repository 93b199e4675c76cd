"""One run of setup or of a test command, and what its output says."""

import re
from dataclasses import dataclass

_MAX_NAME = 200
_MAX_LISTED = 10
# How each runner names a test that failed.
_FAILED = re.compile(
    r"^(?:FAILED|ERROR) ([^\s(]\S*)"  # pytest
    r"|^(?:FAIL|ERROR): (.+)"  # unittest
    r"|^\s*--- FAIL: (\S+)"  # Go
    r"|^test (.+) \.\.\. FAILED"  # Cargo
    r"|^\s*FAIL +(.+ > .+)"  # Vitest
    r"|^\s*● (?!Console)(.+)"  # Jest
    r"|^\s*not ok \d+(?: -)? ([^#\n]+)"  # TAP
    r"|^rspec (\S+)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Check:
    status: int
    timed_out: bool
    output: str
    summary: str
    """What ran, how it ended, and both ends of its output."""

    @property
    def ok(self) -> bool:
        return self.status == 0

    @property
    def failures(self) -> list[str]:
        """The tests that failed, where the runner is one whose output Chalk knows."""
        names = (name.strip()[:_MAX_NAME] for name in captured(_FAILED, self.output))
        return list(dict.fromkeys(names))


def captured(alternatives: re.Pattern[str], text: str) -> list[str]:
    """For each match of a pattern whose alternatives have one group each, that group."""
    return [found[found.lastindex or 0] for found in alternatives.finditer(text)]


def old_and_new(check: Check, old_failures: list[str]) -> str:
    """For a rubric that was red before any work: which of its failures are the ticket's doing."""
    known = set(old_failures)
    old = [name for name in check.failures if name in known]
    new = [name for name in check.failures if name not in known]
    if not (known and check.failures):
        return "The rubric was already red before the ticket."
    lines = []
    if old:
        lines.append(f"Already failing before the ticket: {listed(old)}.")
    if new:
        lines.append(f"New failures: {listed(new)}.")
    else:
        lines.append("No failure is new.")
    return "\n".join(lines)


def listed(names: list[str]) -> str:
    text = ", ".join(names[:_MAX_LISTED])
    if len(names) > _MAX_LISTED:
        text += f" and {len(names) - _MAX_LISTED} more"
    return text


def with_failures(sentence: str, failures: list[str]) -> str:
    """`sentence`, and then the names of the failed tests if any are known."""
    if not failures:
        return sentence
    return f"{sentence} Failing: {listed(failures)}."


def brief(summary: str) -> str:
    """The first line, and the last few."""
    first, *rest = summary.split("\n")
    return "\n  ".join([first, *(line[:300] for line in rest[-12:])])
