"""What a task keeps of its image's variables and of its `.bashrc`, and rows that each bring a Dockerfile."""

import pytest
from support.backends import BASE_IMAGE

VARIABLES = {"DJANGO_SECRET_KEY": "made-up", "MAX_TOKENS": "64", "APP_MODE": "two words"}
# As in SWE-bench's images, the project's Python is found only through the end of an interactive shell's .bashrc.
DOCKERFILE = rf"""
    FROM {BASE_IMAGE}
    RUN for name in base project; do mkdir -p /opt/$name/bin \
        && printf '#!/bin/sh\necho %s\n' $name > /opt/$name/bin/python && chmod +x /opt/$name/bin/python; done \
        && printf '%s\n' '[ -z "$PS1" ] && return' 'echo Welcome; sleep 600 &' \
           'export PATH=/opt/project/bin:/usr/bin CONDA_PREFIX=/opt/project FLAG=roots' > /root/.bashrc
    ENV {" ".join(f'{name}="{value}"' for name, value in VARIABLES.items())}
    ENV HOME=/home/app PATH=/home/app/bin:/opt/base/bin:/usr/bin:/bin
"""
SHOW = f"printenv {' '.join(VARIABLES)} CONDA_PREFIX; python; echo ${{FLAG-unset}}"


@pytest.mark.parametrize("where", ["docker", "local"])
def test_the_student_and_the_judge_get_the_images_environment(classrooms, project, where):
    project.write("Dockerfile", DOCKERFILE)
    project.task(f"def judge(self, attempt): return Score(1, attempt.run({SHOW + '; type -P planted'!r}).stdout)")
    student = classrooms(where).seat(project)
    expected = [*VARIABLES.values(), "/opt/project", "project", "unset"]
    assert student.bash(SHOW).splitlines() == expected
    home, path = student.bash("mkdir ~/bin && cp /bin/true ~/bin/planted && printenv HOME PATH").split()
    assert home == "/home/app"
    assert path == "/opt/project/bin:/usr/bin:/home/app/bin:/opt/base/bin:/bin"
    assert student.end_step().steps[0]["details"].splitlines() == expected


def test_an_imported_task_keeps_its_images_python_inside_a_project(classrooms, project):
    project.write("chalk.toml", 'student_dependencies = ["pytest"]')
    project.write("imported/instruction.md", "Look around.")
    project.write("imported/task.toml", "")
    project.write("imported/environment/Dockerfile", DOCKERFILE)
    project.write(
        "imported/tests/test.sh", """python; echo '{"reward": 1, "style": 0.5}' > /logs/verifier/reward.json"""
    )
    student = classrooms("docker").seat(project, str(project.root / "imported"))
    assert student.bash("python; echo $FLAG $HOME").split() == ["project", "roots", "/home/app"]
    result = student.end_step()
    assert (result.score, result.metrics) == (1, {"style": 0.5})
    assert result.steps[0]["details"]["output"] == "base\n"  # As in Harbor, the tests' shell reads no .bashrc.


def test_a_row_has_its_own_dockerfile_which_sees_no_answers(classrooms, project):
    project.write("Dockerfile", f"FROM {BASE_IMAGE}\nRUN mkdir /app && touch /app/shared")
    project.write("images/own.Dockerfile", f"FROM {BASE_IMAGE}\nCOPY . /app")
    project.write("images/other/root_data/key", "42")
    project.task("instances = classmethod(lambda cls: [{'id': 1, 'dockerfile': 'images/own.Dockerfile'}, {'id': 2}])")
    room = classrooms("docker")
    seen = [room.seat(project, f"example/{id}").bash("find /app -type f ! -name Dockerfile").split() for id in (1, 2)]
    room.dismiss()
    assert seen == [["/app/own.Dockerfile"], ["/app/shared"]]
