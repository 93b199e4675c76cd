"""A namespace on the tests' cluster, with the manual's Role, and a kubeconfig that has no other right."""

import json
import os
import re
import secrets
import subprocess
from pathlib import Path

import yaml

from chalk.testing import wait_until

MANUAL = Path(__file__).parents[2] / "docs/kubernetes.md"
IMAGE = "chalk-test:base"
SETTINGS = {"backend": "kubernetes", "image": IMAGE}
FLAGS = ["--backend", "kubernetes", "--image", IMAGE]


def node_state():
    """The folder in which .ci/cluster keeps the node's files."""
    return Path(os.environ["TEST_KUBECONFIG"]).parent


class Namespace:
    def __init__(self, folder):
        self.name = f"chalk-{secrets.token_hex(4)}"
        setup = re.search(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
        self.kubectl("apply", "-f", "-", input=setup.replace(": chalk", f": {self.name}"))
        wait_until(lambda: self.kubectl("get", "serviceaccounts", "-o", "name"))
        self.kubectl("create", "rolebinding", "chalk", "--role", self.name, "--serviceaccount", f"{self.name}:default")
        self.token = self.kubectl("create", "token", "default", "--duration", "2h").strip()
        self.config = yaml.safe_load(Path(os.environ["TEST_KUBECONFIG"]).read_text())
        self.config["users"][0]["user"] = {"token": self.token}
        self.config["contexts"][0]["context"]["namespace"] = self.name
        self.kubeconfig = folder / f"{self.name}.yaml"
        self.save()
        self.env = {"KUBECONFIG": str(self.kubeconfig)}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kubectl("delete", "namespace", self.name, "--wait=false")

    @property
    def cluster(self):
        return self.config["clusters"][0]["cluster"]

    def save(self):
        self.kubeconfig.write_text(json.dumps(self.config))

    def kubectl(self, *words, input=None):
        """It runs as the cluster's administrator."""
        state = node_state()
        command = [state.parent / "kubernetes/bin/kubectl", "--kubeconfig", state / "kubeconfig"]
        command += ["--cache-dir", state / "cache", "--namespace", self.name, *words]
        done = subprocess.run(command, input=input, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stderr
        return done.stdout

    def pods(self):
        return json.loads(self.kubectl("get", "pods", "-o", "json"))["items"]

    def set_quota(self, hard):
        self.kubectl("create", "quota", "chalk", "--hard", hard)
        wait_until(lambda: self.kubectl("get", "quota", "chalk", "-o", "jsonpath={.status.used}"))

    def evict(self, pod):
        name = pod["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": self.name}}
        path = f"/api/v1/namespaces/{self.name}/pods/{name}/eviction"
        self.kubectl("create", "--raw", path, "-f", "-", input=json.dumps(eviction))
