"""Tickets, beside the plain docker sequence that does the same job: `docker run`, then a `docker exec` for each step.

Needs Docker with the image chalk-sandbox:local. The agent and the rubric are trivial, so all the time is overhead.
"""

import argparse
import compileall
import itertools
import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import chalk_git
import chalk_tickets
from chalk.sdk import read_events
from chalk.testing.transports import commit, git, new_repository

IMAGE = "chalk-sandbox:local"
AGENT, RUBRIC, LOOPS = "echo $RANDOM >> work.txt", "true", 5
# As short as the four scripts can be, so that the sequence is not charged for Chalk's own care.
CLONE = """git config --global safe.directory '*' && git clone -q --shared --branch "$1" /src.git /work/repo &&
cd /work/repo && git config user.name "$2" && git config user.email "$3" """
COMMIT = 'cd /work/repo && git add -A && git commit -qm "$1"'
EXPORT = 'cd /work/repo && git bundle create -q /chalk/out.bundle "$1..HEAD"'
numbers = itertools.count(1)


def make_repository(folder, files, history):
    new_repository(folder)
    git(folder, "config", "gc.auto", "0")
    stream = "".join(
        f"commit refs/heads/main\ncommitter A <a@example.invalid> {n + 1} +0000\ndata 0\n"
        f"M 644 inline log\ndata {len(str(n))}\n{n}\n"
        for n in range(history)
    )
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input=stream.encode(), check=True)
    commit(folder, {f"src/{n % 30}/{n}.txt": f"File {n}\n" * 20 for n in range(files)})
    git(folder, "gc", "--quiet")
    return folder


def new_ticket(folder):
    name = f"B-{next(numbers)}"
    git(folder, "switch", "--quiet", "--create", f"chalk/{name}")
    commit(folder, {f"specs/{name}.md": "".join(f"- [ ] Step {n}\n" for n in range(LOOPS))})
    git(folder, "switch", "--quiet", "main")
    return name


def docker_sequence(folder):
    """The seconds for the whole ticket, and for a further loop."""

    def docker(*words):
        subprocess.run(["docker", *words], check=True, stdout=subprocess.DEVNULL)

    def execute(script, *arguments):
        docker("exec", name, "bash", "-c", script, "script", *arguments)

    branch, name, loops = f"chalk/{new_ticket(folder)}", f"chalk-benchmark-{secrets.token_hex(4)}", []
    with tempfile.TemporaryDirectory() as io:
        started = time.perf_counter()
        docker(
            *("run", "-d", "--name", name, "--user", f"{os.getuid()}:{os.getgid()}", "--network", "none"),
            *("--cap-drop", "ALL", "--security-opt", "no-new-privileges", "-e", "HOME=/home/chalk"),
            *("--tmpfs", "/work:rw,exec,mode=1777,size=4g", "--tmpfs", "/home/chalk:rw,exec,mode=1777,size=1g"),
            *("-v", f"{folder}/.git:/src.git:ro", "-v", f"{io}:/chalk", IMAGE, "sleep", "infinity"),
        )
        try:
            execute("echo $BASH_VERSION")
            execute(CLONE, branch, "A", "a@example.invalid")
            for _ in range(LOOPS):
                began = time.perf_counter()
                execute(f"cd /work/repo && {AGENT}")
                execute(RUBRIC)
                execute(COMMIT, "Step")
                execute(EXPORT, git(folder, "rev-parse", branch))
                git(folder, "fetch", "--quiet", f"{io}/out.bundle", f"HEAD:{branch}")
                loops.append(time.perf_counter() - began)
        finally:
            docker("rm", "--force", name)
    return time.perf_counter() - started, statistics.median(loops[1:])


def chalk(folder, backend):
    """The seconds for the whole command, for a further loop, and until the first loop."""
    command = [Path(sys.executable).with_name("chalk"), "ticket", "run", new_ticket(folder), "--json"]
    command += ["--backend", backend, "--agent", "command", "-A", f"run={AGENT}"]
    started = time.time()
    env = {**os.environ, "CHALK_TEST_CMD": RUBRIC}
    result = json.loads(subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True).stdout)
    whole = time.time() - started
    assert (result["outcome"], result["loops"]) == ("done", LOOPS), result
    starts = [next(read_events(loop))["time"] for loop in sorted(Path(result["dir"]).glob("*-loop"))]
    return whole, statistics.median(b - a for a, b in itertools.pairwise(starts)), starts[0] - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--history", type=int, default=100_000, help="commits in the long history")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    for package in (chalk_git, chalk_tickets):
        compileall.compile_dir(package.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        short = make_repository(Path(scratch, "short"), options.files, 10)
        long = make_repository(Path(scratch, "long"), options.files, options.history)
        contenders = [
            lambda: docker_sequence(short),
            lambda: chalk(short, "docker"),
            lambda: chalk(short, "local"),
            lambda: chalk(long, "local"),
        ]
        rounds = [[each() for each in contenders] for _ in range(options.repeats + 1)][1:]  # the first warms caches
    plain, docker, local, old = (
        [statistics.median(figure) for figure in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)
    )
    for label, ours, theirs, target in [
        ("A further loop on Docker, against the docker sequence", docker[1], plain[1], "at most 0.33"),
        (f"A {LOOPS}-loop ticket on local, against the docker sequence", local[0], plain[0], "at most 0.5"),
        (f"Start-up with {options.history} commits, against 10", old[2], local[2], "about 1"),
    ]:
        print(f"{label}: {ours:.3f} s / {theirs:.3f} s = {ours / theirs:.2f} (target: {target})")


if __name__ == "__main__":
    main()
