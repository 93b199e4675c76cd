"""The backends that the tests run on: all three in CI or after `eval "$(.ci/engines)"`, and otherwise `local`.

`TEST_BACKENDS=local,docker` chooses.
"""

import os

_HAS_ENGINES = os.environ.get("CI") or "chalk-engines" in os.environ.get("DOCKER_HOST", "")
NAMES = os.environ.get("TEST_BACKENDS", "local,docker,podman" if _HAS_ENGINES else "local").split(",")
ENGINES = [name for name in NAMES if name != "local"]
BASE_IMAGE = "chalk-test:base"
"""Debian with bash, git and procps, and no Python."""


def settings_for(name):
    return {"backend": name}


def engine_variables():
    """What a command whose environment is made from scratch needs, to find the engines."""
    names = ("DOCKER_HOST", "DOCKER_CONFIG", "CONTAINER_HOST", "CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF")
    return {name: os.environ[name] for name in names if name in os.environ}
