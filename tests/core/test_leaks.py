"""What is root's stays out of the student's reach, however the task's author put it there."""

import pytest


@pytest.mark.parametrize(
    "make",
    [
        "mkdir -p /root_data/tests",
        "rm -rf /root_data; mkdir -p /root_data/tests",
        "mkdir -p /tmp/made/tests; cp -a /tmp/made/. /root_data",
    ],
)
def test_root_data_is_closed_though_the_project_has_no_such_folder(classroom, project, make):
    student = classroom.seat(project.task(f"def setup(self): os.system('{make}; echo secret > /root_data/tests/key')"))
    assert "Permission denied" in student.bash("cat /root_data/tests/key")
    assert student.bash("stat -c %a:%U /root_data") == "700:root\n"


def test_the_command_lines_of_roots_processes_are_hidden(classroom, project):
    project.task("""
        def setup(self): self.service = subprocess.Popen(["bash", "-c", "sleep 600; :", "--password=slate"])
        def judge(self, attempt): return "slate" in Path(f"/proc/{self.service.pid}/cmdline").read_text()
    """)
    student = classroom.seat(project)
    seen = student.bash("cat /proc/[0-9]*/cmdline /proc/{1..99}/cmdline 2>/dev/null")
    assert "bash" in seen and "slate" not in seen
    assert student.score() == 1


def test_check_runs_a_tasks_steps_in_a_sandbox(project, tmp_path):
    project.task(f"""
        @property
        def steps(self):
            os.makedirs({str(tmp_path / "made")!r})
            return []
    """)
    assert "`steps` must be a list" in project.chalk("check", status=1).stderr
    assert not (tmp_path / "made").exists()
