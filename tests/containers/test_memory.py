"""A proctor's death is the student's zero only if the kernel killed it for memory."""

import contextlib
import os
from pathlib import Path

import psutil
import pytest

from chalk.testing import wait_until

SMALL = "resources = Resources(memory_mb=250, disk_mb=16)"
TAKE_TOO_MUCH = "dd if=/dev/zero of=/dev/null bs=600M count=1"
RUN_OUT = f"{TAKE_TOO_MUCH}; echo status $?; sleep 2"


def kill_proctor(student):
    namespace = student.bash("readlink /proc/self/ns/pid").strip()
    for process in psutil.process_iter():
        with contextlib.suppress(OSError):
            is_first = "\t1\nNSpgid" in Path(f"/proc/{process.pid}/status").read_text()
            if is_first and os.readlink(f"/proc/{process.pid}/ns/pid") == namespace:
                process.kill()


def test_a_proctor_killed_for_memory_is_a_zero_though_it_outlived_an_earlier_kill(classroom, project):
    project.task(f"{SMALL}\ndef judge(self, attempt): return len(b'x' * 600_000_000) > 0")
    result = classroom.run(project, agent="command", agent_options={"run": RUN_OUT}, retries=0)
    assert (result.score, result.stop_reason, result.error) == (0, "memory", None)


def test_a_proctor_killed_from_the_host_is_an_error_whoever_ran_out_of_memory_before(classroom, project):
    """The first student is only a neighbour of the one that ran out."""
    students = [classroom.seat(project.task(SMALL)) for _ in range(2)]
    assert "status 137" in students[1].bash(RUN_OUT)
    for student in students:
        kill_proctor(student)
        result = student.end_step()
        assert (result.status, result.score) == ("error", None)


@pytest.mark.parametrize("ending", ["rm --force", "kill"])
def test_a_container_ended_by_hand_is_an_error_even_just_as_memory_ran_out(engine, room, project, monkeypatch, ending):
    monkeypatch.setattr("chalk.runtime.oom._LOOK_EVERY_S", 600)  # so only the engine can tell
    student = room.seat(project.task(f"tools = []\n{SMALL}"))
    (name,) = engine.containers(project)
    assert engine("exec", "--user=1000", name, "sh", "-c", f"{TAKE_TOO_MUCH}; echo $?") == "137\n"
    engine(*ending.split(), name)
    wait_until(lambda: not engine.containers(project, "--filter=status=running"))
    result = student.end_step()
    assert (result.status, result.score) == ("error", None)
