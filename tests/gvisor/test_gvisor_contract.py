"""Docker with gVisor as its runtime, held to the suite for backends."""

import pytest

from chalk.testing.backends import BackendContract


class TestGvisor(BackendContract):
    @pytest.fixture
    def room(self, gvisor):
        return gvisor
