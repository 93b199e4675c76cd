"""However Chalk ends, no sandbox outlives it, and the events so far are on disk."""

import os
import secrets
import signal
from pathlib import Path

import psutil
import pytest
from support.processes import cgroups_of, has_ended

from chalk.sdk import read_events
from chalk.testing import wait_until

PHASES = {
    "setup": "def setup(self): subprocess.run({0!r}, shell=True, executable='bash')",
    "step": "steps = [Step('', bool, {0!r})]",
    "judge": "def judge(self, attempt): attempt.run({0!r})",
    "blocked proctor": "tools = ['block']\nsteps = [Step('', bool, [dict(tool='block', arguments=dict(line={0!r}))])]",
}
BLOCK = """
import subprocess
from fastmcp.tools import ToolResult
async def block(line: str) -> ToolResult:
    'Never gives the event loop back.'
    subprocess.run(["bash", "-c", line])
"""


def marked(mark):
    return [each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [""])[0] == mark]


@pytest.mark.parametrize(
    ("phase", "signals"),
    [
        *((phase, [signal.SIGKILL]) for phase in PHASES),
        ("setup", [signal.SIGINT]),
        ("step", [signal.SIGINT, signal.SIGINT]),
        ("judge", [signal.SIGTERM]),
    ],
)
def test_no_process_mount_or_cgroup_is_left(project, backend, phase, signals):
    mark = f"mark-{secrets.token_hex(4)}"
    project.write("src/environment/tools/block.py", BLOCK)
    project.task(PHASES[phase].format(f"exec -a {mark} sleep 600"))
    with project.start("run", "--backend", backend) as chalk:
        try:
            (sleeper,) = wait_until(lambda: marked(mark), 120)
            started = [sleeper, sleeper.parent(), *psutil.Process(chalk.pid).children(recursive=True)]
            for number in signals:
                chalk.send_signal(number)
            assert chalk.wait(60) in (-signals[0], 128 + signals[0])
        finally:
            chalk.kill()
        wait_until(lambda: all(has_ended(each.pid) for each in started))
        assert "Traceback" not in chalk.stderr.read()
    assert not cgroups_of(chalk.pid)
    assert str(project.root).replace(" ", r"\040") not in Path("/proc/mounts").read_text()
    (folder,) = project.root.glob("runs/*/example.1")
    assert next(read_events(folder))["type"] == "run_start"


def test_a_sandbox_that_dies_is_an_error_and_is_tried_again(project):
    mark = f"mark-{secrets.token_hex(4)}"
    project.task(PHASES["step"].format(f"exec -a {mark} sleep 600"))
    with project.start("run", "--backend", "local", "--json", env={"CHALK_RETRIES": "1"}) as chalk:
        try:
            for _ in range(2):
                (sleeper,) = wait_until(lambda: marked(mark), 120)
                os.kill(sleeper.ppid(), signal.SIGKILL)  # the proctor of the sandbox that this test started
                wait_until(lambda: has_ended(sleeper.pid))  # noqa: B023
            stdout, _ = chalk.communicate(timeout=60)
        finally:
            chalk.kill()
    assert chalk.returncode == 1
    assert '"score": null' in stdout
    assert len([*project.root.glob("runs/*/example.1/events*.jsonl")]) == 2


def test_two_commands_with_a_hundred_runs_at_once_do_not_clash(project):
    project.task("steps = [Step('', exact_answer('alone'), 'mkdir /tmp/lock && sleep 1 && echo alone')]")
    commands = [project.start("run", "--json", "--backend", "local", "-n", 50, "-j", 50) for _ in range(2)]
    printed = "".join(command.communicate()[0] for command in commands)
    assert printed.count('"status": "scored", "score": 1.0') == 100
    assert len([*project.root.glob("runs/*/*/result.json")]) == 100
