import textwrap

import pytest


@pytest.fixture
def grade(local, project):
    """The result of a judge, given as source, for a student that writes `files`."""
    project.write("chalk.toml", 'student_dependencies = ["pytest"]')

    def run(judge, files, room=local, answer=None):
        student = room.seat(project.task(f"judge = staticmethod({judge})"))
        for name, text in files.items():
            assert not student.call("write_file", file_path=name, content=textwrap.dedent(text)).is_error
        return student.end_step(answer)

    return run


@pytest.fixture
def agrees(grade, project):
    """Runs a suite in which the tests named `test_bad...` must fail, and the others must not."""

    def run(suite, files, options="", **how):
        project.write("root_data/tests/test_suite.py", suite)
        result = grade(f"hidden_tests(partial=True, {options})", files, **how)
        assert result.error is None
        details = result.steps[0]["details"]
        assert "reason" not in details, details["output"]
        failed = {name.rpartition("::")[2] for name in details["failed"]}
        bad = {word.partition("(")[0] for word in suite.split() if word.startswith("test_bad")}
        assert failed == bad, details["output"]
        return details

    return run
