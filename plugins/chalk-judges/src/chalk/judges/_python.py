"""What the judges that run the student's Python share."""

import json
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from chalk import Attempt, ChalkError, Completed
from chalk.judges._as_student.request import STARTED
from chalk.judges._checks import KEPT_OUTPUT, as_list, has_package, require_number, require_runtime
from chalk.judges._programs import copy_programs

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

    _packages: ClassVar[tuple[str, ...]] = ()
    """What the interpreter must be able to import."""

    def _check_python(self) -> None:
        """Once the student has acted, a missing interpreter or package could only score 0, so look now."""
        name = type(self).__name__
        if self.timeout_s is not None:
            require_number(name, "timeout_s", self.timeout_s)
        if self.python:
            if not shutil.which(self.python) or self._try_python(self.python).returncode:
                needs = "".join(f" with {package}" for package in self._packages)
                raise ChalkError(f"{name} needs a Python{needs}, and {self.python} is not one.")
            return
        missing = [package for package in self._packages if not has_package(package)]
        if missing:
            raise ChalkError(
                f"{name} needs `student_dependencies = {json.dumps(missing)}` in chalk.toml, or in the task's own."
            )
        if not Attempt.venv.exists():
            raise ChalkError(f"{name} needs `python=` in a task that has an image and no `student_dependencies`.")

    def _try_python(self, python: str) -> subprocess.CompletedProcess[str]:
        command = [python, "-I", "-B", "-c", f"import {', '.join(['json', *self._packages])}"]
        return subprocess.run(command, capture_output=True, text=True, errors="replace", cwd="/", check=False)

    def _ask(self, attempt: Attempt, program: str, *flags: str, **request: object) -> tuple[object, dict[str, str]]:
        """Run a program of `_as_student`. Gives its report, or None, and details for the score."""
        marker = secrets.token_hex(16)
        request["marker"] = marker
        request["workdir"] = str(attempt.workdir)
        request["import_from"] = [str(attempt.workdir / folder) for folder in as_list(self.import_from)]
        python = self.python or str(Attempt.venv / "bin/python")
        with tempfile.TemporaryDirectory() as folder:
            module = copy_programs(Path(folder), program)
            command = [python, "-I", "-B", "-c", f"{module}.main()", *flags]
            # It starts outside the working directory, so that the student cannot keep it from starting.
            ran = attempt.run(
                command, input=json.dumps(request), cwd="/", timeout_s=self.timeout_s, max_output=_MAX_REPORT
            )
        self._rule_out_own_failure(python, ran)
        _, found, report = ran.stdout.rpartition(marker)
        output = {"output": ran.stderr[-KEPT_OUTPUT:]}
        try:
            return json.loads(report if found else ""), output
        except (ValueError, RecursionError):
            ending = "ran out of time" if ran.timed_out else f"ended early, with status {ran.returncode}"
            return None, {"reason": f"The student's code {ending}.", **output}

    def _rule_out_own_failure(self, python: str, ran: Completed) -> None:
        if self.python:
            require_runtime()
            return  # The student may have changed an interpreter of the image, so root must not run it again.
        require_runtime(*self._packages)
        if ran.stdout.startswith(STARTED) or ran.timed_out:
            return
        # None of the student's code was loaded, but it may have left no memory, or a process that kills others.
        control = self._try_python(python)
        if control.returncode > 0 and "MemoryError" not in control.stderr:
            raise ChalkError(f"Chalk's own Python does not start in the sandbox: {control.stderr[-500:].strip()}")
