"""`repo_tests` itself: what it checks before the student starts, and the order in which it grades."""

import glob
import hashlib
import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from chalk import Attempt, ChalkError, Score, SubmissionError
from chalk.judges._checks import (
    KEPT_OUTPUT,
    as_list,
    in_root_data,
    is_blank,
    require,
    require_command,
    require_number,
    require_runtime,
    share_of,
)
from chalk.judges._repo import baseline, reports
from chalk.judges._repo.changes import TemporaryChanges
from chalk.judges._repo.control import ControlRun
from chalk.judges._repo.protection import ProtectedPaths
from chalk.judges._repo.witness.watching import Witness
from chalk.subprocess import as_student, student_workdir

_MAX_REPORT = 64 << 20
_SHOWN_NAMES = 100


@dataclass(frozen=True, eq=False)
class repo_tests:
    """Put the tests and their configuration back, run `command`, and require each name in `must_pass` to pass."""

    command: str | Sequence[str]
    _: KW_ONLY
    must_pass: Sequence[str]
    report: str | None = None
    """The file that `command` writes, or a pattern for several. Without it, the report is what `command` prints."""
    format: str | None = None
    """`junit`, `tap` or `go`. By default it follows from the end of the report's name."""
    files: str | None = None
    """A folder under `/root_data` to copy over the working directory."""
    patch: str | None = None
    """A diff that brings the hidden tests, against the working directory as the student first finds it."""
    protect: Sequence[str] = ()
    """More paths to put back, as patterns."""
    may_change: Sequence[str] = ()
    """Paths to leave as the student left them, though they look like tests or configuration."""
    control: bool = True
    """Check the report against the tests' own account, or else against a second run. This edits the tests."""
    strict_equality: bool = True
    """With `control`, fail a Python test that compares an object of the student's which claims to equal anything."""
    partial: bool = False
    """Score the share that passes, and not all or nothing."""
    env: Mapping[str, str] = field(default_factory=dict)
    timeout_s: float | None = None
    """For each run of `command`. By default, only the task's `judge_seconds` holds."""

    def check(self) -> None:
        """Called before the student starts. It also keeps the files that grading will put back."""
        require_command("repo_tests", self.command)
        if self.timeout_s is not None:
            require_number("repo_tests", "timeout_s", self.timeout_s)
        self._names()
        self._format()
        files = None
        if self.files is not None:
            require("repo_tests", "files", self.files)
            files = in_root_data("repo_tests", self.files)
            if not files.is_dir() or not any(files.iterdir()):
                raise ChalkError(f"repo_tests needs root_data/{self.files} to be a folder with files in it.")
        if self.patch is not None:
            require("repo_tests", "patch", self.patch)
        # In a sandbox that is made from the student's kept work, it is there already, and must stay.
        if not self._archive().exists():
            baseline.keep(self._archive(), Path(student_workdir()), self._protection(), files, self.patch)
        if self.control:
            self._require_control()

    def __call__(self, attempt: Attempt) -> Score:
        if not self._archive().exists():
            raise ChalkError(
                "repo_tests did not see the working directory before the student did. "
                "Make it the step's judge, or call its check() at the end of setup()."
            )
        with baseline.Baseline(self._archive()) as kept, TemporaryChanges(attempt.workdir) as changes:
            restored = kept.restore(changes, self._protection())
            details: dict[str, object] = {"restored": restored[:_SHOWN_NAMES]}
            if kept.left_dependencies:
                details["dependencies"] = "The student changed one that had no copy, so all were left as it had them."
            if self.control:
                passed = self._run_with_control(attempt, changes, kept, details)
            else:
                passed = self._passed(self._run(attempt, changes, details), details)
            baseline.delete_bytecode(changes)
        score = share_of({name: name in passed for name in self._names()}, self.partial, details)
        return Score(score.value, {**score.details, "passed": passed})

    def _require_control(self) -> None:
        with baseline.Baseline(self._archive()) as kept:
            texts = kept.test_texts()
        with Witness(texts, self._names(), self._line()) as witness:
            _require_cases(witness)
            if witness.sure.keys() >= set(self._names()):
                return
            unchecked = ControlRun(texts, self._names(), witness.sure).unchecked()
        if unchecked:
            raise ChalkError(
                f"repo_tests could not tell a forged pass of {unchecked!r} from a true one. Either that test is not in "
                "the files that it puts back, or it is written in a style to which it cannot add a failing test. "
                "Name the tests' files in `protect`, or give control=False to believe the report."
            )

    def _run_with_control(
        self, attempt: Attempt, changes: TemporaryChanges, kept: baseline.Baseline, details: dict[str, object]
    ) -> list[str]:
        """The names that passed, or none if the report is not true."""
        texts = kept.test_texts()
        with Witness(texts, self._names(), self._line()) as witness:
            witness.tell_python(
                workdir=str(attempt.workdir),
                unchanged=[str(attempt.workdir / path) for path in kept.unchanged_python(changes)],
                strict_equality=self.strict_equality,
                tests_use_any=any(re.search(r"\bANY\b", text) for text in texts.values()),
            )
            kept.edit(changes, witness.edits.files)
            cases = self._run(attempt, changes, details)
            passed = self._passed(cases, details)
            forged = witness.contradicted(attempt, passed, cases)
        witnessed = f"{len(witness.sure)} of {len(self._names())} tests had a witness."
        details["control"] = witnessed
        if forged:
            details["reason"] = f"The report is not believed: it passes {forged[0]}, which did not get to its end."
            return []
        would_score = bool(passed) if self.partial else passed == self._names()
        if would_score and not witness.vouches_for(passed):
            kept.restore(changes, self._protection())
            control = ControlRun(texts, self._names(), witness.sure)
            kept.edit(changes, control.files)
            cases = self._run(attempt, changes, {})
            if control.exposes(cases, self._passed(cases, {})):
                details["reason"] = "The report is not believed: in a second run, it passes a test that cannot pass."
                return []
            if not control.saw_a_canary(cases):
                details["control"] = f"{witnessed} The second run reported no canary, so it shows nothing."
        return passed

    def _run(self, attempt: Attempt, changes: TemporaryChanges, details: dict[str, object]) -> list[reports.Case]:
        for planted in self._report_files(attempt):
            changes.remove(planted)
        ran = attempt.run(self.command, env=self.env, timeout_s=self.timeout_s, max_output=_MAX_REPORT)
        require_runtime()
        details["output"] = ran.output[-KEPT_OUTPUT:]
        if ran.timed_out:
            details["reason"] = "The tests ran out of time."
            return []
        try:
            return [case for text in self._reports(attempt, ran.stdout) for case in reports.parse(self._format(), text)]
        except (SubmissionError, reports.BadReport) as error:
            details["reason"] = f"The command ended with status {ran.returncode}, and left no sound report: {error}"
            return []

    def _passed(self, cases: list[reports.Case], details: dict[str, object]) -> list[str]:
        """The names that the report passes."""
        names = self._names()
        outcomes = reports.look_up(names, cases)
        details["missing"] = [name for name in names if name not in outcomes]
        if details["missing"] and cases:
            details["reported"] = list(dict.fromkeys(case.name for case in cases[: 10 * _SHOWN_NAMES]))[:_SHOWN_NAMES]
        return [name for name in names if outcomes.get(name)]

    def _report_files(self, attempt: Attempt) -> list[str]:
        if self.report is None:
            return []
        with as_student():
            if os.path.lexists(attempt.workdir / self.report):
                return [self.report]
            return sorted(glob.glob(self.report, root_dir=attempt.workdir, recursive=True))

    def _reports(self, attempt: Attempt, printed: str) -> list[bytes]:
        if self.report is None:
            return [printed.encode(errors="replace")]
        texts = []
        bytes_left = _MAX_REPORT
        for path in self._report_files(attempt) or [self.report]:
            texts.append(attempt.read_bytes(path, max_bytes=bytes_left))
            bytes_left -= len(texts[-1])
        return texts

    def _names(self) -> list[str]:
        given: object = self.must_pass
        require("repo_tests", "must_pass", given)
        if isinstance(given, str):
            given = _names_in(given)
        if not isinstance(given, list | tuple | set | frozenset) or not given:
            raise ChalkError(f"repo_tests needs the names of one test or more in `must_pass`, not {given!r}.")
        for name in given:
            if not isinstance(name, str) or is_blank(name):
                raise ChalkError(f"repo_tests needs each name in `must_pass` to be text, not {name!r}.")
        return list(dict.fromkeys(name.strip() for name in given))

    def _format(self) -> str:
        if self.report is not None:
            require("repo_tests", "report", self.report)
        name = self.format or reports.SUFFIXES.get(Path(self.report or "").suffix.lower())
        if str(name).lower() not in reports.PARSERS:
            raise ChalkError(
                f"repo_tests does not know the format of the report {self.format or self.report or 'that is printed'}. "
                'It reads JUnit XML (.xml), TAP (.tap) and Go\'s JSON (.json), or give format="junit", "tap" or "go".'
            )
        return str(name).lower()

    def _line(self) -> str:
        return self.command if isinstance(self.command, str) else shlex.join(map(str, self.command))

    def _protection(self) -> ProtectedPaths:
        return ProtectedPaths(student_workdir(), self._line(), as_list(self.protect), as_list(self.may_change))

    def _archive(self) -> Path:
        identity = [self.command, self.files, self.patch, self.protect, self.may_change]
        digest = hashlib.sha256(json.dumps(identity, default=str).encode()).hexdigest()
        return Attempt.root_data / f".repo-tests-{digest[:16]}.zip"


def _names_in(text: str) -> object:
    """Text is one name, unless it is a list in JSON, as SWE-bench keeps them."""
    if not re.match(r'\s*\[\s*["\]]', text):
        return [text]
    try:
        return json.loads(text)
    except ValueError as error:
        raise ChalkError(f"repo_tests cannot read its `must_pass` as a list in JSON: {error}.") from None


def _require_cases(witness: Witness) -> None:
    """A function's name cannot stand for whichever cases are reported, as the student can end the run after one."""
    for name, lacks_its_case in witness.edits.lacks_its_case.items():
        if lacks_its_case:
            raise ChalkError(
                f"repo_tests would never find {name!r} in a report, as pytest reports each of its cases by a name of "
                f"its own, such as '{name}[1-2]'. Put those in `must_pass`: `pytest --collect-only -q` lists them."
            )
