"""What `init` proposes. test_real_projects.py runs such proposals."""

import json
import os
import signal
import socket
import tomllib

import pytest
from tickets.workshop import Workshop

from chalk_tickets.programs import output_of
from chalk_tickets.proposing import propose
from chalk_tickets.stacks import combined, detect
from chalk_tickets.stacks.registries import private_addresses

TEST_SCRIPT = '{"scripts": {"test": "vitest"}}'
PYTEST_GROUP = "[project]\n[dependency-groups]\ndev = ['ruff']\nchecks = ['pytest>=8']"


@pytest.fixture(autouse=True)
def no_registry_of_the_users(monkeypatch):
    monkeypatch.setattr("chalk_tickets.stacks.python.output_of", lambda *_: "")
    monkeypatch.setattr("chalk_tickets.stacks.node.output_of", lambda *_: "")
    monkeypatch.setattr("chalk_tickets.stacks.output_of", lambda *_: "")
    for name in [name for name in os.environ if "INDEX" in name]:
        monkeypatch.delenv(name)


def proposal(project, files, folder=""):
    for name, text in files.items():
        project.write(name, text)
    return combined(detect(project.root / folder, project.root))


@pytest.mark.parametrize(
    ("files", "setup", "rubric"),
    [
        ({"uv.lock": "", "pyproject.toml": PYTEST_GROUP}, "uv sync --locked --group checks", "pytest"),
        ({"uv.lock": "", "pyproject.toml": "[project]"}, "uv pip install -q --python .venv pytest", "pytest"),
        ({"pyproject.toml": "[tool.poetry.group.test]\noptional = true"}, "poetry install --with test", "pytest"),
        ({"pyproject.toml": "[project.optional-dependencies]\ntest = []"}, "-e '.[test]' pytest", "pytest"),
        ({"pyproject.toml": PYTEST_GROUP}, "-e . --group checks pytest", "pytest"),
        ({"setup.py": "setup(extras_require={'tests': []})"}, "-e '.[tests]'", "pytest"),
        ({"requirements/test.txt": "", "requirements/docs.txt": ""}, "-q -r requirements/test.txt pytest", "pytest"),
        ({"pyproject.toml": "project = 3", "Makefile/x": ""}, "-e . pytest", "pytest"),
        ({"package.json": TEST_SCRIPT, "pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "pnpm@8 && pnpm", "pnpm run test"),
        ({"package.json": '\ufeff{"packageManager": "pnpm@9.1.1+sha512.ab"}'}, "pnpm@9.1.1 &&", ""),
        ({"package.json": TEST_SCRIPT, "yarn.lock": ""}, "yarn@1 && yarn install --frozen", "yarn run test"),
        ({"package.json": TEST_SCRIPT, "yarn.lock": "__metadata:"}, "yarn install --immutable", "yarn run test"),
        ({"package.json": '{"workspaces": ["a"]}', "package-lock.json": ""}, "npm ci", "--workspaces"),
        ({"go.mod": ""}, "go mod download", "go test ./..."),
        ({"Cargo.toml": "[workspace]", "Makefile": "test:"}, "cargo fetch", "cargo test --offline --workspace"),
        ({"Makefile": "all:\r\ncheck: all\r\n"}, "", "make check"),
        ({"Makefile": "test:\n\tpython3 -m unittest", "tests/test_a.py": ""}, "", "make test"),
        ({"Makefile": "test := 1", "tests/test_a.py": ""}, "pytest", "pytest"),
    ],
)
def test_commands(project, files, setup, rubric):
    stack = proposal(project, files)
    assert setup in stack.setup_cmd and rubric in stack.test_cmd


def test_yarn_can_fall_back_on_npms_registry(project, monkeypatch):
    monkeypatch.setenv("npm_config_registry", "https://mirror.example.org/")
    lock = '  resolved "https://yarn.example.org/a/-/a-1.0.0.tgz"'
    (fallback, _) = proposal(project, {"package.json": TEST_SCRIPT, "yarn.lock": lock}).fallbacks
    assert fallback.setup_cmd.startswith("sed -i") and fallback.setup_cmd.endswith("git checkout -q yarn.lock")


def test_yarns_own_registry_gives_way_to_the_users(project, monkeypatch):
    monkeypatch.setenv("npm_config_registry", "https://mirror.example.org/")
    lock = '  resolved "https://registry.yarnpkg.example/a/-/a-1.0.0.tgz"'
    stack = proposal(project, {"package.json": TEST_SCRIPT, "yarn.lock": lock})
    assert all(each.setup_cmd.startswith("sed -i") and not each.named_hosts for each in (stack, *stack.fallbacks))


def test_with_no_index_set_the_default_one_is_proposed(project, monkeypatch):
    def with_no_config(*words):
        return output_of(*words) if "--help" in words else ""

    monkeypatch.setattr("chalk_tickets.stacks.python.output_of", with_no_config)
    stack = proposal(project, {"pyproject.toml": "[project]"})
    assert len(stack.hosts) == 1 and not stack.env


def test_cargo_goes_by_the_users_mirror(project, monkeypatch):
    monkeypatch.setenv("CARGO_HOME", str(project.root / "cargo"))
    config = (
        "source.crates-io.replace-with = 'ours'\nregistries.ours.index = 'sparse+https://me:pw@mirror.example.org/'"
    )
    stack = proposal(project, {"Cargo.toml": "", "cargo/config.toml": config})
    assert stack.hosts == ["mirror.example.org"] and '"sparse+https://mirror.example.org/"' in stack.setup_cmd


def test_a_manifest_with_no_tests_is_left_out(project):
    assert proposal(project, {"go.mod": "", "package.json": "{}"}).name == "Go"


def test_a_package_goes_by_its_workspaces_lock_file(project):
    files = {
        "package.json": "{}",
        "pnpm-workspace.yaml": "packages:",
        "pnpm-lock.yaml": "",
        "a/package.json": TEST_SCRIPT,
    }
    assert proposal(project, files, "a").setup_cmd.endswith("pnpm install --frozen-lockfile")
    files = {"uv.lock": "", "pyproject.toml": "[tool.uv.workspace]\nmembers = ['b']", "b/pyproject.toml": "[project]"}
    assert proposal(project, files, "b").test_cmd.startswith("../.venv/bin/python")


def test_a_projects_files_can_propose_only_names_of_registries(project, monkeypatch):
    monkeypatch.setenv("npm_config_registry", "https://mirror.example.org/")
    places = ["npm.example.org", "10.0.0.1", "localhost:2375", "a.localhost", "[::1]", "codeload.github.com"]
    lock = "".join(f'"resolved": "https://{place}/a.tgz",\n' for place in places)
    stack = proposal(project, {"package.json": TEST_SCRIPT, "package-lock.json": lock})
    assert stack.named_hosts == ["npm.example.org"] and stack.hosts == ["mirror.example.org"]


@pytest.mark.parametrize(
    ("host", "entries"),
    [
        ("10.1.2.3", ["10.1.2.3:443"]),
        ("[fd00::1]:8443", ["[fd00::1]:8443"]),
        ("93.184.216.34", []),
        ("127.0.0.1:8000", []),
        ("169.254.0.1", []),
    ],
)
def test_only_a_registry_on_the_users_own_network_is_allowed_by_address(host, entries):
    assert private_addresses(host, 443) == entries  # an address is only parsed, so nothing is looked up


def test_the_registries_that_setup_was_seen_to_use_are_proposed(tmp_path, monkeypatch):
    """The host's name leads to a listener of the test's own, whose address passes for a public one."""
    shop = Workshop(tmp_path / "code")
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **how: look_up("127.0.0.2", *rest, **how))
    monkeypatch.setattr("chalk_gateway.network.rules.is_public", lambda address: str(address) == "127.0.0.2")
    monkeypatch.setattr("chalk_gateway.outbound.proxy_for", lambda *_: None)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.chdir(shop.root)
    with socket.create_server(("127.0.0.2", 0)) as listener:
        port = listener.getsockname()[1]
        connect = "exec 3<>/dev/tcp/127.0.0.1/${https_proxy##*:}; login=${https_proxy#*//}; "
        connect += f"printf 'CONNECT %s:{port} HTTP/1.1\\r\\nHost: x\\r\\nProxy-Authorization: Basic %s\\r\\n\\r\\n' "
        connect += "$host $(printf %s ${login%@*} | base64 -w0) >&3; read -r <&3"
        setup = f"for host in packages.example.org github.com; do {connect}; done"
        shop.write("chalk.toml", f'backend = "local"\ntest_cmd = "true"\nsetup_cmd = {json.dumps(setup)}\n')
        propose(None, check=True, backend=None, image=None)
    assert tomllib.loads((shop.root / "chalk.toml").read_text())["allow"] == ["packages.example.org"]
