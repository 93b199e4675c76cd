import contextlib
import json
import os
import pty
import signal
from collections import Counter

import pytest

from chalk.builtin.batch import Batch
from chalk.sdk import Settings, UsageError, select_tasks
from chalk.testing import events, wait_until

ROWS = """
instances = classmethod(lambda cls: [{"id": n} for n in range(%d)])

def judge(self, attempt):
    return %s
"""
SLOW = ["--agent", "command", "-A", "run=sleep 0.2"]


@pytest.fixture(autouse=True)
def on_local(monkeypatch):
    monkeypatch.setenv("CHALK_BACKEND", "local")


def stored(project):
    return {path: json.loads(path.read_bytes()) for path in project.root.glob("runs/*/*/result.json")}


def row(output, name):
    return next(line.split() for line in output.splitlines() if line.startswith(f"{name} "))


def test_the_table_keeps_a_datasets_own_order(project):
    names = [line.split()[0] for line in project.task(ROWS % (11, "1")).chalk("run").stdout.splitlines() if "/" in line]
    assert names[:11] == [f"example/{n}" for n in range(11)]


def test_the_table_and_resuming_its_errors(project):
    project.task(ROWS % (3, "[0, 1, None][self.row['id']]"))
    done = project.chalk("run", "-n", 2, status=1)
    assert row(done.stdout, "task")[-3:] == ["pass@1", "pass@2", "cost"]
    assert row(done.stdout, "all") == ["all", "4", "2", "0.500", "0.500", "0.500", "0.500", "$0.00"]
    assert row(done.stdout, "example/2")[1:4] == ["0", "2", "-"]
    assert "[6/6]" in done.stderr and "\x1b" not in done.stderr and "\r" not in done.stderr

    project.task(ROWS % (3, "1"))
    again = project.run("--resume")
    assert sorted((result["task"], result["number"]) for result in again) == [("example/2", 1), ("example/2", 2)]
    assert all(os.path.exists(f"{result['dir']}/events.1.jsonl") for result in again)
    assert sorted(result["score"] for result in stored(project).values()) == [0, 0, 1, 1, 1, 1]
    assert "no batch" in project.chalk("run", "--resume", "--agent", "none", status=2).stderr


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_killed_halfway_and_resumed_has_every_run_once(project, how):
    project.task(ROWS % (8, "self.row['id'] % 2"))
    with project.start("run", "-n", 3, "-j", 3, *SLOW) as process:
        wait_until(lambda: len(stored(project)) >= 10)
        process.send_signal(how)
        said = process.communicate()[0]
    before = stored(project)
    assert len(before) < 24
    if how == signal.SIGINT:
        assert process.returncode == 130 and "--resume" in said and row(said, "all")

    again = project.run("-n", 3, "--resume", *SLOW)
    after = stored(project)
    assert len(again) == 24 - len(before) and before.items() <= after.items()
    runs = Counter((result["task"], result["number"], result["score"]) for result in after.values())
    assert runs == Counter((f"example/{n}", number, n % 2) for n in range(8) for number in (1, 2, 3))
    assert all(len(events({"dir": path.parent}, "run_end")) == 1 for path in after)


def test_it_stops_when_every_run_fails_alike(project):
    project.task(ROWS % (60, "{}[self.row['id']]"))
    done = project.chalk("run", status=1)
    assert "Stopped early" in done.stderr and "KeyError" in done.stderr
    assert 10 <= len(stored(project)) < 60
    project.task(ROWS % (60, "1 / (self.row['id'] > 9)"))
    assert "Stopped early" not in project.chalk("run", "--resume", status=1).stderr
    assert len(stored(project)) == 60


def test_quick_failures_do_not_stop_slow_successes(project):
    project.task(ROWS % (14, "1 / 0 if self.row['id'] else time.sleep(3) or 1"))
    assert len(project.run(status=1)) == 14


def test_any_refusal_comes_before_any_run(project):
    project.task(id="a").task("resources = {'gpus': 1}", id="b").task("resources = {'cpus': 9999}", id="c")
    said = project.chalk("run", status=1).stderr
    assert "GPU" in said and "9999 CPUs" in said
    assert not (project.root / "runs").exists()
    assert [result["task"] for result in project.run("!b", "!c")] == ["a"]


def test_json_has_stdout_to_itself(project):
    project.task("print('from Python'); os.system('echo from a child'); import atexit; atexit.register(print, 'late')")
    done = project.chalk("run", "--json", "-n", 2)
    assert [json.loads(line)["score"] for line in done.stdout.splitlines()] == [1, 1]
    assert "from a child" in done.stderr


def test_a_terminal_gets_one_live_line(project):
    project.task()
    ours, theirs = pty.openpty()
    shown = b""
    with project.start("run", "-n", 41, stdout=theirs, stderr=theirs) as process, open(ours, "rb", 0) as terminal:
        os.close(theirs)
        with contextlib.suppress(OSError):  # how a terminal ends
            while chunk := terminal.read(4096):
                shown += chunk
    assert process.returncode == 0, shown
    assert b"\r\x1b[K0/41 runs" in shown and b"[1/41]" not in shown
    assert row(shown.decode().rpartition("\x1b[K")[2], "example")[1:4] == ["41", "0", "1.000"]


def test_resume_finds_its_own_batch_and_only_one_process_holds_it(project):
    settings = Settings.load(project.task(id="a").task(id="b").root, agent="none")
    tasks, out = select_tasks([], settings), project.root / "runs"
    for chosen in (tasks, tasks[:1]):
        with Batch(chosen, settings, out, 3) as batch:
            (batch.dir / "a.1").mkdir()
    project.write("runs/other/batch.json", "{")
    with Batch(tasks, settings, out, resume=True) as resumed:
        assert resumed.dir != batch.dir and len(list(resumed)) == 6
        with pytest.raises(UsageError, match="still running"), Batch(tasks, settings, out, resume=True):
            pass
