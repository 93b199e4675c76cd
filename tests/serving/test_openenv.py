"""OpenEnv's own clients, from another network namespace."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

from support.serving import TOKEN, serving
from uv import find_uv_bin

from chalk.testing import Project

SERVER = "192.0.2.1"
TRAINER = "192.0.2.2"


class Namespace:
    """It has no link to the machine's own network."""

    def __init__(self, exits):
        command = ["unshare", "--net", "sh", "-c", "ip link set lo up && echo ready && exec cat"]
        self.holder = exits.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert self.holder.stdout.readline() == b"ready\n"
        self.inside = ["nsenter", f"--net=/proc/{self.holder.pid}/ns/net"]

    def ip(self, words):
        subprocess.run([*self.inside, "ip", *words.split()], check=True)


class ProjectInside(Project):
    def __init__(self, root, namespace):
        super().__init__(root)
        self.namespace = namespace

    def command(self):
        return [*self.namespace.inside, *super().command()]


def install_openenv(folder):
    """Its clients need few of its dependencies, which come to 300 MB and want an older fastmcp than Chalk does."""
    install = [find_uv_bin(), "pip", "install", "--quiet", "--python", sys.executable, "--target", folder]
    subprocess.run([*install, "--no-deps", "openenv==0.10.0"], check=True)
    subprocess.run([*install, "fastapi", "httpx", "requests"], check=True)


def test_openenvs_client_completes_64_runs_at_once_from_another_network(tmp_path):
    install_openenv(tmp_path / "packages")
    with contextlib.ExitStack() as exits:
        here = Namespace(exits)
        there = Namespace(exits)
        here.ip(f"link add cable type veth peer name cable netns {there.holder.pid}")
        for namespace, address in ((here, SERVER), (there, TRAINER)):
            namespace.ip(f"address add {address}/30 dev cable")
            namespace.ip("link set cable up")
        project = ProjectInside(tmp_path / "project", here)
        project.task("resources = Resources(memory_mb=64)").task("def judge(self, attempt): return 1 / 0", "broken")
        server = exits.enter_context(serving(project, "--host", SERVER, "--max-runs", 64))

        variables = {"PATH": os.environ["PATH"], "PYTHONPATH": tmp_path / "packages", "CHALK_SERVER_TOKEN": TOKEN}
        command = [*there.inside, sys.executable, Path(__file__).with_name("openenv_trainer.py"), server.url, "64"]
        rewards = json.loads(subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True).stdout)

    assert rewards["many"] == [0, 1] * 32
    assert rewards["mcp"] == 1
    assert "NO_SCORE" in rewards["fault"]
