"""The backends that the tests run on, and the settings that each needs."""

import os

NAMES = os.environ.get("TEST_BACKENDS", "local").split(",")


def settings_for(name):
    return {"backend": name}
