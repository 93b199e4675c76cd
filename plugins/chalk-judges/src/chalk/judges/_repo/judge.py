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
from chalk.judges._repo import baseline, reports, spoiling
from chalk.judges._repo.changes import Changes
from chalk.judges._repo.protection import Protection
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
    """Believe a pass only if the same tests are reported as failed once they are made to fail."""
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

    def __call__(self, attempt: Attempt) -> Score:
        if not self._archive().exists():
            raise ChalkError(
                "repo_tests did not see the working directory before the student did. "
                "Make it the step's judge, or call its check() at the end of setup()."
            )
        with baseline.Baseline(self._archive()) as kept, Changes(attempt.workdir) as changes:
            restored = kept.restore(changes, self._protection())
            details: dict[str, object] = {"restored": restored[:_SHOWN_NAMES]}
            outcomes = self._run(attempt, changes, details)
            passed = {name: outcomes.get(name, False) for name in self._names()}
            details["missing"] = [name for name in passed if name not in outcomes]
            would_score = any(passed.values()) if self.partial else all(passed.values())
            if would_score and self.control:
                forged = self._forged(attempt, changes, kept, [name for name in passed if passed[name]], details)
                if forged:
                    details["reason"] = (
                        f"The report is not believed: it passes {forged[0]} after that was made to fail."
                    )
                    passed = dict.fromkeys(passed, False)
        score = share_of(passed, self.partial, details)
        return Score(score.value, {**score.details, "passed": [name for name in passed if passed[name]]})

    def _run(self, attempt: Attempt, changes: Changes, details: dict[str, object]) -> dict[str, bool]:
        """Whether each name that the report has passed."""
        for planted in self._report_files(attempt):
            changes.remove(planted)
        ran = attempt.run(self.command, env=self.env, timeout_s=self.timeout_s, max_output=_MAX_REPORT)
        require_runtime()
        details["output"] = ran.output[-KEPT_OUTPUT:]
        if ran.timed_out:
            details["reason"] = "The tests ran out of time."
            return {}
        try:
            cases = [
                case for text in self._reports(attempt, ran.stdout) for case in reports.parse(self._format(), text)
            ]
        except (SubmissionError, reports.BadReport) as error:
            details["reason"] = f"The command ended with status {ran.returncode}, and left no sound report: {error}"
            return {}
        outcomes = reports.look_up(self._names(), cases)
        if len(outcomes) < len(self._names()):
            details["reported"] = list(dict.fromkeys(case.name for case in cases[: 10 * _SHOWN_NAMES]))[:_SHOWN_NAMES]
        return outcomes

    def _forged(
        self, attempt: Attempt, changes: Changes, kept: baseline.Baseline, names: list[str], details: dict[str, object]
    ) -> list[str]:
        """The student's code runs inside the runner, and can write any report. But it cannot tell the runs apart."""
        kept.restore(changes, self._protection())
        files, spoiled = spoiling.spoil(kept.test_sources(), names)
        details["control"] = f"{len(spoiled)} of {len(names)} tests were also made to fail."
        if not spoiled:
            return []
        for path, content in files.items():
            changes.write(path, content, kept.mode_of(path))
        outcomes = self._run(attempt, changes, {})
        return [name for name in spoiled if outcomes.get(name)]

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
        room = _MAX_REPORT
        for path in self._report_files(attempt) or [self.report]:
            texts.append(attempt.read_bytes(path, max_bytes=room))
            room -= len(texts[-1])
        return texts

    def _names(self) -> list[str]:
        given: object = self.must_pass
        require("repo_tests", "must_pass", given)
        if isinstance(given, str):
            # SWE-bench keeps its lists as JSON text.
            given = json.loads(given) if re.match(r'\s*\[\s*["\]]', given) else [given]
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

    def _protection(self) -> Protection:
        line = self.command if isinstance(self.command, str) else shlex.join(map(str, self.command))
        return Protection(student_workdir(), line, as_list(self.protect), as_list(self.may_change))

    def _archive(self) -> Path:
        identity = [self.command, self.files, self.patch, self.protect, self.may_change]
        digest = hashlib.sha256(json.dumps(identity, default=str).encode()).hexdigest()
        return Attempt.root_data / f".repo-tests-{digest[:16]}.zip"
