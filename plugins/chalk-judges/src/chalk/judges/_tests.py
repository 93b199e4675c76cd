"""Judging by pytest files that the student never sees."""

import os
import secrets
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from chalk import Attempt, ChalkError, Score
from chalk.judges._python import PythonJudge

_SETTINGS = ("conftest.py", "pytest.ini", "__init__.py")
_DECOY = "def test_it():\n    assert 1 + 1 == 3\n"


@dataclass(frozen=True)
class hidden_tests(PythonJudge):
    """Run the pytest files at `path` under `/root_data` on the student's work, as the student."""

    path: str = "tests"

    def check(self) -> None:
        """Called before the student starts, so that a mistake here costs no model call."""
        source = Attempt.root_data / self.path
        if not source.resolve().is_relative_to(Attempt.root_data) or not source.exists():
            raise ChalkError(f"hidden_tests found nothing at root_data/{self.path}.")
        if source.is_dir() and not any([*source.rglob("test_*.py"), *source.rglob("*_test.py")]):
            raise ChalkError(f"hidden_tests found no test_*.py or *_test.py in root_data/{self.path}.")
        self._check_python("pytest")

    def __call__(self, attempt: Attempt) -> Score:
        with tempfile.TemporaryDirectory() as folder:
            os.chmod(folder, 0o755)
            tests = self._copy_to(Path(folder))
            # Whatever makes every test pass makes this one pass too.
            decoy = Path(folder, f"test_{secrets.token_hex(4)}.py")
            decoy.write_text(_DECOY, encoding="utf-8")
            report, details = self._ask(attempt, "_run_tests.py", root=folder, tests=str(tests), decoy=str(decoy))
        if not isinstance(report, dict):
            return Score(0, details)
        if report.pop(f"{decoy.name}::test_it", False) is not False:
            return Score(0, {"reason": "The student's code tampered with pytest.", **details})
        return self._score(report, details)

    def _copy_to(self, folder: Path) -> Path:
        """The tests, with the author's own configuration from the folders above them."""
        source = (Attempt.root_data / self.path).resolve()
        relative = source.relative_to(Attempt.root_data)
        files = [Path(parent, name) for parent, _, names in os.walk(source, followlinks=True) for name in names]
        files += [Attempt.root_data / parent / name for parent in relative.parents for name in _SETTINGS]
        for file in filter(Path.is_file, [source, *files]):
            target = folder / file.relative_to(Attempt.root_data)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
            target.chmod(0o755)
        return folder / relative
