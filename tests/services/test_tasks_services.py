"""A task's declared services, on each backend."""

import json
import re
import secrets
import socket

import psutil
import pytest
from services.counting import APART, BESIDE, IMAGE, KIND_IDS, KINDS, SERVE, counting
from support import backends
from support.processes import is_running

from chalk.sdk import layout
from chalk.testing import wait_until

each_kind = pytest.mark.parametrize("service", KINDS, ids=KIND_IDS)
BOTH = f"""{{
    "tally": Service(image="{IMAGE}", command="{SERVE} 7001 & {SERVE} 7009 & wait",
                     port=7001, ready="bash get localhost:7009", files="counter", env={{"WORD": "apart"}}),
    "near": Service(command=["python3", "counter.py", "7002"], port=7002, files="counter", env={{"WORD": 5}}),
}}"""


def test_an_image_and_a_command_are_reached_only_through_their_ports(classroom, project):
    student = classroom.seat(counting(project, services=BOTH), allow=["example.com"])
    assert student.bash("bash get tally:7001/who") == "0 127.77.0.1 apart hush"
    assert student.bash("bash get near:7002/who") == "60002 127.0.0.1 5 hush"
    assert student.bash("bash get localhost:7002/count") == "0"
    assert student.bash("bash get tally:7001/large | wc -c").strip() == "5000000"
    assert student.bash("bash get tally:7009; echo $?").strip() == "7"
    assert student.bash("bash get tally:7001/ask/near:7002") == "1"
    assert student.bash("bash get near:7002/ask/tally:7001") == "1"
    assert "Permission denied" in student.bash("cat /.chalk/services/near/secret")
    assert student.bash("cat /proc/*/cmdline | grep -ac 'counter[.]py' || true").strip() == "0"
    student.bash("kill -9 -1")
    assert student.score() == 1


def test_a_service_has_no_route_out_even_where_the_student_has_one(local, project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        check = f"! bash get localhost:{port} && ! env | grep -i _proxy && test $(grep -c : /proc/net/dev) = 1"
        service = APART.replace("port=", f"ready={check!r}, port=")
        assert local.run(counting(project, service), allow=[f"localhost:{port}"]).score == 1
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("backend", backends.ENGINES, scope="session")
def test_an_images_own_entrypoint_command_user_and_health_check_hold(classroom, project):
    project.write("counter/start", 'export WORD="$1"; touch /tmp/started; exec "$@"\n')
    project.write(
        "counter/Dockerfile",
        f"""
        FROM {IMAGE}
        WORKDIR /srv
        COPY . .
        USER root
        RUN rm /usr/bin/bash
        USER 4321
        HEALTHCHECK CMD test -e /tmp/started
        ENTRYPOINT ["sh", "start"]
        CMD ["{layout.PYTHON}", "counter.py", "7001"]
        """,
    )
    services = f"""{{"tally": Service(dockerfile="counter", port=7001),
                   "other": Service(dockerfile="counter", command="env {SERVE} 7001", port=7001)}}"""
    student = classroom.seat(counting(project, services=services))
    assert student.bash("bash get tally:7001/who") == f"4321 127.77.0.1 {layout.PYTHON} hush"
    assert student.bash("bash get other:7001/who") == "4321 127.77.0.1 env hush"


@pytest.mark.parametrize(
    ("service", "fields", "said"),
    [
        (APART, 'command="echo no licence; exit 3"', ["ended with status 3 before it was ready", "no licence"]),
        (BESIDE, 'command="echo quiet end"', ["ended with status 0 before it was ready", "quiet end"]),
        (BESIDE, 'command="sleep 999", ready_seconds=0.3', ["not ready within 0.3 s", "listens on its port 7001"]),
    ],
    ids=["fails", "ends", "deaf"],
)
def test_one_that_never_gets_ready_is_an_error_with_its_output(local, project, service, fields, said):
    result = local.run(counting(project, re.sub('command="[^"]*"', fields, service)))
    assert result.score is None
    assert all(part in result.error for part in ["The service tally", *said]), result.error


def test_the_student_waits_for_the_check_and_setup_can_use_the_service(local, project):
    service = """Service(command="python3 counter.py 7001 &", port=7001, files="counter",
                         ready="test $(bash get localhost:7001/add) -ge 3")"""
    student = local.seat(counting(project, service, 'def setup(self): self.get("add")'))
    assert student.bash("bash get tally:7001/count") == "4"


def test_one_whose_check_fails_is_an_error(local, project):
    service = 'Service(command="sleep 999", ready="false", ready_seconds=0.3)'
    assert "Its check of readiness fails" in local.run(counting(project, service)).error


FORGIVING = """
def judge(self, attempt):
    return attempt.run("bash get tally:7001/count").stdout == "1"
"""


@pytest.mark.parametrize(
    ("service", "action", "more"),
    [
        (APART, "crash", ""),
        (APART, "crash", FORGIVING),
        (BESIDE, "close", ""),
        (BESIDE, "crash", "solution = None"),
    ],
    ids=["judge-raises", "judge-gives-0", "port-closed", "no-solution"],
)
def test_a_student_that_brings_its_service_down_scores_zero(local, project, service, action, more):
    student = local.seat(counting(project, service, more))
    student.bash(f"bash get tally:7001/{action}")
    result = student.end_step()
    assert result.score == 0, result.error
    assert "The service tally" in " ".join(result.evidence)


@pytest.mark.parametrize("judge", ["", FORGIVING], ids=["judge-raises", "judge-gives-0"])
def test_a_service_that_dies_without_the_student_is_no_zero(local, project, judge):
    setup = """
def setup(self):
    subprocess.run("bash get tally:7001/crash; while bash get tally:7001; test $? != 7; do :; done", shell=True)
"""
    result = local.run(counting(project, BESIDE, judge + setup), agent="none", retries=0)
    assert result.score is None
    assert "A control without the student failed too" in result.evidence[-1]


def _proctor_above(mark):
    found = (each for each in psutil.process_iter(["cmdline"]) if mark in (each.info["cmdline"] or ()))
    return next(found).parent()


def test_a_service_whose_sandbox_the_machine_killed_is_no_zero(classroom, project):
    mark = secrets.token_hex(8)
    service = APART.replace(' 7001"', f' 7001 {mark}"')
    student = classroom.seat(counting(project, service, FORGIVING))
    student.bash("bash get tally:7001/add")
    _proctor_above(mark).kill()
    wait_until(lambda: not is_running(mark))
    result = student.end_step()
    assert result.score is None
    assert "The sandbox of the service tally ended within its limits" in result.error


def test_services_go_with_a_chalk_that_is_killed(backend, project):
    mark = secrets.token_hex(8)
    waiting = f"sleep 999.{int(mark, 16)}"
    services = BOTH.replace("7009 &", f"7009 {mark} &").replace('"7002"]', f'"7002", "{mark}"]')
    counting(project, services=services, more=f'solution = "{waiting}"')
    with project.start("run", "--backend", backend) as chalk:
        wait_until(lambda: is_running(waiting) or chalk.poll() is not None)
        assert is_running(mark)
        chalk.kill()
    wait_until(lambda: not is_running(mark))


@each_kind
def test_they_start_again_in_a_fork(local, project, service):
    parent = local.seat(counting(project, service, 'def setup(self): self.get("add")'))
    snapshot = local.wait(parent.run.snapshot())
    assert (snapshot.lost, snapshot.not_kept) == ([], [])
    assert local.fork(project, snapshot).score() == 1


@each_kind
def test_a_regrade_and_a_shell_have_them_and_say_what_was_not_kept(project, service):
    (old,) = counting(project, service).run("--backend", "local")
    assert old["score"] == 1
    new = json.loads(project.chalk("regrade", old["dir"], "--json", status=1).stdout)
    assert new["score"] is None
    assert "may need what a service held, and these began afresh: tally" in new["error"]
    shell = project.chalk("shell", "example", "--backend", "local", "-c", "bash get tally:7001/add")
    assert shell.stdout == "1"


def test_a_new_judge_that_leaves_an_image_alone_can_regrade(project):
    (old,) = counting(project, APART).run("--backend", "local")
    counting(project, APART, "def judge(self, attempt): return 0.5")
    assert json.loads(project.chalk("regrade", old["dir"], "--json").stdout)["score"] == 0.5


def test_a_judge_of_artifacts_has_fresh_services(local, project):
    steps = """
        @property
        def steps(self):
            return [Step("Count.", lambda _: self.get("count") == "0", self.solution, artifacts=["out"])]
    """
    assert local.run(counting(project, BESIDE, steps)).score == 1


def test_a_row_can_declare_them_as_json(local, project):
    fields = {"tally": {"command": "python3 counter.py 7001", "port": 7001, "files": "counter"}}
    rows = f"@classmethod\ndef instances(cls): return [{{'id': 1, 'services': {json.dumps(fields)!r}}}]"
    assert local.run(counting(project, services="None", more=rows)).score == 1


def test_with_no_host_mounts_the_names_are_there_too(project):
    env = {"CHALK_HOST_MOUNTS": "false", "CHALK_IMAGE": IMAGE}
    (result,) = counting(project, APART).run("--backend", backends.ENGINES[0], env=env)
    assert result["score"] == 1
