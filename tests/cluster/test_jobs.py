"""Each kind of job, on pods."""

import os
import secrets
import subprocess

import pytest
from cluster.namespaces import IMAGE, SETTINGS, node_state
from harbor_tasks import samples
from services.counting import APART, counting
from tickets.workshop import Workshop

from chalk.sdk import Unavailable, ticket_spec
from chalk.testing.backends import inside

REPOSITORY = f"{os.environ.get('TEST_REGISTRY')}/chalk"


def test_a_task_with_a_service_in_another_pod(pods, project):
    assert pods.run(counting(project, APART)).score == 1
    assert not list(node_state().glob("lib/chalk/*/*/environment")), "The project's code has stayed on the node."


def test_a_ticket_through_the_isolated_transport(namespace, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    shop = Workshop(tmp_path / "code", **SETTINGS)
    shop.ticket("Write a")
    assert shop.work()["outcome"] == "done"
    assert shop.show("a") == "the a"
    assert namespace.pods() == []


def test_an_imported_task_is_built_here_and_pushed(namespace, new_room, project):
    room = new_room(image=None, kubernetes_registry=REPOSITORY)
    assert room.run(samples.write(project, samples.TASKS["plain-user"])).score == 1


def test_a_dockerfile_needs_a_registry(namespace, project):
    project.task().write("Dockerfile", f"FROM {IMAGE}")
    said = project.chalk("run", "--agent", "none", "--backend", "kubernetes", status=1).stderr
    assert "Set `kubernetes_registry`" in said


def test_an_image_that_only_a_registry_has_keeps_its_user_and_folder(pods, project):
    name = f"{REPOSITORY}:{secrets.token_hex(4)}"
    recipe = f"FROM {IMAGE}\nUSER nobody\nWORKDIR /var/tmp\nENV MARK={name}"
    subprocess.run(["docker", "build", "--quiet", "--tag", name, "-"], input=recipe, text=True, check=True)
    subprocess.run(f"docker push --quiet {name} && docker rmi {name}", shell=True, check=True)
    project.write("task.toml", f'[environment]\ndocker_image = "{name}"\n')
    project.write("instruction.md", "Look around.")
    project.write("tests/test.sh", "true")
    assert pods.seat(project).bash("echo $(id -un) $PWD $MARK") == f"nobody /var/tmp {name}\n"


def test_an_image_that_only_the_node_has_runs_a_task(namespace, new_room, project):
    name = f"{REPOSITORY}:never-pushed"
    ctr = ["ctr", "--address", node_state() / "containerd.sock", "--namespace", "k8s.io"]
    subprocess.run([*ctr, "images", "tag", "--force", f"docker.io/library/{IMAGE}", name], check=True)
    assert new_room(image=name).run(project.task()).score == 1


def test_a_node_is_sent_the_runtime_once(own_namespace, new_room):
    room = new_room(kubernetes_node_cache=f"/var/lib/{own_namespace.name}")
    old_week = node_state() / "lib" / own_namespace.name / "1000"
    old_week.mkdir(parents=True)

    async def has_an_init_container(_):
        (pod,) = own_namespace.pods()
        return "initContainers" in pod["spec"]

    spec = ticket_spec("T-1", room.runner.settings)
    assert [inside(room, spec, has_an_init_container) for _ in range(2)] == [True, False]
    assert not old_week.exists()


def test_the_settings_and_the_resources_reach_the_pod(namespace, new_room, project):
    toleration = {"key": "agents", "operator": "Exists", "effect": "NoSchedule"}
    room = new_room(
        kubernetes_node_selector={"kubernetes.io/hostname": "node"},
        kubernetes_tolerations=[toleration],
        kubernetes_pull_secrets=["login"],
    )
    room.seat(project.task("resources = Resources(cpus=0.25, memory_mb=300, disk_mb=100)", id="With_Settings"))
    (spec,) = [pod["spec"] for pod in namespace.pods()]
    assert spec["nodeSelector"]["kubernetes.io/hostname"] == "node"
    assert toleration in spec["tolerations"]
    assert spec["imagePullSecrets"] == [{"name": "login"}]
    resources = spec["containers"][0]["resources"]
    assert (resources["requests"]["cpu"], resources["requests"]["memory"]) == ("250m", str(300 << 20))
    assert (resources["limits"]["cpu"], resources["limits"]["memory"]) == ("250m", str(400 << 20))


def test_the_cluster_is_asked_only_when_the_backend_is_named(pods, namespace, new_room):
    facts = pods.wait(pods.runner.backend("kubernetes").probe())
    assert f"admits Chalk's pods to the namespace {namespace.name}" in facts[0]
    unnamed = new_room(backend=None)
    with pytest.raises(Unavailable, match="only when it is named"):
        unnamed.wait(unnamed.runner.backend("kubernetes").probe())


def test_an_image_that_is_built_for_other_nodes_is_refused(namespace, new_room, project):
    room = new_room(image=None, kubernetes_node_selector={"kubernetes.io/arch": "s390x"})
    assert "the pods go to s390x nodes" in room.run(project.task()).error
