"""From `init` to done, with real package managers and registries that are served on loopback."""

import base64
import functools
import hashlib
import http.server
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import threading
import tomllib
import zipfile
from pathlib import Path

import pytest
from support.users import ordinary
from tickets.workshop import Workshop, kept

from chalk.testing import Project

RELEASE = "inflection-0.5.1"
PYTHON_AGENT = """
case $(sed -n 3p) in
*titleize*)
  cat >> inflection/__init__.py <<'END'


def shout(word: str) -> str:
    return titleize(word).upper()
END
  cat >> test_inflection.py <<'END'


def test_shout():
    assert inflection.shout("man_from_mars") == "MAN FROM MARS"
END
  .venv/bin/python -m pytest -q -k shout
  ;;
*octopus*)
  if [[ -e /chalk/notes.md ]]; then git checkout inflection; echo 'It stays octopi.' >> README.rst
  else sed -i 's/(octop|vir)us/(vir)us/' inflection/__init__.py; echo Tried the rule. > /chalk/notes.md; fi
esac
"""


@pytest.fixture
def registry(tmp_path):
    """Serves a folder, and remembers what was asked for."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            server.asked.append(self.path)

    (folder := tmp_path / "registry").mkdir()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        server.folder, server.asked, server.url = folder, [], f"http://localhost:{server.server_port}/"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("downloads")
    download = [sys.executable, "-m", "pip", "download", "--quiet", "--dest", folder]
    wanted = ["--no-binary=inflection", RELEASE.replace("-", "=="), "pytest", "setuptools", "wheel"]
    subprocess.run([*download, *wanted], check=True)
    return folder


def initialised(shop, env):
    shop.write("chalk.toml", 'backend = "local"\nreview = false\n')
    shop.git("add", "--all")
    shop.git("commit", "--quiet", "--message=The project")
    shop.said = shop.chalk("ticket", "init", env=env).stdout
    shop.git("add", "--all")
    shop.git("commit", "--quiet", "--message=Use Chalk")
    return tomllib.loads((shop.root / "chalk.toml").read_text())


@pytest.mark.parametrize("user", [lambda shop: shop, ordinary], ids=["as the tests' user", "as an ordinary user"])
def test_a_source_release_with_its_own_suite(tmp_path, downloads, registry, user):
    for wheel in downloads.glob("*.whl"):
        (page := registry.folder / re.sub(r"[_.]", "-", wheel.name.partition("-")[0].lower())).mkdir()
        shutil.copy(wheel, page)
    subprocess.run(["tar", "-xf", downloads / f"{RELEASE}.tar.gz", "--no-same-owner", "-C", tmp_path], check=True)
    shop = Workshop(tmp_path / RELEASE)
    assert initialised(shop, {"PIP_INDEX_URL": registry.url})["allow"][0] == registry.url.split("/")[2]
    shop.ticket("Add shout, on top of titleize", "Settle the plural of octopus")
    user(shop).chalk("trust")
    result = shop.work(PYTHON_AGENT)
    assert (result["outcome"], result["loops"], result["changed_tests"]) == ("done", 3, ["test_inflection.py"])
    assert shop.changed() == ["README.rst", "inflection/__init__.py", "specs/T-1.md", "test_inflection.py"]
    before, after = (int(re.search(r"(\d+) passed", *kept(result, "rubric.log", x))[1]) for x in ("setup", "verify"))
    assert after == before + 1 > 400
    assert "the rubric is green" in shop.said
    assert kept(result, "setup.log", "verify") == [], "the last check took its packages from the cache"


def publish(registry, name, source):
    with tarfile.open(path := registry.folder / f"{name}.tgz", "w:gz") as archive:
        for file, text in {"package.json": json.dumps({"name": name, "version": "1.0.0"}), "index.js": source}.items():
            (entry := tarfile.TarInfo(f"package/{file}")).size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    digest = base64.b64encode(hashlib.sha512(path.read_bytes()).digest()).decode()
    version = {
        "name": name,
        "version": "1.0.0",
        "dist": {"tarball": registry.url + path.name, "integrity": f"sha512-{digest}"},
    }
    about = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    (registry.folder / name).write_text(json.dumps(about))


def test_a_node_workspace_whose_ticket_adds_a_dependency(shop, registry, tmp_path):
    publish(registry, "doubler", "module.exports = (x) => 2 * x")
    shop.write(
        "package.json", json.dumps({"private": True, "workspaces": ["packages/*"], "scripts": {"test": "npm test -ws"}})
    )
    shop.write("packages/app/package.json", json.dumps({"name": "app", "scripts": {"test": "node test.js"}}))
    shop.write("packages/app/index.js", "module.exports = (x) => x")
    shop.write("packages/app/test.js", "require('assert').equal(require('./index.js')(21), 42)")
    node = Path(shutil.which("node")).resolve().parents[1]
    env = {
        "npm_config_registry": registry.url,
        **({} if node.is_relative_to("/usr") else {"CHALK_TOOLCHAINS": str(node)}),
    }
    lock = ["npm", "install", "--package-lock-only", "--offline", "--no-audit", f"--cache={tmp_path}/npm"]
    subprocess.run(lock, cwd=shop.root, check=True)
    assert initialised(shop, env)["setup_cmd"].startswith("npm ci")
    shop.ticket("Double with the package doubler")
    shop.chalk("trust")
    agent = (
        "npm install --no-audit -w app doubler && echo \"module.exports = require('doubler')\" > packages/app/index.js"
    )
    result = shop.work(agent, env=env)
    assert shop.changed() == ["package-lock.json", "packages/app/index.js", "packages/app/package.json", "specs/T-1.md"]
    assert result["loops"] == 1 and "added" in kept(result, "setup.log", "verify")[0]
    assert registry.asked.count("/doubler.tgz") == 2, "the last check fetched its own copy"


def test_a_go_module_whose_ticket_adds_a_dependency(shop, registry):
    module = "example.invalid/doubler"
    manifest = f"module {module}\n"
    versions = registry.folder / module / "@v"
    versions.mkdir(parents=True)
    (versions / "v1.0.0.info").write_text('{"Version": "v1.0.0"}')
    (versions / "v1.0.0.mod").write_text(manifest)
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as archive:
        archive.writestr(f"{module}@v1.0.0/go.mod", manifest)
        archive.writestr(f"{module}@v1.0.0/doubler.go", "package doubler\nconst Two = 2\n")
    shop.write("go.mod", "module app\ngo 1.18\n")
    shop.write("app.go", "package app\n")
    initialised(shop, {"GOPROXY": registry.url, "GOSUMDB": "off"})
    shop.ticket("Use doubler")
    shop.chalk("trust")
    code = f'package app; import "{module}"; const Four = 2 * doubler.Two'
    assert shop.work(f"echo '{code}' > app.go && go get {module}@v1.0.0")["loops"] == 1
    assert shop.changed() == ["app.go", "go.mod", "go.sum", "specs/T-1.md"]
    assert registry.asked.count(f"/{module}/@v/v1.0.0.zip") == 2, "the last check fetched its own copy"


def test_a_uv_project_gets_its_tool_on_any_backend(anywhere):
    anywhere.commit(ticket_tools=["uv"], test_cmd="uv --version")
    anywhere.chalk("trust")
    assert "uv 0." in anywhere.chalk("ticket", "check").stderr


def test_a_toolchain_is_mounted_without_what_lies_beside_it(shop, tmp_path):
    rust = Project(tmp_path / "rust")
    rust.write("bin/rustc", f"#!/bin/sh\necho {rust.root}").chmod(0o755)
    rust.write("bin/cargo", '#!/bin/sh\nls "${0%/*}/.." | xargs echo Beside me:').chmod(0o755)
    rust.write("credentials.toml", "")
    shop.commit(test_cmd="cargo")
    env = {"CHALK_TICKET_TOOLS": "cargo", "PATH": f"{rust.root}/bin:{os.environ['PATH']}"}
    assert "Beside me: bin\n" in shop.chalk("ticket", "check", env=env).stderr


def test_a_node_project_whose_tests_need_a_build(shop, registry):
    scripts = {"build": "touch built", "test": 'test -e built && test "$CI" = true'}
    shop.write("package.json", json.dumps({"scripts": scripts}))
    written = initialised(shop, {"npm_config_registry": registry.url})
    assert written["test_cmd"] == "npm run build && npm run test" and "the rubric is green" in shop.said
