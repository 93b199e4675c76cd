"""Installing a project's packages works wherever pip does, and the bundled examples need no index at all."""

import base64
import contextlib
import functools
import http.server
import json
import os
import ssl
import subprocess
import sys
import threading
import zipfile

import pytest

from chalk.sdk import Fault, UsageError, venvs
from chalk.testing import Project

NAME = "made_up_here"


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.headers.get("Authorization") == self.server.authorization:
            super().do_GET()
        else:
            self.send_error(401)

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A user with no settings for pip or uv, whatever this machine's are."""
    for name in list(os.environ):
        if name.upper().startswith(("PIP_", "UV_", "SSL_CERT_")) or name.upper().endswith(("_CA_BUNDLE", "_PROXY")):
            monkeypatch.delenv(name)
    home = Project(tmp_path / "home")
    monkeypatch.setenv("HOME", str(home.root))
    for name, folder in (("XDG_CONFIG_HOME", ".config"), ("XDG_CONFIG_DIRS", "xdg"), ("UV_CACHE_DIR", "uv")):
        monkeypatch.setenv(name, str(home.root / folder))
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setenv("PIP_RETRIES", "0")
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    monkeypatch.chdir(home.root)
    return home


@pytest.fixture
def serve(tmp_path):
    """Starts an index on loopback, with one version of one package, or with none."""

    def serve(version="1.0", tls=None, login=None):
        folder = tmp_path / f"index-{version}"
        (page := folder / NAME.replace("_", "-")).mkdir(parents=True)
        if version:
            with zipfile.ZipFile(page / f"{NAME}-{version}-py3-none-any.whl", "w") as wheel:
                about = f"{NAME}-{version}.dist-info"
                wheel.writestr(f"{NAME}.py", f"VERSION = {version}")
                wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {NAME}\nVersion: {version}\n")
                wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
                wheel.writestr(f"{about}/RECORD", "")
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder))
        stack.enter_context(server)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/"
        server.page = page
        server.asked = []
        server.authorization = login and f"Basic {base64.b64encode(login.encode()).decode()}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        stack.callback(server.shutdown)
        return server

    with contextlib.ExitStack() as stack:
        yield serve


@pytest.fixture
def authority(tmp_path):
    """The file of a new certificate authority, and a server's settings with a certificate that it signed."""
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for arguments in (
        "-subj /CN=authority -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
        "-subj /CN=index -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{make} {arguments}".split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    return tmp_path / "ca.pem", tls


def installed(home, platform="x86_64-manylinux_2_28"):
    """The version that gets installed. With a platform named, pip cannot step in for uv."""
    venvs.install([NAME], home.root / "target", platform)
    return (home.root / f"target/{NAME}.py").read_text().removeprefix("VERSION = ")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".config/pip/pip.conf", "[global]\nindex-url = {}\n"),
        (".pip/pip.conf", "[global]\r\nindex_url: {}\r\n"),
        ("xdg/pip/pip.conf", "[install]\nindex-url = {}\n[global]\nindex-url = file:///nowhere\n"),
        ("named.conf", "[global]\nindex-url = {}\n"),
    ],
)
def test_an_index_named_in_a_file_of_pips(home, serve, monkeypatch, file, text):
    home.write(file, text.format(serve().url).encode())
    monkeypatch.setenv("PIP_CONFIG_FILE", "named.conf")
    assert installed(home) == "1.0"


def test_pips_variables_come_before_its_files_and_may_hold_a_password(home, serve, monkeypatch):
    home.write(".config/pip/pip.conf", f"[global]\nindex-url = {serve('2.0').url}")
    monkeypatch.setenv("PIP_INDEX_URL", serve(login="made:up%").url.replace("//", "//made:up%25@"))
    assert installed(home) == "1.0"


def test_the_newest_version_of_several_indexes_is_taken(home, serve):
    extras = f"\n  {serve(None).url}\n  {serve('1.0').url}"
    home.write(".config/pip/pip.conf", f"[global]\nindex-url = {serve('2.0').url}\nextra-index-url = {extras}")
    assert installed(home) == "2.0"


def test_a_folder_of_wheels_and_no_index(home, serve):
    index = serve("2.0")
    settings = f"[global]\nindex-url = {index.url}\nno-index = yes\nfind-links = {serve().page}"
    home.write(".config/pip/pip.conf", settings)
    assert installed(home) == "1.0"
    assert index.asked == []


def test_an_index_that_is_down_does_not_hide_the_others(home, serve, monkeypatch):
    down = serve(None)
    down.RequestHandlerClass = lambda *_: None  # it hangs up on every request
    monkeypatch.setenv("PIP_INDEX_URL", serve().url)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", down.url)
    assert installed(home, platform=None) == "1.0"


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (".config/uv/uv.toml", "[[index]]\nurl = '{}'\ndefault = true"),
        ("pyproject.toml", "tool.uv.pip.index-url = '{}'"),
    ],
)
def test_an_index_of_uvs_own_is_not_mixed_with_pips(home, serve, monkeypatch, file, text):
    home.write(file, text.format(serve().url))
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", serve("2.0").url)
    assert installed(home) == "1.0"


@pytest.mark.parametrize("variable", ["PIP_CERT", "REQUESTS_CA_BUNDLE", "PIP_TRUSTED_HOST"])
def test_a_private_authority_is_trusted_once_pip_trusts_it(home, serve, authority, monkeypatch, variable):
    file, tls = authority
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)  # this machine's /etc/pip.conf may name a `cert`
    monkeypatch.setenv("PIP_INDEX_URL", serve(tls=tls).url)
    with pytest.raises(Fault, match="certificate"):
        installed(home)
    monkeypatch.setenv(variable, "127.0.0.1" if variable == "PIP_TRUSTED_HOST" else str(file))
    assert installed(home) == "1.0"


def test_an_authority_that_is_only_in_the_systems_store(home, serve, authority, monkeypatch):
    file, tls = authority
    monkeypatch.setenv("UV_DEFAULT_INDEX", serve(tls=tls).url)
    # The store is replaced in a mount namespace of the command's own.
    replace = 'mount --bind "$0" /etc/ssl/certs/ca-certificates.crt && exec "$@"'
    code = f"import pathlib, chalk.sdk; chalk.sdk.venvs.install([{NAME!r}], pathlib.Path('target'), None)"
    subprocess.run(["unshare", "-rm", "sh", "-c", replace, file, sys.executable, "-c", code], check=True)
    assert (home.root / f"target/{NAME}.py").exists()


def test_a_broken_file_of_pips_is_named_and_not_quoted(home):
    home.write(".pip/pip.conf", "index-url = http://made:up@127.0.0.1/")
    with pytest.raises(UsageError, match=r"\.pip/pip\.conf cannot be read") as raised:
        installed(home)
    assert "made:up" not in str(raised.value)


def test_the_demo_and_a_new_project_ask_no_index_and_a_projects_own_packages_come_from_pips(project, serve, tmp_path):
    index = serve()
    env = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "PIP_INDEX_URL": index.url}
    only_this_index = env | {"UV_DEFAULT_INDEX": index.url}
    printed = project.chalk("demo", "--json", env=only_this_index).stdout
    assert [json.loads(line)["score"] for line in printed.splitlines()] == [1, 0, 0]
    project.chalk("init")
    assert [result["score"] for result in project.run(env=only_this_index)] == [1]
    assert index.asked == []

    project.write("chalk.toml", f"student_dependencies = ['{NAME}']")
    project.write("pyproject.toml", f"project.dependencies = ['{NAME}']")
    project.task(f"""
        def judge(self, attempt):
            import {NAME}
            return attempt.run("python -c 'import {NAME}'").returncode == 0
    """)
    assert [result["score"] for result in project.run("example", env=env)] == [1]
