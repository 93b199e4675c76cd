"""However a run ends, no container is left, and the student cannot turn a zero into an error."""

import os
import signal
import subprocess
import tempfile

import psutil
import pytest
from support.backends import BASE_IMAGE, settings_for
from support.relay import Relay

from chalk.testing import Project, wait_until

VARIABLES = {"docker": "DOCKER_HOST", "podman": "CONTAINER_HOST"}
MOMENTS = {
    "create": rb"POST \S+/containers/create",
    "attach": rb"POST \S+/attach",
    "start": rb"POST \S+/start",
    "remove": rb"DELETE \S+/containers/",
}


@pytest.mark.parametrize(
    ("engine", "moment", "number"),
    [
        *(("docker", moment, signal.SIGKILL) for moment in MOMENTS),
        ("docker", "create", signal.SIGINT),
        ("podman", "create", signal.SIGKILL),
        ("podman", "remove", signal.SIGKILL),  # its containers do not remove themselves
    ],
    indirect=["engine"],
)
def test_a_signal_between_two_calls_leaves_no_container(engine, quick, moment, number):
    variable = VARIABLES[engine.name]
    with (
        tempfile.TemporaryDirectory() as folder,
        Relay(os.environ[variable], path=f"{folder}/socket", hold=MOMENTS[moment]) as relay,
        quick.start("run", "--backend", engine.name, env={variable: relay.address}) as chalk,
    ):
        try:
            assert relay.holding.wait(120)
            started = psutil.Process(chalk.pid).children()
            chalk.send_signal(number)
            if number == signal.SIGKILL:
                chalk.wait()
            if moment == "create":  # the engine gets the request only now
                relay.release.set()
                assert relay.answered.wait(120)
            assert chalk.wait(120) in (-number, 128 + number)
            wait_until(lambda: not engine.containers(quick))
        finally:
            chalk.kill()
            for janitor in psutil.wait_procs(started, 0)[1]:  # it would look out for late requests a while longer
                janitor.kill()


def test_a_running_docker_container_needs_no_janitor(docker, quick):
    with quick.start("run", "--backend", "docker", "-A", "run=sleep 600") as chalk:
        try:
            wait_until(lambda: docker.containers(quick, "--filter=status=running"), 120)
            for janitor in psutil.Process(chalk.pid).children():
                janitor.kill()
        finally:
            chalk.kill()
    wait_until(lambda: not docker.containers(quick))


def test_forty_runs_at_once(engine, quick):
    """Each waits until the test has seen all forty."""
    gate = quick.write("gate/closed", "").parent
    wait = "until [ -e /gate/open ]; do sleep 1; done; echo 42 > answer.txt"
    flags = ("--json", "--backend", engine.name, "-n", 40, "-j", 40, "-A", f"run={wait}")
    with quick.start("run", *flags, env={"CHALK_MOUNTS": f"{gate}:/gate", "CHALK_RETRIES": "0"}) as chalk:
        try:
            wait_until(lambda: len(engine.containers(quick, "--filter=status=running")) == 40, 240)
            (gate / "open").touch()
            assert chalk.communicate()[0].count('"score": 1.0, ') >= 40
        finally:
            chalk.kill()
    assert chalk.returncode == 0
    assert engine.containers(quick) == []


def test_cleanup_takes_this_projects_leftovers_and_live_runs_only_when_asked(engine, room, project, tmp_path):
    namesake = Project(tmp_path / "elsewhere" / project.root.name)
    with subprocess.Popen(["true"]) as dead:
        owner = f"chalk.owner={os.uname().nodename}/{dead.pid}/0"
    for each in (project, namesake):
        labels = (f"chalk.repo={each.root.name}", f"chalk.project={each.root}", owner)
        engine("create", "--network=none", *(f"--label={label}" for label in labels), BASE_IMAGE)
    (leftover,) = engine.containers(project)
    try:
        student = room.seat(project.task())
        assert f"removed {leftover}" in project.chalk("cleanup").stdout
        assert student.bash("echo alive") == "alive\n"
        project.chalk("cleanup", "--all")
        assert engine.containers(project) == []
    finally:
        (kept,) = engine.containers(namesake)
        engine("rm", kept)


# The proctor takes the engine's disk for full, which spares the real one.
SEES_A_FULL_DISK = """
    resources = Resources(disk_mb=16)
    def setup(self):
        sys.modules["chalk.proctor.vitals"]._NEARLY_NO_SPACE = 1 << 60
"""


@pytest.mark.parametrize(("folder", "megabytes", "score"), [("open", 64, 0), ("volume", 64, 0), ("open", 1, None)])
def test_a_student_that_fills_the_engines_disk_between_two_measurements_scores_zero(
    new_room, project, monkeypatch, folder, megabytes, score
):
    """`fallocate` takes a whole disk in an instant. If the student kept to its limit, the full disk is a fault."""
    monkeypatch.setattr("chalk_sandbox_docker.backend._DISK_CHECK_S", 600)
    monkeypatch.setattr("chalk_sandbox_docker.backend._SLOWEST_DISK_CHECK_S", 600)
    take = {"run": f"fallocate -l {megabytes}M /opt/{folder}/big"}
    project.write("Dockerfile", f"FROM {BASE_IMAGE}\nRUN mkdir -m 777 /opt/open /opt/volume\nVOLUME /opt/volume\n")
    room = new_room(**settings_for("docker"))
    result = room.run(project.task(SEES_A_FULL_DISK), agent="command", agent_options=take, retries=0)
    assert result.score == score, result
