"""What the judges that run the student's Python share."""

import json
import secrets
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chalk import Attempt, ChalkError, Score

_KEPT_OUTPUT = 8000
_MAX_REPORT = 16 << 20


@dataclass(frozen=True, kw_only=True)
class PythonJudge:
    partial: bool = False
    """Score the share that passes, and not all or nothing."""
    import_from: Sequence[str] = (".", "src")
    """Where in the working directory the code under test is."""
    python: str | None = None
    """An interpreter of the image. By default, the one with `student_dependencies`."""
    timeout_s: float = 300

    def _check_python(self, *packages: str) -> None:
        """Once the student has acted, a missing interpreter or package could only score 0, so look now."""
        name = type(self).__name__
        if self.python:
            command = [self.python, "-I", "-c", f"import {', '.join(['sys', *packages])}"]
            if not shutil.which(self.python) or subprocess.run(command, capture_output=True, check=False).returncode:
                needs = "".join(f" with {package}" for package in packages)
                raise ChalkError(f"{name} needs a Python{needs}, and {self.python} is not one.")
        elif missing := [each for each in packages if not any(Attempt.venv.glob(f"lib/*/site-packages/{each}"))]:
            raise ChalkError(f"{name} needs `student_dependencies = {json.dumps(missing)}` in chalk.toml.")
        elif not Attempt.venv.exists():
            raise ChalkError(f"{name} needs `python=` in a task that has an image and no `student_dependencies`.")

    def _ask(self, attempt: Attempt, script: str, **order: object) -> tuple[Any, dict[str, Any]]:
        """Run a script of this package as the student. Gives its report, or None, and details for the score."""
        marker = secrets.token_hex(16)
        folders = [self.import_from] if isinstance(self.import_from, str) else self.import_from
        order |= {"marker": marker, "import_from": [str(attempt.workdir / each) for each in folders]}
        # The student cannot read the root venv, so the script goes as an argument.
        source = Path(__file__).with_name(script).read_text(encoding="utf-8")
        command = [self.python or Attempt.venv / "bin/python", "-I", "-B", "-c", source]
        ran = attempt.run(
            list(map(str, command)), input=json.dumps(order), timeout_s=self.timeout_s, max_output=_MAX_REPORT
        )
        _, found, report = ran.stdout.rpartition(marker)
        output = {"output": ran.stderr[-_KEPT_OUTPUT:]}
        try:
            return json.loads(report if found else ""), output
        except (ValueError, RecursionError):
            ending = "ran out of time" if ran.timed_out else f"ended early, with status {ran.returncode}"
            return None, {"reason": f"The student's code {ending}.", **output}

    def _score(self, passed: Mapping[str, bool], details: Mapping[str, Any]) -> Score:
        failed = [name for name, outcome in passed.items() if outcome is not True]
        share = 1 - len(failed) / len(passed) if passed else 0
        counts = {"passed": len(passed) - len(failed), "failed": failed}
        return Score(share if self.partial else share == 1, {**counts, **details})
