"""Judging by pytest files that the student never sees."""

import ast
import os
import pkgutil
import secrets
import shutil
import tempfile
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from chalk import Attempt, ChalkError, Score
from chalk.judges._checks import as_list, in_root_data, require, share_of
from chalk.judges._python import PythonJudge
from chalk.judges._redaction import redacted
from chalk.subprocess import student_workdir

_SETTINGS = ("conftest.py", "pytest.ini", "__init__.py")
_DEFAULT_PATH = "tests"
_TEST_FILES = ("test_*.py", "*_test.py")
_FIRST_MODULES = Attempt.root_data / ".hidden-tests-modules"
_NOT_GIVEN = "\0"  # A blank cell gives `source=None`, which must not mean the tests in root_data/tests.
_ONLY_DEFINES = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Assign)


@dataclass(frozen=True)
class hidden_tests(PythonJudge):
    """Run the pytest files at `path` under `/root_data`, or the text `source`, on the student's work."""

    path: str = _DEFAULT_PATH
    source: str = field(default=_NOT_GIVEN, kw_only=True)
    """The text of one test file, in place of `path`."""
    isolate: Sequence[str] = field(default=(), kw_only=True)
    """The student's modules, to run in a process that can read neither the tests nor their memory."""
    strict_equality: bool = field(default=True, kw_only=True)
    """Fail a test that compares an object of the student's which claims to equal anything."""

    _packages = ("pytest",)

    def check(self) -> None:
        """Called before the student starts, so that a mistake here costs no model call."""
        if self.source == _NOT_GIVEN:
            self._check_files()
        elif self.path != _DEFAULT_PATH:
            raise ChalkError("hidden_tests takes a path or `source`, not both.")
        else:
            self._source_as_file()
        self._isolated()
        self._check_python()
        # If the student deletes one of these, `importorskip` must not excuse its tests.
        folders = [os.path.join(student_workdir(), folder) for folder in as_list(self.import_from)]
        with _FIRST_MODULES.open("a", encoding="utf-8", errors="replace") as file:
            file.writelines(f"{module.name}\n" for module in pkgutil.iter_modules(folders))

    def __call__(self, attempt: Attempt) -> Score:
        isolated = self._isolated()
        decoy = f"test_{secrets.token_hex(4)}"
        with tempfile.TemporaryDirectory() as folder:
            # The student may pass through this folder but not list it, so the name below it is a secret.
            os.chmod(folder, 0o711)
            root = Path(folder, secrets.token_hex(16))
            root.mkdir()
            tests = self._write_tests(root)
            report, details = self._ask(
                attempt,
                "tests",
                *(["--isolate"] if isolated else []),
                root=str(root),
                tests=str(tests),
                sources={} if isolated else _redact(tests),
                decoy=decoy,
                isolate=isolated,
                strict_equality=self.strict_equality,
                students_modules=[*_first_modules(), *(name.partition(".")[0] for name in isolated)],
            )
        match report:
            case {"passed": dict(passed)} if passed:
                # A report that was made up lacks the test that must fail, and one that was improved passes it.
                decoys = [passed.pop(name) for name in list(passed) if name.endswith(decoy)]
                if decoys != [False]:
                    return share_of({}, self.partial, {"reason": "The student's code forged the report.", **details})
                return share_of(passed, self.partial, details)
            case {"passed": _}:
                return share_of({}, self.partial, {"reason": "No test ran.", **details})
            case {"reason": str(reason)}:
                return share_of({}, self.partial, {"reason": reason, **details})
        return Score(0, details)

    def _isolated(self) -> list[str]:
        names = as_list(self.isolate) if isinstance(self.isolate, Sequence) else [self.isolate]
        for name in names:
            is_name = isinstance(name, str) and all(part.isidentifier() for part in name.split("."))
            if not is_name or name.endswith(".py"):
                raise ChalkError(f'hidden_tests needs names of modules in `isolate`, such as "solution", not {name!r}.')
        return names

    def _check_files(self) -> None:
        require("hidden_tests", "path", self.path)
        found = in_root_data("hidden_tests", self.path)
        if found.is_dir() and not _test_files_in(found):
            raise ChalkError(f"hidden_tests found no test_*.py or *_test.py in root_data/{self.path}.")

    def _source_as_file(self) -> str:
        require("hidden_tests", "source", self.source)
        if not isinstance(self.source, str):
            raise ChalkError(f"hidden_tests needs text as its `source`, not a {type(self.source).__name__}.")
        text = self.source.removeprefix("\ufeff").replace("\r\n", "\n")
        if text.lstrip("\n").startswith((" ", "\t")):
            text = textwrap.dedent(text)
        try:
            statements = ast.parse(text).body
        except (SyntaxError, ValueError) as error:
            raise ChalkError(f"hidden_tests cannot read its `source` as Python: {error}.") from None
        if any(map(_defines_tests, statements)):
            return text
        if not any(map(_checks_something, statements)):
            raise ChalkError("hidden_tests found no test in its `source`. Add a `def test_...`, or an `assert`.")
        # Bare asserts run when the file is imported, and pytest gets as far as this test only if they hold.
        return f"{text}\n\ndef test_source():\n    pass\n"

    def _write_tests(self, root: Path) -> Path:
        """The tests, with the author's own configuration from the folders above them."""
        if self.source != _NOT_GIVEN:
            (root / "test_source.py").write_text(self._source_as_file(), encoding="utf-8")
            return root / "test_source.py"
        source = in_root_data("hidden_tests", self.path)
        relative = source.relative_to(Attempt.root_data)
        files = [Path(parent, name) for parent, _, names in os.walk(source, followlinks=True) for name in names]
        files += [Attempt.root_data / parent / name for parent in relative.parents for name in _SETTINGS]
        for file in filter(Path.is_file, [source, *files]):
            target = root / file.relative_to(Attempt.root_data)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
            target.chmod(0o755)
        return root / relative


def _first_modules() -> list[str]:
    """The modules that the working directory had before the student started. A judge may not have been checked."""
    if not _FIRST_MODULES.exists():
        return []
    return _FIRST_MODULES.read_text(encoding="utf-8").splitlines()


def _test_files_in(folder: Path) -> list[Path]:
    return sorted({file for pattern in _TEST_FILES for file in folder.rglob(pattern) if file.is_file()})


def _redact(tests: Path) -> dict[str, str]:
    """Take the expected values out of the test files, and give the real text of each."""
    sources = {}
    files = _test_files_in(tests) if tests.is_dir() else [tests]
    for file in files:
        try:
            source = file.read_text(encoding="utf-8-sig")
            file.write_text(redacted(source), encoding="utf-8")
        except (SyntaxError, ValueError):
            continue  # It is for pytest to say whether the tests' own Python can read it.
        sources[str(file)] = source
    return sources


def _defines_tests(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ClassDef):
        is_collected = statement.name.startswith("Test") or bool(statement.bases)
        return is_collected and any(map(_defines_tests, statement.body))
    return isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef) and statement.name.startswith("test")


def _checks_something(statement: ast.stmt) -> bool:
    if isinstance(statement, _ONLY_DEFINES):
        return False
    if isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test):
        return False  # pytest imports the file, so this never runs.
    return any(isinstance(node, ast.Assert | ast.Call) for node in ast.walk(statement))
