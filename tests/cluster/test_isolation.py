"""What a pod must not get from its cluster, beyond what the suite for backends checks."""

import copy
import json
import secrets

import pytest
from cluster.namespaces import IMAGE

from chalk.sdk import Settings, Unavailable
from chalk.testing import wait_until
from chalk_sandbox_kubernetes import manifest


def test_a_root_student_cannot_reach_a_pod_that_other_pods_can(own_namespace, new_room, project):
    kubectl = own_namespace.kubectl
    kubectl("run", "listener", "--image", "busybox:1.37", "--command", "--", "httpd", "-f", "-p", "7000")
    address = wait_until(lambda: kubectl("get", "pod", "listener", "-o", "jsonpath={.status.podIP}"), 120)
    connect = f"(: </dev/tcp/{address}/7000)"
    kubectl(
        "run", "control", "--image", IMAGE, "--restart", "Never", "--", "bash", "-c", f"until {connect}; do :; done"
    )
    wait_until(lambda: kubectl("get", "pod", "control", "-o", "jsonpath={.status.phase}") == "Succeeded", 120)

    project.write("task.toml", f'[environment]\ndocker_image = "{IMAGE}"\n')
    project.write("instruction.md", "Look around.")
    project.write("tests/test.sh", "true")
    student = new_room().seat(project)
    raise_eth0 = (
        "import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'eth0', 1))"
    )
    assert "Operation not permitted" in student.bash(f'/.chalk/python/bin/python -c "{raise_eth0}"')
    assert "Network is unreachable" in student.bash(connect)


def test_a_pod_has_no_token_no_service_variables_and_no_name_server(pods, project):
    student = pods.seat(project.task())
    assert "KUBERNETES" not in student.bash("env")
    assert "No such file" in student.bash("ls /var/run/secrets")
    assert student.bash("cat /etc/resolv.conf").split() == ["nameserver", "127.0.0.1"]
    assert "Permission denied" in student.bash("echo filling the node > /dev/termination-log")


def test_the_cluster_sees_neither_variables_nor_what_the_channel_carries(pods, namespace, project, monkeypatch):
    secret = secrets.token_hex(16)
    monkeypatch.setenv("MADE_UP_KEY", secret)
    student = pods.seat(project.task(), pass_env=["MADE_UP_KEY"])
    assert student.bash("echo $MADE_UP_KEY").startswith(secret)
    for _ in range(10):  # The node logs a line that has no end only once it is 16 KiB long.
        student.bash("seq 1000")
    (pod,) = namespace.pods()
    assert secret not in json.dumps(pod)
    log = wait_until(lambda: (text := namespace.kubectl("logs", pod["metadata"]["name"]))[3000:] and text)
    assert secret not in log


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda spec: spec.update(hostNetwork=True), "hostNetwork"),
        (lambda spec: spec["containers"].append({"name": "proxy"}), "proxy"),
        (lambda spec: spec["volumes"].append({"name": "cloud-token"}), "cloud-token"),
        (lambda spec: spec["containers"][0].update(env=[{"name": "ROLE"}]), "ROLE"),
    ],
)
def test_a_pod_that_a_webhook_has_added_to_is_refused(tmp_path, change, name):
    sent = manifest.bare_pod(Settings.load(tmp_path), "owner", "label", {"name": "sandbox"})
    made = copy.deepcopy(sent)
    manifest.check_unchanged(sent, made)
    change(made["spec"])
    with pytest.raises(Unavailable, match=f"The cluster adds {name} to"):
        manifest.check_unchanged(sent, made)
