import pytest
from cluster.namespaces import SETTINGS, Namespace

from chalk.testing import Classroom


@pytest.fixture(scope="session")
def shared_namespace(tmp_path_factory):
    with Namespace(tmp_path_factory.mktemp("namespace")) as namespace:
        yield namespace


@pytest.fixture
def namespace(shared_namespace, monkeypatch):
    """The one that a worker's tests share. Chalk is logged in to it."""
    monkeypatch.setenv("KUBECONFIG", str(shared_namespace.kubeconfig))
    return shared_namespace


@pytest.fixture
def own_namespace(tmp_path, monkeypatch):
    with Namespace(tmp_path) as namespace:
        monkeypatch.setenv("KUBECONFIG", str(namespace.kubeconfig))
        yield namespace


@pytest.fixture(scope="session")
def shared_rooms(tmp_path_factory):
    """By runtime class."""
    folder = tmp_path_factory.mktemp("rooms")
    rooms = {
        kind: Classroom(folder / str(kind), **SETTINGS, kubernetes_runtime_class=kind) for kind in (None, "gvisor")
    }
    yield rooms
    for room in rooms.values():
        room.close()


@pytest.fixture
def pods(shared_rooms, namespace):
    yield shared_rooms[None]
    shared_rooms[None].dismiss()


@pytest.fixture
def gvisor_pods(shared_rooms, namespace):
    yield shared_rooms["gvisor"]
    shared_rooms["gvisor"].dismiss()


@pytest.fixture
def new_room(tmp_path):
    rooms = []

    def make(**settings):
        rooms.append(Classroom(tmp_path / f"room-{len(rooms)}", **SETTINGS | settings))
        return rooms[-1]

    yield make
    for room in rooms:
        room.close()
