"""What a Compose file may say. `samples.py` has the tasks that run, with Harbor's rewards."""

import pytest
from harbor_tasks.samples import HELLO, PERL_COUNTER, job, write
from services.counting import GET

from chalk import Resources
from chalk.sdk import Settings, UsageError, select_tasks

COMPOSE = "environment/docker-compose.yaml"


def load(project, compose, files=(), **settings):
    write(project, HELLO | {COMPOSE: compose, **dict(files)}, "set/odd/")
    (task,) = select_tasks([str(project.root / "set")], Settings.load(project.root, **settings))
    return task


def with_db(keys, more=""):
    return f"services: {{db: {{image: x, {keys}}}{more}}}"


@pytest.mark.parametrize(
    ("compose", "message"),
    [
        ("services: {main: {privileged: true}}", "`privileged`, in main, could open this machine"),
        (with_db("network_mode: host"), "`network_mode`, in db, could open this machine"),
        (with_db("cap_add: [SYS_ADMIN]"), "`cap_add`, in db, could open"),
        (with_db("volumes: ['/made/up/engine.sock:/s']"), "would open this machine's /made/up/engine.sock to db"),
        (with_db("volumes: ['../../outside:/s']"), "would open this machine's .*outside to db"),
        (with_db("volumes: ['./link:/s']"), "would open this machine's .*link to db"),
        (
            with_db("volumes: ['data:/s']") + "\nvolumes: {data: {driver_opts: {device: /}}}",
            "`volumes.data.driver_opts`",
        ),
        (with_db("build: ../../outside"), "`build`, in db, leads out"),
        (with_db("env_file: link/secret"), "`env_file` must name a file of the task's own"),
        (with_db("env_file: [{path: '${A:-../../outside/secret}'}]"), "`env_file` must name"),
        ("x-a: &a {env_file: ../../outside/secret}\n" + with_db("<<: *a"), "`env_file` must name"),
        (with_db("extends: {file: ../../outside/secret, service: a}"), "`extends` must name"),
        ("include: [../../outside/secret]", "`include` must name"),
        ("include: [inner.yaml]", "`env_file` must name"),
        (with_db("secrets: [s]") + "\nsecrets: {s: {file: ../../outside/secret}}", "Compose's `secrets`"),
        ("services: {main: {command: [serve]}}", "`command`, in main"),
        ("services: {main: {extra_hosts: ['a:192.0.2.1']}}", "`extra_hosts` with the address 192.0.2.1"),
        (with_db("hostname: other"), "`hostname`, in db"),
        (with_db("expose: [53/udp]"), "`/udp`, in db"),
        (with_db("expose: [80]", ", main: {expose: [80]}"), "main reaching db on the port 80"),
        (with_db("volumes: ['.:/a']", ", b: {image: x, volumes: ['./c:/c']}"), "through which b and db share"),
        (with_db("environment: ['KEY=${MADE_UP_KEY}']"), "wants the variable MADE_UP_KEY"),
        ("services: {main: {environment: ['A=${B:?needed}']}}", "required variable B"),
        ("services: [", "not a Compose file"),
    ],
)
def test_a_compose_file_is_refused_by_name(project, monkeypatch, compose, message):
    monkeypatch.setenv("MADE_UP_KEY", "hush")
    secret = project.write("set/outside/secret", "hush hush\n")
    project.write("set/odd/environment/inner.yaml", with_db(f"env_file: '{secret}'"))
    (project.root / "set/odd/environment/link").symlink_to(secret.parent)
    with pytest.raises(UsageError, match=f"^odd: .*{message}") as refusal:
        load(project, compose)
    assert "hush" not in str(refusal.value)


def test_services_are_refused_where_harbor_would_give_them_one_localhost(project):
    with pytest.raises(UsageError, match="`network_mode` other than public"):
        load(project, with_db("tty: false"), {"task.toml": 'agent.network_mode = "no-network"'})


def test_the_tasks_own_files_and_variables_are_read_as_compose_reads_them(project, monkeypatch):
    monkeypatch.setenv("MADE_UP_KEY", 'a "b" $c\\d\ne')
    compose = """\ufeffinclude: [more.yaml]\r
services:\r
  main: {environment: {A: "$${B}", C: $FROM_DOT_ENV}, volumes: ["${HOST_AGENT_LOGS_PATH}:${ENV_AGENT_LOGS_PATH}"]}\r
"""
    files = {
        "environment/.env": "FROM_DOT_ENV=1\n",
        "environment/more.yaml": with_db("environment: [MADE_UP_KEY], mem_limit: 64m"),
        "task.toml": 'environment.env.LD_PRELOAD = "/made/up.so"',
    }
    task = load(project, compose, files, pass_env=["MADE_UP_KEY"])
    assert task.row["env"] == {"A": "${B}", "C": "1", "LD_PRELOAD": "/made/up.so"}
    (db,) = task.services
    assert (db.env, db.resources) == ({"MADE_UP_KEY": 'a "b" $c\\d\ne'}, Resources(memory_mb=64))
    assert task.course.narrow(Settings.load(project.root, pass_env=["MADE_UP_KEY"])).pass_env == []


def test_a_service_reaches_a_port_that_the_student_opens_and_restarts_if_it_says_so(local, project):
    files = job("", "test $(cat seen) = 1", "COPY get count ./\n", get=GET, count=PERL_COUNTER)
    files[COMPOSE] = """
        services:
          front:
            image: chalk-test:base
            volumes: ["./count:/count"]
            command: perl /count 0.0.0.0:7001
            restart: always
    """
    student = local.seat(write(project, files))
    student.bash("bash get front:7001/ask/nowhere:1; perl count 0.0.0.0:7005 &>/dev/null &")
    student.bash("until bash get front:7001/ask/main:7005 > seen; test -s seen; do sleep 0.1; done")
    assert student.score() == 1
