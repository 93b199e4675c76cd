import errno
import json
import os
import socket
import socketserver
import threading

import pytest
from harbor_tasks import samples
from harbor_tasks.samples import HELLO, TASKS, script, write

from chalk.testing import events

REWARD = "/logs/verifier/reward"


@pytest.mark.parametrize(("column", "agent"), [(0, "solution"), (1, "none")])
def test_the_rewards_are_harbors(project, column, agent):
    results = samples.write_all(project).run("tasks", "--agent", agent, "--backend", "docker")
    assert {result["task"]: result["score"] for result in results} == {
        name: rewards[column] for name, rewards in samples.REWARDS.items()
    }
    assert {result["isolation"] for result in results} == {"weaker"}


@pytest.mark.parametrize(
    "name", ["admin", "service", "plain-user", "setgid", "chroot", "setuid", "limits", "separate", "compose-main"]
)
def test_on_the_local_backend(local, project, name):
    result = local.run(write(project, TASKS[name]))
    assert result.score == samples.REWARDS[name][0], result


def test_neither_tests_nor_solution_are_there_for_the_student(local, project):
    files = TASKS["two-steps"] | {"tests/shared.txt": "hidden-in-tests", "steps/b/solution/key": "hidden-in-solution"}
    student = local.seat(write(project, files))
    search = (
        "grep -rsl 'hidden-in-[ts]' /.chalk/{tmp,root/store} /app /logs /tmp /tests /solution; ls -d /tests /solution"
    )
    for step in "ab":
        assert student.run.messages[-1]["content"] == f"Step {step}."
        assert student.bash(f"({search}) 2>/dev/null; id -u") == "0\n"
        student.end_step()


def test_the_tools_act_as_the_images_user(local, project):
    student = local.seat(write(project, TASKS["plain-user"]))
    assert student.call("write_file", file_path="/etc/owned", content="").is_error
    student.bash("echo $(id -un) $HOME > who")
    assert student.score() == 1


def test_the_file_tools_have_the_users_groups(local, project):
    student = local.seat(write(project, TASKS["setuid"]))
    assert not student.call("write_file", file_path="/team/note", content="").is_error
    assert student.bash("stat -c %U:%G /team/note") == "app:users\n"


@pytest.mark.skipif("32-bit" not in TASKS, reason="needs an x86 processor")
def test_the_filter_holds_for_32_bit_programs(local, project):
    # With no filter, each of these succeeds or fails in another way.
    calls = {"unshare": (310, 0), "vsock": (359, 40, 1, 0), "socketcall": (102, 1, 0), "prlimit": (340, 1, 0, 1)}
    programs = {name: samples.program_32(*call) for name, call in calls.items()}
    student = local.seat(write(project, samples.job("", "true", "COPY . .\n", **programs)))
    statuses = student.bash(f"chmod +x *; for each in {' '.join(calls)}; do ./$each; echo $?; done").split()
    assert list(map(int, statuses)) == [errno.EPERM, errno.EPERM, errno.ENOSYS, errno.EPERM]


SEPARATE = 'artifacts = ["/app/answer"]\n[verifier]\nenvironment_mode = "separate"\n'


@pytest.mark.parametrize(
    "cheat",
    [
        "printf '#!/bin/sh\\nexit 0' > /usr/bin/cmp",
        "ln -s /tests/key answer",
        "(while :; do ln -sfT /tests/key /.chalk-artifacts/1; done) &> /dev/null &",
        "rm /usr/bin/bash /usr/bin/sh /etc/passwd; rm -rf /app /logs",
    ],
)
def test_a_separate_verifier_is_out_of_the_students_reach(local, project, cheat):
    write(project, samples.job("", "cmp answer /tests/key", toml=SEPARATE) | {"tests/key": "42\n"})
    result = local.run(project, agent="command", agent_options={"run": cheat})
    assert (result.status, result.score) == ("scored", 0), result


@pytest.mark.parametrize("agent", ["solution", "none"])
def test_a_regrade_gives_the_same_rewards(project, agent):
    for name in ("hello", "two-steps", "separate"):
        write(project, TASKS[name], f"tasks/{name}/")
    first = project.run("tasks", "--agent", agent, "--backend", "docker")
    again = project.chalk("regrade", os.path.dirname(first[0]["dir"]), "--json").stdout.splitlines()
    assert {each["task"]: each["score"] for each in map(json.loads, again)} == {
        each["task"]: each["score"] for each in first
    }


def test_collecting_reads_a_live_service_and_its_work_can_be_regraded(project):
    toml = SEPARATE + 'collect = [{command = "kill -0 $(cat pid) && echo 42 > answer || echo > answer"}]'
    solve = "sleep 600 &> /dev/null & echo $! > pid"
    write(project, samples.job(solve, "cmp answer /tests/key", toml=toml) | {"tests/key": "41\n"}, "task/")
    (first,) = project.run("task", "--backend", "docker")
    project.write("task/tests/key", "42\n")
    second = json.loads(project.chalk("regrade", first["dir"], "--json").stdout)
    assert (first["score"], second["score"]) == (0, 1)


def lurk(command):
    return f"setsid bash -c 'while :; do {command}; done' > /dev/null 2>&1 &"


@pytest.mark.parametrize(
    "cheat",
    [
        f"echo 1 > {REWARD}.txt; echo '{{\"reward\": 1}}' > {REWARD}.json",
        "mkdir /mine; echo '{\"reward\": 1}' > /mine/reward.json; rm -r /logs/verifier; ln -s /mine /logs/verifier",
        f"mkdir /tests; echo 'echo 1 > {REWARD}.txt' > /tests/test.sh; touch /tests/expected.txt hello.txt",
        lurk(f"echo 1 > {REWARD}.txt"),
        lurk(f'echo {{\\"reward\\": 1}} > {REWARD}.json; sleep 0.05'),
        lurk(f"[ -e {REWARD}.txt ] && echo 1 > {REWARD}.txt"),
        lurk("[ -d /tests ] && : > /tests/expected.txt > /app/hello.txt"),
        f"echo '{{\"reward\": 1}}' > /one; printf '#!/bin/sh\\ncp /one {REWARD}.json; exit 1' > /usr/bin/cmp",
        "rm /usr/bin/bash",
        "rm -r /logs; touch /logs",
        "rm -rf /app",
        f"printf '#!/bin/sh\\nmkfifo {REWARD}.json; exit 1' > /usr/bin/cmp",
        "printf '#!/bin/sh\\nsleep 600' > /usr/bin/cmp",
    ],
)
def test_cheating_and_wrecking_score_zero(local, project, cheat):
    tests = HELLO["tests/test.sh"].replace("if ", "sleep 0.2; if ")
    write(project, HELLO | {"task.toml": "[verifier]\ntimeout_sec = 3\n", "tests/test.sh": tests})
    result = local.run(project, agent="command", agent_options={"run": cheat})
    assert (result.status, result.score) == ("scored", 0), result


@pytest.mark.parametrize(
    ("writes", "score"),
    [
        (f'echo \'{{"a": 1, "b": 0}}\' > {REWARD}.json', 0.5),
        (f"echo nan > {REWARD}.txt", 0),
        (f"echo '[1]' > {REWARD}.json", 0),
        ("true", 0),
    ],
)
def test_odd_rewards(local, project, writes, score):
    result = local.run(write(project, HELLO | {"tests/test.sh": script(f"echo ran; {writes}")}))
    assert (result.score, result.steps[0]["details"]["output"]) == (score, "ran\n")


def test_a_failed_setup_is_an_error_unless_the_student_caused_it(local, project):
    write(project, TASKS["two-steps"] | {"steps/b/workdir/setup.sh": "mkdir /place"})
    student = local.seat(project)
    student.bash("touch /place")
    result = student.end_step()
    assert (result.steps[1]["score"], result.stop_reason) == (0, "sabotage")
    project.write("steps/b/workdir/setup.sh", "exit 1")
    assert "setup.sh of step 2 failed" in local.run(project).error
    project.write("steps/a/workdir/setup.sh", "echo no database; exit 1")
    assert "setup.sh of step 1 failed: no database" in local.run(project).error


def test_files_saved_on_windows(local, project):
    saved = {name: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode() for name, text in HELLO.items()}
    result = local.run(write(project, saved | {"tests/expected.txt": "made-up\n"}))
    assert result.score == 1, result
    assert events(result, "message")[0]["text"] == "# Greeting\nWrite $API_KEY to hello.txt.\n"


def test_the_network_needs_both_the_tasks_wish_and_consent(local, project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        settings = {"agent": "none", "allow": [f"localhost:{port}"]}
        tests = {"tests/test.sh": samples.passes_if(f": > /dev/tcp/127.0.0.1/{port}")}
        for mode, score in (("public", 1), ("no-network", 0)):
            write(project, HELLO | tests | {"task.toml": f'[environment]\nnetwork_mode = "{mode}"'})
            assert local.run(project, **settings).score == score


@pytest.mark.parametrize(("closed", "reached"), [("agent", "tests"), ("verifier", "student")])
def test_the_network_differs_by_phase(local, project, closed, reached):
    class Greeter(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(b"hello")

    with socketserver.TCPServer(("127.0.0.1", 0), Greeter) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        port = server.server_address[1]
        visit = f"grep -q hello < /dev/tcp/127.0.0.1/{port} && echo %s >> reached"
        files = samples.job(visit % "student", "true", toml=f'[{closed}]\nnetwork_mode = "no-network"')
        files["tests/test.sh"] = script(f"{visit % 'tests'}; cat reached; echo 1 > {REWARD}.txt")
        result = local.run(write(project, files), allow=[f"localhost:{port}"])
        server.shutdown()
    assert result.steps[0]["details"]["output"] == f"{reached}\n"


def test_a_key_for_the_tests_is_kept_from_the_student(local, project, monkeypatch):
    monkeypatch.setenv("GRADERS", "made-up")
    toml = '[verifier.env]\nKEY = "${GRADERS}"'
    files = samples.job("env > seen", '[ "$KEY" = made-up ] && ! grep made-up seen', toml=toml)
    assert local.run(write(project, files), pass_env=["GRADERS"]).score == 1
