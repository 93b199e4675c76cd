"""Judging by pytest files that the student never sees."""

import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from chalk.author.attempt import Attempt
from chalk.author.task import Score
from chalk.shared import layout
from chalk.shared.errors import Fault

_RUNNER = Path(__file__).with_name("pytest_runner.py")


@dataclass(frozen=True)
class hidden_tests:
    """Run the pytest files at `path` under `/root_data` on the student's work, as the student."""

    path: str = "tests"
    partial: bool = False
    """Score the share of tests that pass, and not all or nothing."""
    import_from: Sequence[str] = (".", "src")
    """Where in the working directory the code under test is."""
    python: str | None = None
    """An interpreter of the image that has pytest. By default, the one with `student_dependencies`."""
    timeout_s: float = 300

    def check(self) -> None:
        """Called before the student starts, so that a mistake here costs no model call."""
        if not Path(layout.ROOT_DATA, self.path).exists():
            raise Fault(f"hidden_tests found nothing at root_data/{self.path}.")
        if not self.python and not Path(layout.JUDGE_VENV, layout.VENV_PACKAGES, "pytest").exists():
            raise Fault('hidden_tests needs pytest: put `student_dependencies = ["pytest"]` in chalk.toml.')

    def __call__(self, attempt: Attempt) -> Score:
        self.check()
        marker = secrets.token_hex(16)
        with tempfile.TemporaryDirectory() as folder:
            os.chmod(folder, 0o755)
            source = Path(layout.ROOT_DATA, self.path)
            (shutil.copytree if source.is_dir() else shutil.copy)(source, Path(folder, source.name))
            order = {
                "marker": marker,
                "tests": folder,
                "import_from": [str(attempt.workdir / each) for each in self.import_from],
            }
            python = self.python or f"{layout.JUDGE_VENV}/bin/python"
            ran = attempt.run([python, "-I", "-B", str(_RUNNER)], input=json.dumps(order), timeout_s=self.timeout_s)
        _, found, report = ran.stdout.rpartition(marker)
        output = ran.stderr[-8000:]
        try:
            outcomes = dict(json.loads(report if found else ""))
        except (ValueError, TypeError, RecursionError):
            reason = "ran out of time" if ran.timed_out else f"ended early, with status {ran.returncode}"
            return Score(0, {"reason": f"The tests {reason}.", "output": output})
        failed = [name for name, passed in outcomes.items() if passed is not True]
        share = 1 - len(failed) / len(outcomes) if outcomes else 0
        details = {"passed": len(outcomes) - len(failed), "failed": failed, "output": output}
        return Score(share if self.partial else share == 1, details)
