"""Pods, held to the suite for backends: on the node's own runtime, and under gVisor."""

import pytest

from chalk.testing.backends import BackendContract


class TestPods(BackendContract):
    @pytest.fixture
    def room(self, pods):
        return pods
