"""What goes wrong on a cluster: none of it is a 0, and none of it leaves a pod."""

import json
import os
import signal
from pathlib import Path

import psutil
import pytest
from cluster.forwarder import Forwarder
from cluster.namespaces import FLAGS
from services.counting import APART, counting

from chalk.testing import wait_until

# The solution waits in its first try, which the test then breaks.
WAITS_ONCE = """
    @property
    def steps(self):
        return [Step("Go.", self.judge, solution=self.solution)]

    solution = "[ -e /gate/open ] || sleep 600; echo 42 > answer.txt"
"""


def read_until(stream, text):
    said = ""
    while text not in said:
        line = stream.readline()
        assert line, said
        said += line
    return said


def begin_a_try_that_waits(project, tmp_path):
    """Mounts are copied as a sandbox starts, so a file that is made later shows only in the next try."""
    (tmp_path / "gate").mkdir()
    env = {"CHALK_MOUNTS": f"{tmp_path / 'gate'}:/gate"}
    return project.task(WAITS_ONCE).start("run", "--agent", "solution", "--json", *FLAGS, env=env, process_group=0)


def wait_for_the_student(project):
    wait_until(lambda: any("sleep 600" in file.read_text() for file in project.root.glob("runs/**/events*.jsonl")), 200)


def check_that_a_second_try_scored(chalk):
    printed, said = chalk.communicate()
    result = json.loads(printed)
    assert result["score"] == 1, said
    (first_try,) = set(Path(result["dir"]).rglob("events*.jsonl")) - {Path(result["dir"], "events.jsonl")}
    assert '"outside"' in first_try.read_text()
    return first_try.read_text()


def test_an_eviction_is_a_retry(namespace, project, tmp_path):
    with begin_a_try_that_waits(project, tmp_path) as chalk:
        wait_for_the_student(project)
        (tmp_path / "gate/open").touch()
        namespace.evict(*namespace.pods())
        assert "EvictionByEvictionAPI" in check_that_a_second_try_scored(chalk)
    assert namespace.pods() == []


def test_a_dropped_stream_and_an_absent_server_are_one_retry(own_namespace, project, tmp_path):
    with Forwarder(own_namespace) as forwarder, begin_a_try_that_waits(project, tmp_path) as chalk:
        wait_for_the_student(project)
        (tmp_path / "gate/open").touch()
        forwarder.cut()
        read_until(chalk.stderr, "Waiting for Kubernetes")
        forwarder.start()
        check_that_a_second_try_scored(chalk)
    assert own_namespace.pods() == []


def test_a_kill_leaves_no_pod_that_runs(namespace, project, tmp_path):
    with begin_a_try_that_waits(project, tmp_path) as chalk:
        wait_for_the_student(project)
        os.killpg(chalk.pid, signal.SIGKILL)
    wait_until(lambda: not namespace.pods())


def test_a_run_waits_for_a_gpu_and_a_kill_leaves_no_pod_that_waits(namespace, project):
    with project.task("resources = Resources(gpus=1)").start("run", "--agent", "none", *FLAGS) as chalk:
        assert "Insufficient nvidia.com/gpu" in read_until(chalk.stderr, "waiting for room on the cluster")
        chalk.kill()
    wait_until(lambda: not namespace.pods())


def test_without_its_janitor_a_pod_ends_and_cleanup_removes_it(namespace, project, tmp_path):
    with begin_a_try_that_waits(project, tmp_path) as chalk:
        wait_for_the_student(project)
        for janitor in psutil.Process(chalk.pid).children():
            janitor.kill()
        chalk.kill()
    wait_until(lambda: namespace.pods()[0]["status"]["phase"] == "Succeeded")
    env = {"CHALK_BACKEND": "kubernetes", "CHALK_CACHE_SIZE": "1000g"}
    assert "removed chalk-example-" in project.chalk("cleanup", env=env).stdout
    assert namespace.pods() == []


def test_runs_wait_for_a_quota_even_if_each_needs_a_second_pod(own_namespace, project):
    own_namespace.set_quota("pods=2")
    done = counting(project, APART).chalk("run", "--agent", "solution", "--json", "-n", 3, "-j", 3, *FLAGS)
    assert [json.loads(line)["score"] for line in done.stdout.splitlines()] == [1, 1, 1]
    assert "Runs are waiting for the namespace's quota" in done.stderr


def refusal(room, project):
    result = room.run(project.task(), retries=0)
    assert result.score is None
    return result.error


def test_a_sandbox_that_no_quota_could_admit_is_refused(own_namespace, new_room, project):
    own_namespace.set_quota("limits.memory=1Gi")
    assert "One sandbox is more than the namespace's quota allows" in refusal(new_room(), project)


def test_an_image_that_cannot_be_pulled_is_an_error(namespace, new_room, project):
    image = f"{os.environ['TEST_REGISTRY']}/missing:1"
    said = refusal(new_room(image=image), project)
    assert f"The cluster cannot pull the image {image}" in said
    assert "not found" in said
    assert namespace.pods() == []


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"kubernetes_runtime_class": "kata"}, 'RuntimeClass "kata" not found'),
        ({"kubernetes_namespace": "default"}, "gives the namespace and the Role that Chalk needs"),
        ({"kubernetes_context": "other"}, "Cannot log in"),
        ({"kubernetes_tolerations": [{"operator": "Maybe"}]}, "spec.tolerations[0].operator"),
    ],
)
def test_a_bad_setting_is_named(namespace, new_room, project, settings, said):
    assert said in refusal(new_room(**settings), project)


def test_a_namespace_that_forbids_the_pod_gets_the_remedy(own_namespace, new_room, project):
    own_namespace.kubectl(
        "label", "--overwrite", "namespace", own_namespace.name, "pod-security.kubernetes.io/enforce=baseline"
    )
    room = new_room()
    wait_until(lambda: "Label the namespace with" in (room.run(project.task(), retries=0).error or ""))


def test_a_server_that_never_answered_is_a_quick_error(own_namespace, new_room, project):
    with Forwarder(own_namespace) as forwarder:
        forwarder.cut()
        assert "does not answer" in refusal(new_room(), project)
