"""What a sandbox's container is made of, as the engine's own command reports it."""

import asyncio
import dataclasses
import json
import os
import re
import struct
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.backends import BASE_IMAGE

from chalk.sdk import Mount, Settings, ticket_spec
from chalk.testing import Project
from chalk.testing.backends import inside, shell
from chalk_sandbox_docker.attach import Attachment


def test_a_tickets_container(engine, room, project):
    source = project.write("git dir/HEAD", "lent").parent
    spec = ticket_spec("ABC/1 é", Settings.load(project.root, tmpfs_size="300m"))
    spec = dataclasses.replace(spec, mounts=(Mount(source, "/src.git"),))

    async def look(sandbox):
        (name,) = engine.containers(project)
        seen = await sandbox.run(
            "id -un; df --output=size -m /work /home/chalk | tail -2; touch /src.git/x", merge=True
        )
        return name, engine.inspect(name), seen.stdout

    name, about, seen = inside(room, spec, look)
    assert re.fullmatch(r"chalk-sandbox-a-project-ABC-1-+[0-9a-f]{8}", name)
    assert about["Config"]["Labels"].items() >= {"chalk.repo": "a project", "chalk.ticket": "ABC/1 é"}.items()
    assert about["Config"]["User"] == (f"{os.getuid()}:{os.getgid()}" if os.getuid() else "1000:1000")
    assert about["HostConfig"]["LogConfig"]["Type"] == "none"
    assert about["HostConfig"]["NetworkMode"] == "none"
    assert seen.split()[:3] == ["student", "300", "1024"]
    assert "Read-only file system" in seen
    assert engine.containers(project) == []


@pytest.mark.parametrize("engine", ["docker"], indirect=True)
def test_a_passed_secret_shows_in_no_inspection_or_command_line(engine, room, project, monkeypatch):
    monkeypatch.setenv("LENT_TOKEN", secret := "made-up-7f3a9c")
    student = room.seat(project.task(), pass_env=["LENT_TOKEN"])
    assert student.bash("echo $LENT_TOKEN").strip() == secret
    (name,) = engine.containers(project)
    assert secret not in json.dumps(engine.inspect(name))
    assert secret not in os.popen("ps -eww -o args").read()


def test_a_project_may_have_any_name(engine, room, tmp_path):
    project = Project(tmp_path / 'é, "a=b": c').task()
    assert room.run(project, agent="command", agent_options={"run": "echo 42 > answer.txt"}).score == 1


def test_the_images_own_start_is_set_aside_and_its_variables_are_kept(room, project):
    recipe = f"""
        FROM {BASE_IMAGE}
        ENV FLAVOUR=mint
        RUN mkdir -p /.chalk/root /workdir && touch /workdir/from-image
        USER 1234
        WORKDIR /home/chalk
        HEALTHCHECK --interval=1s CMD touch /tmp/checked
        ENTRYPOINT ["false"]
    """
    spec = ticket_spec("T-1", Settings.load(project.root))
    spec = dataclasses.replace(spec, dockerfile=project.write("Dockerfile", recipe))
    seen = shell(room, spec, "sleep 2; touch ~/ok; echo $FLAVOUR; ls /tmp; stat -c %a /.chalk/root; command -v python3")
    assert seen.split() == ["mint", "700"]


def test_the_student_may_listen_on_a_low_port(room, project):
    listen = "/.chalk/python/bin/python -c 'import socket; socket.create_server((\"localhost\", 80)); print(1)'"
    assert shell(room, ticket_spec("T-1", Settings.load(project.root)), listen) == "1\n"


def test_an_oci_runtime_is_chosen_by_name(docker, new_room, project):
    async def runtime(_):
        return docker.inspect(*docker.containers(project))["HostConfig"]["Runtime"]

    name = "io.containerd.runc.v2"  # every Docker has it, and it is not the default
    room = new_room(backend="docker", oci_runtime=name)
    assert inside(room, ticket_spec("T-1", Settings.load(project.root)), runtime) == name
    said = project.task().chalk("run", "--backend", "docker", env={"CHALK_OCI_RUNTIME": "kata"}, status=2).stderr
    assert "no OCI runtime 'kata'" in said


def test_a_request_for_gpus_reaches_the_engine(engine, room, project):
    result = room.run(project.task("resources = Resources(gpus=1)"), agent="none", retries=0)
    if Path("/dev/nvidiactl").exists():
        assert result.score == 0
    else:
        assert result.score is None
        assert "gpu" in result.error
    assert engine.containers(project) == []


@pytest.mark.parametrize(("wish", "said"), [("cpus=4096", "4096 CPUs"), ("memory_mb=1 << 30", "more memory")])
def test_a_task_too_large_for_the_engine_is_refused(room, project, wish, said):
    assert said in room.run(project.task(f"resources = Resources({wish})")).error


@given(st.lists(st.tuples(st.sampled_from([1, 2]), st.binary(max_size=40))), st.lists(st.integers(1, 30), min_size=1))
def test_the_streams_are_told_apart_however_they_are_cut(frames, cuts):
    async def receive():
        streams, at = Attachment(), 0
        for cut in cuts * len(wire):
            if at < len(wire):
                streams.data_received(wire[at : (at := at + cut)])
        streams.reader.feed_eof()
        return await streams.reader.read(), streams.errors

    wire = b"HTTP/1.1 101 UPGRADED\r\nUpgrade: tcp\r\n\r\n"
    wire += b"".join(struct.pack(">BxxxL", fd, len(data)) + data for fd, data in frames)
    assert asyncio.run(receive()) == tuple(b"".join(data for fd, data in frames if fd == each) for each in (1, 2))
