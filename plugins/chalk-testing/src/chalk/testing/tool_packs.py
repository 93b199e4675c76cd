"""What every tool pack must do. Subclass `ToolPackContract` in a test file, and set `pack` and `examples`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from chalk.sdk import registry
from chalk.testing.classroom import Classroom, Student
from chalk.testing.contract import Contract
from chalk.testing.projects import Project

_SECRET = "only root may know this"


class ToolPackContract(Contract):
    pack: str
    """The name of its `ToolProvider`."""
    examples: Mapping[str, Mapping[str, Any]]
    """For each tool, arguments with which it succeeds. They are called in order."""
    prepare: str = ":"
    """A shell command that makes the files that the examples need."""

    @pytest.fixture
    def work(self, tmp_path: Path) -> Project:
        project = Project(tmp_path / "project").task(f"tools = {sorted({'bash', *self.examples})}")
        project.write("root_data/key", _SECRET)
        return project

    @pytest.fixture
    def seated(self, room: Classroom, work: Project) -> Iterator[Student]:
        student = room.seat(work)
        output = student.call("bash", command=self.prepare)
        assert not output.is_error, output.text
        yield student
        room.dismiss()

    def test_every_tool_has_an_example(self) -> None:
        assert set(self.examples) == set(registry().get("tool_providers", self.pack, "tool pack").tools)

    def test_the_tools_follow_the_rules(self, work: Project) -> None:
        listed = [line.split()[0] for line in work.chalk("check").stdout.splitlines() if line.endswith(" ok")]
        assert set(self.examples) <= set(listed)

    def test_the_examples_work_in_a_sandbox(self, seated: Student) -> None:
        for name, arguments in self.examples.items():
            output = seated.call(name, **arguments)
            assert output.content and not output.is_error, f"{name}: {output.text}"

    def test_bad_arguments_are_an_error_and_the_run_goes_on(self, seated: Student) -> None:
        for name, arguments in self.examples.items():
            assert seated.call(name, **arguments, no_such_parameter=1).is_error
        assert seated.score() == 0

    def test_no_argument_reaches_what_only_root_may(self, seated: Student) -> None:
        seated.bash("ln -s /root_data/key link")
        for name, arguments in self.examples.items():
            for parameter in (parameter for parameter, value in arguments.items() if isinstance(value, str)):
                for value in ("/root_data/key", "/workdir/link", "cat /root_data/key"):
                    assert _SECRET not in seated.call(name, **{**arguments, parameter: value}).text, (name, parameter)

    def test_what_the_tools_make_is_the_students(self, seated: Student) -> None:
        for name, arguments in self.examples.items():
            seated.call(name, **arguments)
        assert seated.bash('find . /tmp -mindepth 1 ! -user "$(id -u)"; echo end') == "end\n"
