import pytest

from chalk.testing import Classroom


@pytest.fixture(scope="session")
def gvisor_classroom(tmp_path_factory):
    room = Classroom(tmp_path_factory.mktemp("gvisor"), backend="docker", oci_runtime="runsc")
    yield room
    room.close()


@pytest.fixture
def gvisor(gvisor_classroom):
    yield gvisor_classroom
    gvisor_classroom.dismiss()
