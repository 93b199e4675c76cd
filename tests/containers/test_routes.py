"""The other ways to an engine, and for Chalk's runtime into a container."""

import dataclasses
import hashlib
import json
import os
import ssl
import subprocess
from pathlib import Path

import psutil
import pytest
from support.backends import BASE_IMAGE
from support.relay import Relay
from support.users import ordinary

from chalk.sdk import Mount, Settings, ticket_spec
from chalk.testing import wait_until
from chalk.testing.backends import shell

ROUTES = {
    "no host mounts": {"host_mounts": False},
    "built": {"build_runtime": True},
    "built, no host mounts": {"build_runtime": True, "host_mounts": False},
}
GREET = """
from fastmcp.tools import ToolResult
async def greet() -> ToolResult:
    'Greets.'
    return ToolResult(content={!r})
"""


@pytest.mark.parametrize(
    ("engine", "route"), [*zip(["podman", "docker", "docker"], ROUTES, strict=True)], indirect=["engine"]
)
def test_a_task_runs_and_an_edit_needs_no_rebuild(engine, new_room, project, route):
    room, used = new_room(backend=engine.name, image=BASE_IMAGE, **ROUTES[route]), set()
    project.write("root_data/key", "the secret")
    for word in ("hello", "howdy there"):
        project.write("src/environment/tools/greet.py", GREET.format(word))
        student = room.seat(project.task(f"tools = ['bash', 'greet']  # {word}"))
        about = engine.inspect(*engine.containers(project))
        used.add(about["Image"])
        assert student.call("greet").text == word
        assert student.bash("ls /.chalk/root /root_data; echo 42 > answer.txt").count("Permission denied") == 2
        assert student.score() == 1
        room.dismiss()
    assert len(used) == 1
    assert any(mount["Type"] == "bind" for mount in about["Mounts"]) == ROUTES[route].get("host_mounts", True)
    assert (room.runner.backend(engine.name).platform is not None) == ("built" in route)


def test_a_ticket_gets_its_mounts_over_the_channel(engine, new_room, project):
    file = project.write("lent/note", "lent\n")
    mounts = (Mount(file.parent, "/src.git"), Mount(file, "/usr/bin/note"), Mount(file, "/chalk/note"))
    spec = dataclasses.replace(ticket_spec("T-1", Settings.load(project.root, image=BASE_IMAGE)), mounts=mounts)
    room = new_room(backend=engine.name, host_mounts=False)
    assert shell(room, spec, "cat /src.git/note /usr/bin/note /chalk/note") == "lent\n" * 3


def test_the_current_docker_context_is_used(quick, tmp_path):
    about = {"Name": "colima", "Metadata": {}, "Endpoints": {"docker": {"Host": os.environ["DOCKER_HOST"]}}}
    (folder := tmp_path / "contexts/meta" / hashlib.sha256(b"colima").hexdigest()).mkdir(parents=True)
    (folder / "meta.json").write_text(json.dumps(about))
    (tmp_path / "config.json").write_text('{"currentContext": "colima"}')
    (result,) = quick.run("--backend", "docker", env={"DOCKER_HOST": "", "DOCKER_CONFIG": str(tmp_path)})
    assert result["score"] == 1


def test_an_engine_behind_tls_gets_no_host_mounts(quick, tmp_path):
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    )
    subprocess.run(["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    (tmp_path / "ca.pem").symlink_to("cert.pem")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "ca.pem")
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    solve = "run=grep -q /.chalk/python /proc/mounts || echo 42 > answer.txt"
    with Relay(os.environ["DOCKER_HOST"], tls=tls) as relay:
        env = {"DOCKER_HOST": relay.address, "DOCKER_TLS_VERIFY": "1", "DOCKER_CERT_PATH": str(tmp_path)}
        (result,) = quick.run("--backend", "docker", "--image", BASE_IMAGE, "-A", solve, env=env)
    assert result["score"] == 1


@pytest.mark.parametrize(("name", "variable"), [("docker", "DOCKER_HOST"), ("podman", "CONTAINER_HOST")])
def test_doctor_gives_the_reason_and_the_remedy(project, tmp_path, name, variable):
    said = project.chalk("doctor", env={variable: "unix:///nowhere/socket", "CHALK_BACKEND": name}, status=1).stdout
    assert f"{name}: cannot run" in said
    assert "unix:///nowhere/socket: No such file or directory" in said
    assert variable in said


def test_a_run_on_local_never_imports_docker(quick):
    imported = quick.chalk("run", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "chalk_sandbox_local.ids" in imported
    assert " docker\n" not in imported


def test_podman_starts_a_service_of_its_own_which_ends_with_the_command(quick):
    env = {name: value for name, value in os.environ.items() if name != "CONTAINER_HOST"}
    env["https_proxy"] = "http://made:up@127.0.0.1:9"
    command = [*quick.command(), "run", "--backend", "podman", "-A", "run=env | grep -q made:up || sleep 600"]
    with psutil.Popen(command, cwd=quick.root, env=env) as chalk:
        try:
            wait_until(lambda: any(each.name() == "sleep" for each in _processes_in(quick)), 120)
            started = chalk.children(recursive=True)
            (service,) = (each for each in started if each.cmdline()[:3] == ["podman", "system", "service"])
            socket = Path(service.cmdline()[-1].removeprefix("unix://"))
            assert socket.parent.stat().st_mode & 0o77 == 0
        finally:
            chalk.kill()
    wait_until(lambda: not service.is_running() and not socket.parent.exists())
    assert _podman_containers(quick) == []


def _podman_containers(project):
    command = ["podman", "ps", "--all", "--format={{.Pid}}", f"--filter=label=chalk.project={project.root}"]
    return [int(pid) for pid in subprocess.check_output(command).split()]


def _processes_in(project):
    return [each for pid in _podman_containers(project) if pid for each in psutil.Process(pid).children(recursive=True)]


def test_podman_as_an_ordinary_user(project, monkeypatch):
    """Such a user has a store of their own, so the image is loaded there first."""
    for name in ("CONTAINER_HOST", "CONTAINERS_STORAGE_CONF"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("STORAGE_DRIVER", "overlay")
    project.task(_HAS_A_SHARE_OF_INOTIFY)
    image = project.root.parent / "image.tar"
    subprocess.run(["docker", "save", "--output", image, BASE_IMAGE], check=True)
    project.write("private/note", "mine").parent.chmod(0o700)
    project.write("ticket.py", _TICKET)
    user = ordinary(project).command()[:-1]
    try:
        subprocess.run([*user, "podman", "load", "--input", image], check=True)
        (result,) = project.run("--backend", "podman", "--image", BASE_IMAGE)
        assert result["score"] == 1
        python = Path(project.command()[-1]).with_name("python")
        seen = subprocess.check_output([*user, python, "ticket.py", BASE_IMAGE], cwd=project.root, text=True)
        assert seen.split() == [str(project.root.stat().st_uid), "mine"]
    finally:
        subprocess.run([*user, "podman", "system", "migrate"], check=True)  # ends its pause process


_HAS_A_SHARE_OF_INOTIFY = """
def judge(self, attempt):
    share = int(Path("/proc/sys/user/max_inotify_instances").read_text())
    return share == int(Path("/proc/sys/fs/inotify/max_user_instances").read_text()) // 8 and super().judge(attempt)
"""
_TICKET = """
import asyncio, sys
from chalk.sdk import Runner, Sandbox, Settings, ticket_spec

async def main():
    settings = Settings.load(backend="podman", image=sys.argv[1], mounts=["private:/private"])
    async with Runner(settings) as runner:
        spec = ticket_spec("T-1", settings)
        async with Sandbox.start(runner.backend(await runner.choose_backend(spec)), spec) as sandbox:
            print((await sandbox.run("id -u; cat /private/note", merge=True)).stdout)

asyncio.run(main())
"""
