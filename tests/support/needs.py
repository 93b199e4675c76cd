"""What some tests need of the machine. Without it they are skipped, except in CI, where they run and fail."""

import glob
import os
import shutil
import subprocess

from support import backends, machines

IN_CI = bool(os.environ.get("CI"))
_DOCKER, _PODMAN = ({name} <= set(backends.NAMES) for name in ("docker", "podman"))
_POSTGRES = glob.glob("/usr/lib/postgresql/*/bin/initdb")
_BUILDX = _DOCKER and subprocess.getstatusoutput("docker buildx version")[0] == 0
_ROOT = os.getuid() == 0
_SANDBOX_PATH = "/usr/local/bin:/usr/bin"
_BASH_5_2 = subprocess.getoutput("bash -c 'echo $BASH_VERSION'").startswith("5.2.")
_DEBIANS_STORE = shutil.which("openssl") and os.path.exists("/etc/ssl/certs/ca-certificates.crt")


def _in_sandboxes(program):
    """A sandbox on `local` has the system's programs, and not those on the user's own PATH."""
    return shutil.which(program, path="/usr/local/bin:/usr/bin:/bin")


# The start of a test's id, what it needs, and whether that is here.
_NEEDS = [
    ("tests/containers/", "Docker and Podman: see .ci/engines", _DOCKER and _PODMAN),
    ("tests/containers/test_builders.py::test_buildx", "docker buildx: see .ci/engines", _BUILDX),
    ("tests/cluster/", "a cluster: see .ci/cluster", "TEST_KUBECONFIG" in os.environ),
    ("tests/gvisor/", "gVisor: see .ci/engines", "TEST_GVISOR" in os.environ),
    ("tests/harbor_tasks/test_compose", "Docker and Compose: see .ci/engines", _DOCKER),
    ("tests/harbor_tasks/test_running", "Docker: see .ci/engines", _DOCKER),
    ("tests/harbor_tasks/test_servers", "Docker: see .ci/engines", _DOCKER),
    ("tests/harbor_tasks/test_sets", "Docker: see .ci/engines", _DOCKER),
    ("tests/harbor_tasks/test_tampering", "Docker: see .ci/engines", _DOCKER),
    ("tests/blame/test_small_machines", "root, and cgroup v1", machines.CAN_BE_MADE),
    ("tests/blame/test_hostile_students.py::test_starving", "root, for a cgroup", _ROOT),
    ("tests/blame/test_hostile_students.py::test_spinning", "root, for a cgroup", _ROOT),
    ("tests/blame/test_hostile_students.py::test_a_silent_proctor", "root, for a cgroup", _ROOT),
    ("tests/blame/test_hostile_students.py::test_hundreds", "root, for a cgroup", _ROOT),
    ("tests/blame/test_hostile_students.py::test_filling", "root, for a cgroup", _ROOT),
    ("tests/blame/test_hostile_students.py::test_a_judge_that_fills", "root, for a cgroup", _ROOT),
    ("tests/services/test_tasks", "Docker: see .ci/engines", _DOCKER),
    ("tests/gateway/", "curl", _in_sandboxes("curl")),
    ("tests/gateway/test_network.py::test_the_hosts_extra_certificates", "openssl", shutil.which("openssl")),
    ("tests/git/test_bundles.py::test_the_lint", "shellcheck and bash 5.2", shutil.which("shellcheck") and _BASH_5_2),
    ("tests/install/test_indexes.py::test_a_private_authority", "openssl", shutil.which("openssl")),
    ("tests/install/test_indexes.py::test_an_authority", "openssl, and Debian's store of authorities", _DEBIANS_STORE),
    (
        "tests/gateway/test_clouds",
        "root, iproute2 and openssl",
        _ROOT and shutil.which("ip") and shutil.which("openssl"),
    ),
    ("tests/work/test_diff.py::test_an_images", "Docker: see .ci/engines", _DOCKER),
    ("tests/serving/test_openenv", "root and iproute2", _ROOT and shutil.which("ip")),
    ("tests/view/", "chromium", shutil.which("chromium")),
    ("tests/ray_cluster/", "root and iproute2", _ROOT and shutil.which("ip")),
    ("tests/ray_cluster/test_ray.py::test_an_imported_task", "Docker: see .ci/engines", _DOCKER),
    ("tests/tickets/test_real_projects.py::test_a_node", "npm", shutil.which("npm")),
    ("tests/tickets/test_real_projects.py::test_a_go", "go", shutil.which("go")),
    ("tests/tickets/test_submitting.py::test_commits_are_signed", "ssh-keygen", shutil.which("ssh-keygen")),
    ("tests/judges/test_repo.py::test_a_node", "npm", shutil.which("npm", path=_SANDBOX_PATH)),
    ("tests/judges/test_repo.py::test_a_go", "go", shutil.which("go", path=_SANDBOX_PATH)),
    ("tests/judges/test_repo.py::test_a_perl", "Perl's Test::More", glob.glob("/usr/share/perl/*/Test/More.pm")),
    ("tests/local/test_local.py::test_cleanup", "root", _ROOT),
    ("tests/local/test_local.py::test_a_user_with_no_sub", "root and newuidmap", _ROOT and shutil.which("newuidmap")),
    ("tests/local/test_other_pythons", "micromamba", shutil.which("micromamba")),
    ("tests/local/test_programs.py::test_man_", "man", _in_sandboxes("man")),
    ("tests/local/test_programs.py::test_maven", "mvn", _in_sandboxes("mvn")),
    ("tests/local/test_programs.py::test_postgres", "Debian's Postgres", _POSTGRES),
    ("tests/episodes/test_manuals_task.py", "Debian's Postgres", _POSTGRES),
    ("tests/local/test_programs.py::test_cgroups", "root, for a cgroup", _ROOT),
    ("tests/local/test_programs.py::test_java", "java, and root for a cgroup", _ROOT and _in_sandboxes("java")),
    ("tests/core/test_grading.py::test_a_student_that_gets_the_proctor_killed", "root, for a cgroup", _ROOT),
]


def missing_for(test_id):
    if "ordinary" in test_id and not shutil.which("newuidmap"):
        return "newuidmap"
    return next((what for start, what, is_here in _NEEDS if test_id.startswith(start) and not is_here), None)
