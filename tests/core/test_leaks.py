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
