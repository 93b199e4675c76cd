"""Pods, held to the suite for backends: on the node's own runtime, and under gVisor."""

import pytest

from chalk.testing.backends import BackendContract


class TestPods(BackendContract):
    @pytest.fixture
    def room(self, pods):
        return pods


class TestPodsUnderGvisor(BackendContract):
    @pytest.fixture
    def room(self, gvisor_pods):
        return gvisor_pods

    def test_it_is_gvisor(self, room, work):
        assert "gVisor" in room.seat(work).bash("ls /proc/sentry-meminfo && echo gVisor")
