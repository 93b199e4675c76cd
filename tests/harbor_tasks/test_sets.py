"""Starting a whole set of tasks with one command."""

import json
import secrets
import socket
import subprocess
import sys

from harbor_tasks.samples import HELLO, job, write

ONLINE = HELLO | {"task.toml": "[environment]\nallow_internet = true"}
HUGE = HELLO | {"task.toml": "[environment]\ncpus = 4096\nmemory_mb = 100_000_000"}
WINDOWS = HELLO | {"task.toml": '[environment]\nos = "windows"'}
RUN = ("run", "set", "--backend", "docker")


def write_set(project, **tasks):
    for name, files in tasks.items():
        write(project, files, f"set/{name}/")
    return project


def test_refusals_are_grouped_by_reason_with_the_flag_to_type(project):
    write_set(project, odd=WINDOWS, **{f"t{number}": ONLINE for number in range(50)})
    lines = project.chalk(*RUN, status=2).stderr.splitlines()
    assert len(lines) == 2
    assert "odd: Chalk does not support" in lines[0]
    assert lines[1].startswith("50 tasks (t0, t1, t10, ...): It asks for the internet. To consent, pass --network task")


def test_a_dry_run_gives_each_tasks_reason_and_builds_nothing(project):
    def refused(*words):
        ran = project.chalk(*RUN, "--dry-run", "--json", *words)
        assert "Building" not in ran.stderr
        return {line["task"]: line["refused"] for line in map(json.loads, ran.stdout.splitlines())}

    write_set(project, online=ONLINE, huge=HUGE, odd=WINDOWS, unbuilt=job("", "true", "RUN false\n"))
    reasons = refused()
    assert reasons["unbuilt"] is None
    assert "--network task" in reasons["online"]
    assert "--cpus" in reasons["huge"]
    assert "--memory-mb" in refused("huge", "--cpus", "1")["huge"]
    reasons = refused("--network", "task", "--cpus", "1", "--memory-mb", "256")
    assert [task for task, reason in reasons.items() if reason] == ["odd"]
    assert list(refused("odd")) == ["odd"]
    assert not (project.root / "runs").exists()


def test_skipped_tasks_are_counted_and_stored(project):
    write_set(project, hello=HELLO, huge=HUGE, odd=WINDOWS)
    assert "--cpus" in project.chalk(*RUN, "!odd", status=1).stderr
    table = [line.split() for line in project.chalk(*RUN, "--skip-refused").stdout.splitlines() if line]
    assert [line[:5] for line in table[:3]] == [
        ["task", "scored", "errors", "skipped", "mean"],
        ["hello", "1", "0", "0", "1.000"],
        ["all", "1", "0", "2", "1.000"],
    ]
    (stored,) = project.root.glob("runs/*/batch.json")
    assert json.loads(stored.read_bytes())["skipped"].keys() == {"huge", "odd"}
    assert "Every task is refused" in project.chalk(*RUN, "odd", "--skip-refused", status=2).stderr


def test_a_run_starts_while_other_images_build_and_a_failed_build_stops_no_other(project):
    with socket.create_server(("127.0.0.1", 0)) as gate:
        gate.settimeout(120)
        wait = f"RUN bash -c 'cat < /dev/tcp/127.0.0.1/{gate.getsockname()[1]}' # {secrets.token_hex(4)}\n"
        write_set(project, a_slow=job("", "true", wait), b_broken=job("", "true", "RUN false\n"), c_quick=HELLO)
        command = ["env", "CHALK_BUILD_NETWORK=host", sys.executable, "-m", "chalk", *RUN, "--json", "-j", "1"]
        with subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            with gate.accept()[0]:
                early = [json.loads(process.stdout.readline()) for _ in range(2)]
            late, said = process.communicate()
    broken, quick = sorted(early, key=lambda result: result["task"])
    assert "could not build" in broken["error"]
    assert (quick["score"], json.loads(late)["score"], process.returncode) == (1, 1, 1)
    assert b"Images: 2 of 3 ready, 1 failed." in said


def test_network_none_closes_what_allow_opens(local, project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        solve = {"run": f": < /dev/tcp/127.0.0.1/{port} && echo 42 > answer.txt"}
        settings = {"agent": "command", "agent_options": solve, "allow": [f"localhost:{port}"]}
        assert [local.run(project.task(), network=mode, **settings).score for mode in ("task", "none")] == [1, 0]


def test_a_regrade_takes_the_flags_that_its_refusals_name(project):
    write_set(project, big=HUGE | {"task.toml": HUGE["task.toml"] + "\nallow_internet = true"})
    flags = ("--network", "none", "--cpus", "1", "--memory-mb", "256")
    (result,) = project.run(*RUN[1:], *flags)
    assert "--network" in project.chalk("regrade", result["dir"], status=2).stderr
    assert json.loads(project.chalk("regrade", result["dir"], "--json", *flags).stdout)["score"] == 1
