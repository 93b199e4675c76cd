"""The `local` backend outlasts its warm process."""

import json

import psutil
from support.processes import cgroups_of

from chalk.testing import wait_until


def test_killing_it_costs_no_score_and_leaves_no_cgroup(project):
    project.task("steps = [Step('', exact_answer(42), 'sleep 0.5; echo 42')]")
    with project.start("run", "--json", "-n", 16, "-j", 8) as command:
        lines = [command.stdout.readline()]
        (launcher,) = psutil.Process(command.pid).children()
        (warm,) = launcher.children()
        wait_until(warm.children)
        warm.kill()
        lines += command.stdout.readlines()
    assert [json.loads(line)["score"] for line in lines] == [1] * 16
    assert list(project.root.glob("runs/*/*/events.1.jsonl"))
    assert not cgroups_of(command.pid)
