"""Runs Harbor and Chalk on the same task folders, and prints their rewards side by side.

    python tests/benchmarks/harbor_rewards.py PATH_TO_HARBOR

It needs `docker compose`, and an engine that has the image chalk-test:base and can make networks. That of `.ci/engines`
cannot, so start another `dockerd --iptables=false` under `unshare --net`, and load the image into it.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from harbor_tasks import samples

from chalk.testing import Project

QUIET = {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


def by_harbor(project, harbor, agent):
    quick = project.write("quick.yaml", "services: {main: {stop_grace_period: 0s}}")
    words = ["run", "-p", "tasks", "-a", agent, "-o", agent, "-n", "2", "-y", "--extra-docker-compose", quick]
    subprocess.run([harbor, *words], cwd=project.root, env=os.environ | QUIET, stdout=sys.stderr, check=True)
    trials = [json.loads(path.read_bytes()) for path in project.root.glob(f"{agent}/*/*/result.json")]
    return {
        trial["task_name"]: verdict["rewards"]["reward"]
        if (verdict := trial["verifier_result"])
        else trial["exception_info"]
        for trial in trials
    }


def main(harbor):
    same = 0
    with tempfile.TemporaryDirectory() as folder:
        project = samples.write_all(Project(Path(folder)))
        for column, (their_agent, our_agent) in enumerate([("oracle", "solution"), ("nop", "none")]):
            theirs = by_harbor(project, harbor, their_agent)
            for result in project.run("tasks", "--agent", our_agent, "--backend", "docker"):
                task, ours = result["task"], result["score"]
                same += ours == theirs[task] == samples.REWARDS[task][column]
                print(f"{task:16}{our_agent:10}Chalk {ours:<8g}Harbor {theirs[task]}")
    print(f"Equal, and as the tests expect: {same} (target: all {2 * len(samples.TASKS)})")
    return same != 2 * len(samples.TASKS)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
