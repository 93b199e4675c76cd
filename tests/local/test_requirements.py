"""Which of a project's dependencies go into the root venv."""

import pytest

from chalk.sdk import UsageError, venvs


def test_chalks_own_packages_are_never_asked_of_an_index_however_they_are_spelled(project):
    project.write("pyproject.toml", 'project.dependencies = ["Chalk.Absent", "chalk_absent", "absent-here"]')
    assert venvs.project_requirements(project.root) == ["absent-here"]


@pytest.mark.parametrize(
    ("toml", "said"),
    [
        ('project.dependencies = "numpy"', "project.dependencies must be a list"),
        ("project = 1", "project.dependencies must be a list"),
        ('project.dependencies = ["absent"]\ntool.uv.sources = 1', "tool.uv.sources must be a table"),
        ('project.dependencies = ["my.lib"]\ntool.uv.sources.my-lib.path = ".."', "gives my-lib a source"),
    ],
)
def test_dependencies_that_would_fetch_the_wrong_packages_are_refused(project, toml, said):
    project.write("pyproject.toml", toml)
    with pytest.raises(UsageError, match=said):
        venvs.project_requirements(project.root)
