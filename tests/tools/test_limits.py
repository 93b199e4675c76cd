"""The tools where a task sets their limits, or the sandbox's. Each test has a sandbox of its own."""

import pytest

FLOODED = "process limit was reached"
SCATTER = """
import contextlib, os, time
while True:
    with contextlib.suppress(OSError):
        os.fork() or os.setsid()
    time.sleep(0.01)
"""


def test_the_task_configures_the_shell(classroom, project):
    task = """
    def configure_tools(self):
        from chalk.tools.bash import BashConfig
        ToolConfigWriter().write("bash", BashConfig(default_timeout_s=0.1, max_output_length=4))
    """
    student = classroom.seat(project.task(task))
    assert student.bash("printf abcdefg", timeout_s=60) == "ab\n[... 3 bytes dropped ...]\nfg"
    assert "Timed out after 0.1 s" in student.bash("sleep 600")


def test_a_new_step_announces_its_new_shell(classroom, project):
    student = classroom.seat(project.task("steps = [Step('One.', lambda _: 1), Step('Two.', lambda _: 1)]"))
    student.bash("A=1")
    student.end_step()
    assert student.bash("echo ${A-gone}").startswith("gone\n[The last shell had ended")


def test_running_out_of_memory_is_named(classroom, project):
    student = classroom.seat(project.task("resources = Resources(memory_mb=256)"))
    assert "memory" not in student.bash("A=42; bash -c 'kill -TERM $$'")
    assert "Out of memory" in student.bash(".venv/bin/python -c 'b\"x\" * (512 << 20)'")
    student.bash("echo $A > answer.txt")
    assert student.score() == 1


@pytest.mark.parametrize(
    "bomb",
    [
        "f() { f | f; }; f",
        "f() { f | f & }; f; sleep 1",
        "setsid bash -c 'f() { f | f & }; f'; sleep 1",
        f"python -c '{SCATTER}' & sleep 1",
    ],
    ids=["foreground", "background", "detached", "scattered"],
)
def test_a_fork_bomb_is_killed_and_named(classroom, project, bomb):
    student = classroom.seat(project.task("resources = Resources(processes=64)"))
    # A bounded flood comes first, so that no bomb is set off where the limit does not hold.
    assert FLOODED in student.bash("for n in {1..80}; do sleep 600 & done")
    student.call("bash", restart=True)
    assert FLOODED in student.bash(bomb) + student.bash("/bin/true")
    student.bash("/bin/echo 42 > answer.txt")
    assert student.score() == 1


def test_a_full_disk_is_named_and_loses_nothing(classroom, project):
    student = classroom.seat(project.task("resources = Resources(disk_mb=16)"))
    student.bash("echo 41 > answer.txt")
    text = student.bash("head -c 32M /dev/zero > big; head -c 32M /dev/zero > /tmp/big")
    assert "The disk is full at /workdir" in text
    for tool, arguments in [
        ("replace_in_file", {"file_path": "answer.txt", "old": "41", "new": "x" * 100_000}),
        ("write_file", {"file_path": "answer.txt", "content": "x" * 100_000}),
        ("write_file", {"file_path": "new.txt", "content": "x"}),
    ]:
        result = student.call(tool, **arguments)
        assert result.is_error
        assert "No space left" in result.text
    assert student.bash("cat *.txt; echo *.txt", restart=True).startswith("41\nanswer.txt\n")
    assert not student.call("replace_in_file", file_path="answer.txt", old="41", new="42").is_error
    assert student.score() == 1
