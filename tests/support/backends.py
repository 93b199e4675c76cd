"""The backends that the tests run on, and the settings that each needs.

`.ci/engines` starts the engines and makes the images. Without them the tests on `docker` and `podman` fail:
`TEST_BACKENDS=local` leaves those out.
"""

import os

NAMES = os.environ.get("TEST_BACKENDS", "local,docker,podman").split(",")
ENGINES = [name for name in NAMES if name != "local"]
BASE_IMAGE = "chalk-test:base"
"""Debian with bash, git and procps, and no Python."""


def settings_for(name):
    return {"backend": name}


def engine_variables():
    """What a command whose environment is made from scratch needs, to find the engines."""
    names = ("DOCKER_HOST", "CONTAINER_HOST", "CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF")
    return {name: os.environ[name] for name in names if name in os.environ}
