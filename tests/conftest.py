import os
import re
import signal
import tempfile

import pytest
from hypothesis import settings as hypothesis_settings
from support import backends, needs

from chalk.testing import Classroom, Project

# Started in the background, a process ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

OTHER_PROVIDERS = "AWS_|AZURE_|CLOUD_ML_|DEEPSEEK_|GEMINI_|GOOGLE_|MISTRAL_|OPENROUTER_|VERTEX_|XAI_"


def pytest_collection_modifyitems(items):
    # Podman shares Docker's code, so above the sandbox's own behaviour it would only repeat Docker's tests.
    about_sandboxes = ("tests/containers/", "tests/core/", "tests/tools/", "tests/work/test_shell")
    about_sandboxes += ("tests/services/", "tests/tickets/test_tickets_services")
    items[:] = [item for item in items if "[podman" not in item.name or item.nodeid.startswith(about_sandboxes)]
    for item in () if needs.IN_CI else items:
        if missing := needs.missing_for(item.nodeid):
            item.add_marker(pytest.mark.skip(f"needs {missing}"))


@pytest.fixture(scope="session", autouse=True)
def clean_environment():
    """No test may see this machine's keys, or the user's own settings."""
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as home:
        for name in list(os.environ):
            if re.match(r"CHALK_|ANTHROPIC_|CLAUDE_|OPENAI_|CODEX_|OTEL_", name) or re.match(OTHER_PROVIDERS, name):
                patch.delenv(name)
        patch.setenv("XDG_CONFIG_HOME", f"{home}/config")
        patch.setenv("XDG_STATE_HOME", f"{home}/state")
        patch.setenv("XDG_DATA_HOME", f"{home}/data")
        yield


@pytest.fixture(scope="session", params=backends.NAMES)
def backend(request):
    """Each backend's name in turn."""
    return request.param


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "a project")


@pytest.fixture(scope="session")
def classrooms(tmp_path_factory):
    """Gives the one classroom of a backend."""
    made = {}

    def get(name):
        if name not in made:
            made[name] = Classroom(tmp_path_factory.mktemp("classroom"), **backends.settings_for(name))
        return made[name]

    yield get
    for each in made.values():
        each.close()


@pytest.fixture
def classroom(classrooms, backend):
    """Runs on each backend in turn."""
    yield classrooms(backend)
    classrooms(backend).dismiss()


@pytest.fixture
def local(classrooms):
    """A classroom for what does not depend on the backend."""
    yield classrooms("local")
    classrooms("local").dismiss()


@pytest.fixture
def student(classroom, project):
    """Seated at the plain task of `Project.task`, on each backend in turn."""
    return classroom.seat(project.task())
