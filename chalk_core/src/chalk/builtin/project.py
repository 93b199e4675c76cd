"""Finding the tasks of a project with `src/environment/`. Its code is the user's, and is trusted."""

import compileall
import contextlib
import importlib
import inspect
import os
import shutil
import sys
import types
from collections.abc import Iterable, Iterator
from pathlib import Path

from chalk.author import imports
from chalk.author.rules import source_of
from chalk.author.task import Task, has_work
from chalk.builtin.catalog import ToolCatalog
from chalk.builtin.rows import Row, TaskFields, rows_of
from chalk.engine.contracts.task import BrokenTasks, Course, TaskSpec
from chalk.engine.settings import Settings
from chalk.protocol import layout
from chalk.protocol.errors import UsageError, describe
from chalk.protocol.garbage import without_collection
from chalk.runtime import venvs
from chalk.runtime.cache import cached, fingerprint


class Environment:
    """A project's tasks, imported on the host. What is wrong with any of them is in `problems`."""

    def __init__(self, root: Path, *, with_tasks: bool = True) -> None:
        self.root = root
        self.package = root / "src/environment"
        if not self.package.is_dir():
            raise UsageError(f"{root} has no src/environment/. Run `chalk init` to write one.")
        self.catalog = ToolCatalog(root)
        self.requirements = venvs.project_requirements(root)
        self.problems: list[str] = []
        self.tasks: dict[str, TaskSpec] = {}
        self._code = self._copy_code()
        self._known_tools = sorted(self.catalog.targets)
        self._targets: dict[type[Task], str] = {}
        self._make_importable()
        with contextlib.chdir(root), contextlib.redirect_stdout(sys.stderr):
            self.task_classes = list(self._task_classes())
            if with_tasks:
                self._add_tasks()

    def _add_tasks(self) -> None:
        for task_class in self.task_classes:
            try:
                specs = list(self.specs_of(task_class, rows_of(task_class)))
            except (Exception, SystemExit) as error:
                self.problems.append(f"{_name(self._targets[task_class])}: {describe(error)}")
                continue
            for spec in specs:
                other = self.tasks.setdefault(spec.id, spec)
                if other is not spec:
                    twice = " and ".join(_name(each.target) for each in (other, spec))
                    raise UsageError(f"Duplicate task id {spec.id!r}, in {twice}. Give each its own.")

    def _copy_code(self) -> Path:
        """The code as it is now, compiled, so that editing it does not disturb a running batch."""

        def build(folder: Path) -> None:
            for path in files:
                copy = folder / path.relative_to(self.package.parent)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, copy)
            compileall.compile_dir(folder, ddir=layout.CODE, quiet=2)

        files: list[Path] = []
        for folder, _, names in os.walk(self.package, followlinks=True):
            if not folder.endswith("__pycache__"):
                paths = [Path(folder, name) for name in names]
                files += filter(Path.is_file, paths)
        return cached("code", (sys.version, fingerprint(files)), build)

    def _make_importable(self) -> None:
        imports.defer_fastmcp()
        if self.requirements:
            dependencies = str(venvs.root_dependencies(self.requirements, None))
            if dependencies not in sys.path:
                sys.path.append(dependencies)
        for name in [name for name in sys.modules if name.partition(".")[0] == "environment"]:
            del sys.modules[name]
        importlib.invalidate_caches()
        package = sys.modules["environment"] = types.ModuleType("environment")
        package.__path__ = [str(self.package)]
        package.__package__ = "environment"
        init = self.package / "__init__.py"
        if init.exists():
            package.__file__ = str(init)
            try:
                exec(compile(init.read_bytes(), init, "exec"), vars(package))
            except Exception as error:
                raise UsageError(f"src/environment/__init__.py: failed to import: {describe(error)}") from None

    def _task_classes(self) -> Iterator[type[Task]]:
        for path in sorted((self.package / "tasks").rglob("[!.]*.py")):
            name = ".".join(path.relative_to(self.package.parent).with_suffix("").parts).removesuffix(".__init__")
            try:
                with without_collection():
                    module = importlib.import_module(name)
            except (Exception, SystemExit) as error:
                self.problems.append(f"{path.relative_to(self.root)}: failed to import: {describe(error)}")
                continue
            for attribute, value in vars(module).items():
                if inspect.isclass(value) and issubclass(value, Task) and value is not Task:
                    # A class from a factory is known only by the name that it was given here.
                    is_home = (value.__module__, value.__qualname__) == (name, attribute)
                    is_made = getattr(sys.modules.get(value.__module__), value.__qualname__, None) is not value
                    if is_home or is_made:
                        self._targets.setdefault(value, f"{name}:{attribute}")
        for task_class in self._targets:
            if hasattr(task_class, "id"):
                yield task_class
            elif has_work(task_class) and not task_class.__subclasses__():  # A base class needs no id.
                self.problems.append(f'{_name(self._targets[task_class])}: a task needs an id, such as id = "fix-bug".')

    def specs_of(self, task_class: type[Task], rows: Iterable[Row]) -> Iterator[TaskSpec]:
        task_fields = TaskFields(task_class, self.root, self.catalog)
        target = self._targets[task_class]
        course = Course()
        for row in rows:
            try:
                id, system_prompt, fields = task_fields.of(row)
            except UsageError as error:
                if not row:
                    raise
                raise UsageError(f"in the row {row['id']!r}, {error}") from None
            yield TaskSpec(
                id,
                target,
                row,
                system_prompt=system_prompt,
                known_tools=self._known_tools,
                code=self._code,
                requirements=self.requirements,
                source=self.root,
                course=course,
                **fields,
            )


def load_environment(path: Path, _: Settings) -> list[TaskSpec] | None:
    if not (path / "src/environment").is_dir():
        return None
    environment = Environment(path)
    if environment.problems:
        raise BrokenTasks(environment.problems, list(environment.tasks.values()))
    return list(environment.tasks.values())


def _name(target: str) -> str:
    module, name = target.split(":")
    return f"{source_of(module)} ({name})"
