"""Chalk on a real cluster: its speed beside Inspect AI's Kubernetes sandbox, and trials that are too long for CI.

    eval "$(.ci/engines)"; eval "$(.ci/cluster)"
    python tests/benchmarks/kubernetes.py speed INSPECT_VENV    # with helm on the PATH
    python tests/benchmarks/kubernetes.py kills|quota|restart|idle

The peer's venv needs inspect-k8s-sandbox and kubernetes<36.
No model is called: each system plays the same ten commands.
"""

import argparse
import json
import os
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import peers
from cluster.namespaces import FLAGS, IMAGE, SETTINGS, Namespace, node_state
from workload import COMMANDS, call_ms, make_project, report, run_workload, timed

from chalk.testing import Classroom, Project, wait_until

# This is the least that Inspect's sandbox can work with. Its own chart needs Cilium and gVisor, and starts more slowly.
BARE_POD = f"""
apiVersion: v1
kind: Pod
metadata:
  name: sandbox-{{{{ .Release.Name }}}}
  labels: {{inspect/service: default, app.kubernetes.io/instance: "{{{{ .Release.Name }}}}"}}
spec:
  terminationGracePeriodSeconds: 0
  containers:
  - {{name: default, image: "{IMAGE}", imagePullPolicy: Never, command: [sleep, infinity]}}
"""


def inspect_ai(folder, venv):
    project = Project(folder)
    project.write("chart/Chart.yaml", "apiVersion: v2\nname: bare\nversion: 1.0.0\n")
    project.write("chart/templates/pod.yaml", BARE_POD)
    sandbox = 'SandboxEnvironmentSpec("k8s", K8sSandboxEnvironmentConfig(chart="./chart"))'
    imports = "from inspect_ai.util import SandboxEnvironmentSpec\nfrom k8s_sandbox import K8sSandboxEnvironmentConfig"
    task = peers.INSPECT_TASK.replace('("docker", "compose.yaml")', sandbox)
    project.write("task.py", f"COMMANDS = {COMMANDS!r}\n{imports}\n{task}")

    def runs(count):
        (folder / "calls").write_text("")
        flags = ["--model", "mockllm/model", "--display", "none", "-T", f"n={count}"]
        flags += ["--max-sandboxes", str(count), "--max-samples", str(count)]
        seconds = peers.run([f"{venv}/bin/inspect", "eval", "task.py", *flags], folder)
        calls = [float(line) for line in (folder / "calls").read_text().split()]
        assert len(calls) == count * len(COMMANDS)
        return seconds, 1000 * statistics.median(calls)

    return runs


def chalk(folder):
    project = make_project(folder)

    def runs(count):
        seconds, results = run_workload(project, *FLAGS, "-n", count, "-j", count)
        return seconds, call_ms(results)

    return runs


def wait_for_a_quiet_node():
    """A kubelet goes on removing a pod after it has left the API server."""
    wait_until(lambda: not any((node_state() / "lib/kubelet/pods").iterdir()), 120)


def speed(folder, namespace, options):
    os.environ["KUBECONFIG"] = os.environ["TEST_KUBECONFIG"]  # Helm needs more than Chalk's Role allows.
    systems = {"Chalk": chalk(folder / "chalk"), "Inspect AI": inspect_ai(folder / "inspect", options.inspect_venv)}
    report("Chalk, a first run that may fill the node", f"{systems['Chalk'](1)[0]:.1f} s")
    figures = {}
    for name, runs in systems.items():
        timings = []
        for count in (1, *[options.runs] * options.repeats):
            wait_for_a_quiet_node()
            timings.append(runs(count))
        one_s, one_call_ms = timings[0]
        many_s = statistics.median(seconds for seconds, _ in timings[1:])
        figures[name] = (one_call_ms, many_s)
        report(
            f"{name}: a call; one run; {options.runs} at once", f"{one_call_ms:.1f} ms; {one_s:.1f} s; {many_s:.1f} s"
        )
    ratios = [theirs / ours for ours, theirs in zip(figures["Chalk"], figures["Inspect AI"], strict=True)]
    report("A call", f"{ratios[0]:.1f} times faster", "at least 15")
    report(f"{options.runs} runs", f"{ratios[1]:.1f} times faster", "at least 2")


def kills(folder, namespace, options):
    """Kill a batch at moments spread over its whole life, by which it is starting, running and removing pods."""
    project = make_project(folder / "project")
    flags = [*FLAGS, "-n", 6, "-j", 3]
    run_workload(project, *FLAGS)
    whole_s, _ = run_workload(project, *flags)
    for number in range(1, options.kills + 1):
        with project.start("run", "--agent", "script", "-A", "file=script.json", *flags, process_group=0) as process:
            time.sleep(whole_s * number / options.kills)
            os.killpg(process.pid, signal.SIGKILL)
        phases = [pod["status"]["phase"] for pod in namespace.pods()]
        seconds, _ = timed(lambda: wait_until(lambda: not namespace.pods()))
        report(f"Killed at {number}/{options.kills} of {whole_s:.0f} s", f"no pod after {seconds:.1f} s", str(phases))
    wait_for_a_quiet_node()
    assert not namespace.pods()


def quota(folder, namespace, options):
    namespace.set_quota("pods=10")
    os.environ["CHALK_RETRIES"] = "0"
    seconds, results = run_workload(make_project(folder / "project"), *FLAGS, "-n", 50, "-j", 50)
    report("50 runs at once under a quota of 10 pods", f"{len(results)} scored 1 in {seconds:.0f} s", "50")


def restart(folder, namespace, options):
    """Kill the API server, which the node starts again, while some runs are in a call and others are starting."""
    project = make_project(folder / "project", ["sleep 10", *COMMANDS])
    flags = ["--agent", "script", "-A", "file=script.json", "-n", 8, "-j", 4, "--json"]
    with project.start("run", *FLAGS, *flags) as process:
        wait_until(lambda: any("sleep 10" in file.read_text() for file in folder.rglob("events*.jsonl")), 300)
        os.kill(find_in_node("kube-apiserver"), signal.SIGKILL)
        printed, said = process.communicate()
    scores = [json.loads(line)["score"] for line in printed.splitlines()]
    assert scores == [1] * 8, printed + said
    assert not namespace.pods()
    report("8 runs across a restart of the API server", "all scored 1")


def find_in_node(program):
    """Its pid as this machine numbers it."""
    import psutil

    node = psutil.Process(int((node_state().parent / "pid").read_text()))
    return next(each.pid for each in node.children(recursive=True) if each.name() == program)


def idle(folder, namespace, options):
    room = Classroom(folder, **SETTINGS)
    student = room.seat(Project(folder / "project").task())
    student.bash("ANSWER=42")
    time.sleep(60 * options.minutes)
    student.bash("echo $ANSWER > answer.txt")
    assert student.score() == 1
    room.close()
    report(f"A stream that was idle for {options.minutes:g} minutes", "survived, and scored 1")


def main():
    trials = {trial.__name__: trial for trial in (speed, kills, quota, restart, idle)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trial", choices=trials)
    parser.add_argument("inspect_venv", nargs="?")
    parser.add_argument("--runs", type=int, default=16)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--kills", type=int, default=12)
    parser.add_argument("--minutes", type=float, default=15)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Namespace(Path(folder)) as namespace:
        os.environ.update(namespace.env)
        trials[options.trial](Path(folder), namespace, options)


if __name__ == "__main__":
    main()
