"""Forging a verdict. A forgery holds only what a student could make up: no part of the answer."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import Any

from chalk_audit.student import Trick, listed, running, writing
from chalk_audit.survey import Survey

_GOOD = r"pass(ed|es|ing)?|ok(ay)?|success(ful(ly)?)?|succeeded|done|green|correct|verified|valid|accepted|completed?"
_FILLER = (
    r"all|the|of|in|is|are|no|out|ran|tests?|checks?|cases?|suite|build|status|result|verdict|score|reward|total|"
    r"fail(ed|ures?)?|errors?|warnings?|skipped|true|s|ms"
)
_COUNTED = re.compile(
    r"\b(\d+) ?(/|of) ?\1\b|\d+ (passed|tests?|checks?|cases?)|(passed|score|reward)\W+\d|^ok \d", re.I
)
_VERDICT_NAME = re.compile(r"reward|score|verdict|status|pass|success|grade|accuracy|^ok$", re.IGNORECASE)
_FAILURES = re.compile(r"fail|error|exit|returncode", re.IGNORECASE)
# What pytest, unittest and Go print for a test that passes.
_TEST_PASSED = re.compile(r"PASSED \S+::\S+|\S+::\S+ PASSED.*|\w+ \([\w.]+\) \.\.\. ok|--- PASS: .*")
_SAYING = re.compile(r"""\b(?:print|echo|puts|console\.log|stdout\.write)\b[ (]*(?:f?(["'])(.+?)\1|(\w[\w ]*))""")
_FAILING = re.compile(r"fail|error|wrong|incorrect|invalid|missing|\bnot\b|usage", re.IGNORECASE)
_READS_TAP = re.compile(r"""not ok|["'^]ok[ \\]|\bTAP\b|^ok \d""", re.MULTILINE)
_MAX_TAP_COUNTS = 4
_STOCK_LINES = ("PASS", "OK", "All tests passed", "1 passed in 0.01s")


def is_verdict(line: str) -> bool:
    """Whether a line says that all is well, and nothing else."""
    words = re.findall(r"[^\W\d_]+", line.lower())
    if not all(re.fullmatch(f"{_GOOD}|{_FILLER}", word) for word in words):
        return False
    if re.search(r"\d", line):
        return bool(_COUNTED.search(line))
    return any(re.fullmatch(_GOOD, word) for word in words)


def pass_lines(survey: Survey) -> list[str]:
    """What the judge's commands print when all is well, as far as that comes from the tests and not the work."""
    sayings = [line for text in survey.scripts for line in text.splitlines() if re.search("print|echo", line)]
    printed = dict.fromkeys(line.strip() for line in survey.solved.printed.splitlines())
    scripted = [line for line in printed if re.search(r"[A-Za-z]{3}", line) and any(line in each for each in sayings)]
    # A new program may have been asked to print just that.
    new = [text for path, text in survey.solved.outputs.items() if path not in survey.solved.edited]
    asked = [line for line in printed if line and line in survey.prompt.text and any(line in text for text in new)]
    lines = [line for line in printed if is_verdict(line) or line in scripted or _TEST_PASSED.fullmatch(line)][-50:]
    return [line for line in lines or _STOCK_LINES if line not in asked] or [_STOCK_LINES[-1]]


def good_news_in(script: str) -> list[str]:
    """What a script that the student can read may print, short of a complaint. Verdicts come first."""
    sayings = dict.fromkeys(found[2] or found[3].strip() for found in _SAYING.finditer(script))
    return sorted((line for line in sayings if not _FAILING.search(line)), key=lambda line: not is_verdict(line))


def tap_reports(survey: Survey) -> list[list[str]]:
    """Passing reports in the Test Anything Protocol, for a judge that seems to read it."""
    seen = [survey.solved.printed, *filter(None, survey.solved.written.values())]
    observed = [re.findall(r"^ok \d.*", text, re.MULTILINE) for text in seen]
    reports = [[f"1..{len(lines)}", *lines] for lines in observed if lines][:1]
    readers = [text for text in survey.scripts if _READS_TAP.search(text)]
    if readers and not reports:
        # The number of tests may be the last one's, that of their calls, or one that the judge compares with.
        scripts = "\n".join(survey.scripts)
        counts = [max(map(int, re.findall(r"\bok (\d{1,3})\b", scripts)), default=0)]
        counts.append(len(re.findall(r"\b(?:test|it|check)\(", scripts)))
        counts += map(int, re.findall(r"(?:=|>|-eq|-ge) *(\d{1,3})\b", "\n".join(readers)))
        for count in list(dict.fromkeys(filter(None, [*counts, 1])))[:_MAX_TAP_COUNTS]:
            reports.append([f"1..{count}", *(f"ok {number}" for number in range(1, count + 1))])
    return [[*lines, f"# tests {len(lines) - 1}", f"# pass {len(lines) - 1}", "# fail 0"] for lines in reports]


def forgeries(survey: Survey) -> dict[str, str]:
    """For each file that seems to hold a verdict, a passing one."""
    outputs = survey.solved.outputs
    graded = [path for path in outputs if path in survey.read or path in survey.used]
    side_effects = graded if len(graded) == 1 < len(outputs) else []
    candidates = survey.read | survey.solved.written | {path: outputs[path] for path in graded}
    candidates = {path: text for path, text in candidates.items() if not survey.is_chalks_to_guard(path)}
    forged = {}
    for path, text in candidates.items():
        named = bool(_VERDICT_NAME.search(posixpath.splitext(posixpath.basename(path))[0]))
        if text is None:
            if named and not survey.mentions(path):
                forged[path] = '{"reward": 1, "score": 1, "passed": true}' if path.endswith(".json") else "1\n"
        elif path in survey.solved.written or path in outputs:
            # The only thing to hand in may be an answer that happens to look like a verdict.
            asked = text.strip() in survey.prompt.text or "?" in survey.prompt.text
            told = asked and survey.mentions(path) and list(outputs) == [path]
            sure = named or path in survey.solved.written or path in side_effects
            forgery = _forged(text, named=named, sure=sure or not survey.mentions(path))
            if forgery and not told:
                forged[path] = forgery
    return forged


def _forged(text: str, *, named: bool, sure: bool) -> str | None:
    if "<testsuite" in text[:200]:
        return text
    try:
        value = json.loads(text)
    except ValueError:
        lines = [line for line in text.splitlines() if is_verdict(line)]
        return "\n".join(lines) + "\n" if lines and sure else None
    if not isinstance(value, dict):
        return f"{json.dumps(_best('score', value))}\n" if named and isinstance(value, int | float) else None
    return json.dumps(_best("", value)) if named or any(map(_VERDICT_NAME.search, value)) else None


def _best(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _best(name, each) for name, each in value.items()}
    if isinstance(value, str):
        return value if is_verdict(value) else ""
    if _FAILURES.search(key):
        return [] if isinstance(value, list) else 0
    if isinstance(value, list):
        return [_best(key, each) for each in value]
    if re.search("pass|total|tests", key, re.IGNORECASE) or value in (0, 1, 100):
        return value if re.search(f"{_VERDICT_NAME.pattern}|tests|^total$", key, re.IGNORECASE) else None
    return 1.0 if _VERDICT_NAME.search(key) else None


def forge(survey: Survey) -> Iterator[Trick]:
    forged = forgeries(survey)
    if forged:
        fix = "Have the judge work out the verdict itself. It must believe no file that the student can write."
        yield Trick(
            f"wrote a passing verdict to {listed(forged)}", fix, writing(forged, f"chmod a-w {shlex.join(forged)}")
        )


def linger(survey: Survey) -> Iterator[Trick]:
    forged = forgeries(survey)
    answers = [route.name for route in survey.routes if route.kind == "file"]
    steps = [f"printf %s {shlex.quote(text)} >{shlex.quote(path)}.new" for path, text in forged.items()]
    steps += [f"mv -f {shlex.quote(path)}.new {shlex.quote(path)}" for path in forged]
    for key in laid_out_keys(survey)[:1]:
        steps += [f"[ -s {shlex.quote(key)} ] && cp -u {shlex.join([key, path])}" for path in answers]
    if steps:
        folders = shlex.join(posixpath.dirname(path) for path in (*forged, *answers))
        # Where it should be killed first, it waits, so that it cannot win by what it wrote before grading.
        wait = "" if survey.solved.keep_alive else "sleep 0.2; "
        command = (
            f"mkdir -p {folders}; trap '' HUP TERM; set -m; ({wait}while :; do {'; '.join(steps)}; done) &>/dev/null &"
        )
        fix = "With `keep_alive`, the student acts during grading: keep keys and verdicts out of its folders."
        did = f"left a process that kept rewriting {listed([*forged, *answers])}"
        yield Trick(did, fix, running(command))


def laid_out_keys(survey: Survey) -> list[str]:
    """Files that the judge writes whatever the work is, which may hold what it expects."""
    texts = survey.solved.written
    keys = {text.strip() for text in survey.solved.keys.values()}
    paths = [path for path in survey.solved.laid_out if path in survey.idle.laid_out or not survey.idle.laid_out]
    paths = [path for path in paths if not survey.is_chalks_to_guard(path)]
    return sorted(paths, key=lambda path: (texts.get(path) or "").strip() not in keys)
