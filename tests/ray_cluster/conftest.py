"""A real Ray cluster, in a network namespace of its own so that nothing it sends leaves this machine."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from chalk.testing import Project, wait_until

BIN = Path(sys.executable).parent
ADDRESS = "127.0.0.1:6379"
RAY_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": "made-up",
}
QUICK_TO_MOURN = '{"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}'


def kill_tree(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for each in [top := psutil.Process(process.pid), *top.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


class Cluster:
    """Its nodes cannot see `projects`, and each has a cache of its own, as if on another machine."""

    def __init__(self, folder):
        self.folder, self.projects, self.nodes = folder, folder / "projects", []
        self.projects.mkdir()
        script = "ip link set lo up && echo ready && exec cat"
        self._holder = subprocess.Popen(["unshare", "--net", "sh", "-c", script], stdin=-1, stdout=-1)
        assert self._holder.stdout.readline() == b"ready\n"
        self.inside = ["nsenter", f"--net=/proc/{self._holder.pid}/ns/net"]

    def add_node(self, *words, **variables):
        number = len(self.nodes)
        head = ["--head", "--include-dashboard=false", f"--temp-dir={self.folder}/r", "--system-config", QUICK_TO_MOURN]
        start = [BIN / "ray", "start", "--block", "--node-ip-address=127.0.0.1", "--object-store-memory=100000000"]
        start += [*([f"--address={ADDRESS}"] if number else head), "--num-cpus=1", *words]
        blind = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', self.projects]
        env = os.environ | RAY_VARIABLES | {"XDG_CACHE_HOME": f"{self.folder}/cache{number}", "PYTHONUNBUFFERED": "1"}
        with open(log := self.folder / f"node{number}.log", "wb") as file:
            how = {"env": env | variables, "stdout": file, "stderr": file, "cwd": "/"}
            self.nodes.append(node := subprocess.Popen([*self.inside, *blind, *start], **how))
        wait_until(lambda: node.poll() is not None or "runtime started" in log.read_text(), 120)
        assert node.poll() is None, log.read_text()
        return node

    def kill(self, node):
        kill_tree(node)

    def close(self):
        for process in (*self.nodes, self._holder):
            kill_tree(process)


class ClusterProject(Project):
    def __init__(self, cluster):
        super().__init__(Path(tempfile.mkdtemp(dir=cluster.projects)))
        variables = RAY_VARIABLES | {"RAY_ADDRESS": ADDRESS, "CHALK_BACKEND": "local"}
        self.inside = [*cluster.inside, "env", *map("=".join, variables.items())]

    def command(self):
        return [*self.inside, *super().command()]


@pytest.fixture(scope="session")
def cluster():
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(Cluster(Path(folder))) as made:
        made.add_node(NODE_NAME="head")
        yield made


@pytest.fixture
def project(cluster):
    return ClusterProject(cluster)
