"""Every way to install Chalk, outside the checkout. None may fetch a `chalk*` name from an index."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support import REPOSITORY
from uv import find_uv_bin

from chalk.testing import Project

pytestmark = pytest.mark.timeout(900)
OPTIONAL = {
    "chalk-agent-claude",
    "chalk-agent-codex",
    "chalk-ray",
    "chalk-sandbox-kubernetes",
    "chalk-sandbox-podman",
    "chalk-train",
}
MEMBERS = {
    path.parent.name: path.parent.relative_to(REPOSITORY) for path in REPOSITORY.glob("*/chalk-*/pyproject.toml")
}


def run(*command, **how):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **how)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The work tree as it is now, committed to a repository of its own."""
    copy = tmp_path_factory.mktemp("checkout")
    for name in run("git", "ls-files", "-coz", "--exclude-standard", cwd=REPOSITORY).split("\0"):
        if (REPOSITORY / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, copy / name)
    for command in ("init", "add -A", "-c user.name=Test -c user.email=test@example.com commit -m Chalk"):
        run("git", *command.split(), cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheels(checkout):
    run(find_uv_bin(), "build", "--all-packages", "--python", sys.executable, cwd=checkout)
    return {path.name.split("-")[0].replace("_", "-"): path for path in checkout.glob("dist/*.whl")}


class Venv:
    def __init__(self, folder, installer):
        self.python = folder / "venv/bin/python"
        run(find_uv_bin(), "venv", "--python", sys.executable, folder / "venv")
        self.installer = installer
        self.project = Project(folder / "work")
        self.project.command = lambda: [str(self.python.with_name("chalk"))]

    def pip(self, verb, *words):
        if self.installer == "uv":
            return run(find_uv_bin(), "pip", verb, "--python", self.python, *words, cwd=self.project.root)
        return run(sys.executable, "-m", "pip", "--python", self.python, verb, "--no-compile", *words)

    def plugins(self):
        return {
            each["name"]: each for each in map(json.loads, self.project.chalk("plugins", "--json").stdout.splitlines())
        }

    def members(self):
        """The names of the installed parts of Chalk, each of which must have come from this machine."""
        found = list(self.python.parents[1].glob("lib/*/site-packages/chalk*.dist-info"))
        assert all("file://" in (about / "direct_url.json").read_text() for about in found)
        return {about.name.split("-")[0].replace("_", "-") for about in found}

    def run_demo(self):
        printed = self.project.chalk("demo", "--json").stdout
        assert [json.loads(line)["score"] for line in printed.splitlines()] == [1, 0, 0]


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("route", ["path", "git", "wheels"])
def test_a_route_runs_the_demo(request, checkout, tmp_path, route, installer):
    venv = Venv(tmp_path, installer)
    how = []
    if installer == "pip" and route != "path":
        # pip is slow to unpack other people's packages and to make a venv for each build. The first route has it do so.
        others = ["hatchling", "-r", checkout / "chalk_core/pyproject.toml"]
        run(find_uv_bin(), "pip", "install", "--python", venv.python, *others)
        how = ["--no-build-isolation"]
    if route == "wheels":
        # The optional ones bring large dependencies, and are installed by the last test here.
        built = request.getfixturevalue("wheels")
        assert built.keys() == {"chalk", "chalk-core", *MEMBERS}
        venv.pip("install", *(path for name, path in built.items() if name not in OPTIONAL))
    else:
        venv.pip("install", *how, checkout if route == "path" else f"git+{checkout.as_uri()}")
    assert venv.members() == {"chalk", "chalk-core", *MEMBERS} - OPTIONAL
    venv.run_demo()
    if route == "path":
        venv.pip("install", checkout / "plugins/chalk-agent-claude")
        assert venv.plugins()["chalk-agent-claude"]["offers"]["agent_adapters"] == ["claude"]


def test_the_core_with_chosen_plugins_and_the_tutorials_tool_pack(checkout, wheels, tmp_path):
    venv = Venv(tmp_path, "uv")
    chosen = [
        name for name in ("chalk-judges", "chalk-sandbox-local", "chalk-testing", "chalk-tools") if name in MEMBERS
    ]
    venv.pip("install", checkout / "chalk_core", *(checkout / MEMBERS[name] for name in chosen))
    venv.run_demo()
    pack = shutil.copytree(checkout / "docs/examples/chalk-sqlite", tmp_path / "pack")
    venv.pip("install", "-e", pack)
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    assert " passed" in run(venv.python, "-m", "pytest", f"--basetemp={tmp_path}/inner", cwd=pack, env=env)


def test_each_plugin_adds_and_removes_only_its_own_entries(wheels, tmp_path):
    venv = Venv(tmp_path, "uv")
    venv.pip("install", wheels["chalk-core"])
    alone = venv.plugins()
    assert list(alone) == ["chalk-core"]
    for name in MEMBERS:
        venv.pip("install", "--no-deps", wheels[name])
        listed = venv.plugins()
        added = listed.pop(name, {"error": None})  # a library has no entries
        assert (listed, added["error"]) == (alone, None), name
        venv.pip("uninstall", name)
    assert venv.plugins() == alone
    venv.pip("install", *wheels.values())
    assert not any(each["error"] for each in venv.plugins().values())
