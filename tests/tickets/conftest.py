import os

import pytest
from support import backends
from tickets.workshop import Workshop


@pytest.fixture(autouse=True)
def no_git_config(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)


@pytest.fixture
def shop(tmp_path):
    """A repository whose tickets run on the local backend."""
    return Workshop(tmp_path / "the user's code")


@pytest.fixture
def anywhere(tmp_path, backend):
    """The same on each backend in turn. On an engine, the image has no Python."""
    image = {"image": backends.BASE_IMAGE} if backend in backends.ENGINES else {}
    return Workshop(tmp_path / "the user's code", **backends.settings_for(backend) | image)
