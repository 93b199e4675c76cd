"""Engines unlike the ones under test, played by a server that answers as their source does."""

import asyncio
import contextlib
import http.server
import json
import threading

import pytest

from chalk.sdk import Settings, Unavailable, ticket_spec
from chalk_sandbox_docker import container, gpus, images
from chalk_sandbox_docker.engine import Engine
from chalk_sandbox_podman.backend import PodmanEngine

# On cgroup v2, Podman denies the limits whose v1 files it cannot find.
PODMAN_5 = {
    "ServerVersion": "5.4.2",
    "CgroupVersion": "2",
    "MemoryLimit": True,
    "PidsLimit": True,
    "SwapLimit": False,
    "CpuCfsQuota": False,
}


@pytest.fixture
def play():
    """Connects a kind of engine to a server with these answers, by path. Like Docker 29, it refuses old versions."""
    answers, made = {}, []

    class Server(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            path = self.path.partition("?")[0].removeprefix("/v1.52").removeprefix("/v4.0.0")
            body = json.dumps(answers.get(path, {"message": "Not here."})).encode()
            self.send_response(200 if path in answers else 404)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            self.wfile.write(b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body))

        do_POST = do_GET

    def connect(kind, more):
        answers.update({"/version": {"ApiVersion": "1.52"}, **more})
        made.append(kind(f"tcp://127.0.0.1:{server.server_port}"))
        return made[-1]

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield connect
        for each in made:
            each.close()
        server.shutdown()


@pytest.mark.parametrize(
    ("rootless", "controllers", "limits"),
    [
        (False, ["cpu", "io", "memory", "pids"], {"CpuQuota", "Memory", "MemorySwap", "PidsLimit"}),
        (True, ["cpu", "memory", "pids"], {"CpuQuota", "Memory", "MemorySwap", "PidsLimit"}),
        (True, ["memory", "pids"], {"Memory", "MemorySwap", "PidsLimit"}),
        (True, None, set()),
    ],
)
def test_podman_on_cgroup_v2_sets_every_limit_that_it_can(play, rootless, controllers, limits):
    own = {"host": {"cgroupVersion": "v2", "cgroupControllers": controllers}}
    assert play(PodmanEngine, {"/info": {**PODMAN_5, "Rootless": rootless}, "/libpod/info": own}).limits == limits


def test_podman_5_is_asked_for_gpus_by_their_cdi_names(play, project):
    spec = ticket_spec("T-1", Settings.load(project.root))
    config = container.configure(spec, "image", (), owner="", gpus=["1", "3"]) | {"Env": []}
    play(PodmanEngine, {"/info": PODMAN_5}).adapt(config, spec)
    names = ["nvidia.com/gpu=1", "nvidia.com/gpu=3"]
    assert config["HostConfig"]["DeviceRequests"] == [{"Driver": "cdi", "DeviceIDs": names}]
    assert "Devices" not in config["HostConfig"]


def test_each_run_gets_gpus_of_its_own_from_those_that_ray_or_the_user_chose(monkeypatch):
    async def share():
        with contextlib.ExitStack() as first, contextlib.ExitStack() as second, contextlib.ExitStack() as third:
            assert await gpus.reserve(1, first) == ["5"]
            assert await gpus.reserve(1, second) == ["GPU-made-up"]
            waiting = asyncio.create_task(gpus.reserve(2, third))
            assert not (await asyncio.wait([waiting], timeout=0.3))[0]
            first.close()
            assert await waiting == ["5", "7"]

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-made-up,7")
    asyncio.run(share())
    with pytest.raises(Unavailable, match="needs 4 GPUs"):
        gpus.available(4)


@pytest.mark.parametrize("event", [{"error": "no space left"}, {"errorDetail": {"message": "no space left"}}])
def test_a_failed_pull_says_why(play, project, event):
    settings = Settings.load(project.root, image="tiny:1", pull=True)
    with pytest.raises(Unavailable, match="could not fetch tiny:1: no space left"):
        images.resolve(play(Engine, {"/images/create": event}), ticket_spec("T-1", settings), settings)
