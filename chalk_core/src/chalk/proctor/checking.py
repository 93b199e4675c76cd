"""What `chalk check` can tell of a task without running its `setup()`."""

import contextlib
import pkgutil
import tempfile
from collections.abc import Mapping, Sequence

from chalk.author import rules
from chalk.author.episode import steps_of
from chalk.author.task import Task, instantiate
from chalk.author.tool import config_home
from chalk.proctor.authors_code import result_of
from chalk.protocol.errors import SubmissionError, describe


def problem_of(target: str, row: Mapping[str, object], known_tools: Sequence[str]) -> str | None:
    with tempfile.TemporaryDirectory() as configs:
        config_home.set(configs)
        try:
            _check(instantiate(pkgutil.resolve_name(target), row), known_tools)
        except (Exception, SystemExit) as error:
            return describe(error)
    return None


def _check(task: Task, known_tools: Sequence[str]) -> None:
    # Either method may need the files or the attributes that `setup()` makes.
    needs_setup: list[type[Exception]] = [OSError, SubmissionError]
    if type(task).setup is not Task.setup:
        needs_setup.append(AttributeError)
    with contextlib.suppress(*needs_setup):
        result_of(task.configure_tools)
    rules.check_configs(known_tools)
    with contextlib.suppress(*needs_setup):
        steps_of(task)
