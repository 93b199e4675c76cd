import json
import subprocess

import pytest
from support import backends

from chalk.testing import Classroom


class Engine:
    """An engine's own command, as the witness of what Chalk did."""

    def __init__(self, name):
        self.name = name

    def __call__(self, *words, **how):
        done = subprocess.run([self.name, *map(str, words)], capture_output=True, text=True, check=False, **how)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def containers(self, project, *filters):
        labelled = f"--filter=label=chalk.project={project.root}"
        return self("ps", "--all", "--format={{.Names}}", labelled, *filters).split()

    def inspect(self, name):
        return json.loads(self("inspect", name))[0]


@pytest.fixture(scope="session", params=backends.ENGINES)
def engine(request):
    return Engine(request.param)


@pytest.fixture
def docker():
    return Engine("docker")


@pytest.fixture
def room(classrooms, engine):
    """The engine's shared classroom."""
    yield classrooms(engine.name)
    classrooms(engine.name).dismiss()


@pytest.fixture
def new_room(tmp_path):
    """Makes a classroom that has settings of its own, and remembers no image."""
    made = []

    def make(**settings):
        made.append(Classroom(tmp_path / f"room-{len(made)}", **settings))
        return made[-1]

    yield make
    for each in made:
        each.close()


@pytest.fixture
def quick(project):
    """A project whose task `command` solves with no tools, so that its containers need not import fastmcp."""
    project.write("chalk.toml", 'agent = "command"\nagent_options = { run = "echo 42 > answer.txt" }\n')
    return project.task()
