"""The service that Chalk starts where Podman has none."""

import contextlib
import subprocess

import psutil
from support.backends import BASE_IMAGE
from support.processes import has_ended
from support.users import ordinary

from chalk.testing import wait_until


def test_a_rootless_service_that_is_stuck_in_a_build_ends_with_the_command(project, monkeypatch):
    for name in ("CONTAINER_HOST", "CONTAINERS_STORAGE_CONF"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("STORAGE_DRIVER", "overlay")
    monkeypatch.setenv("CHALK_BUILD_NETWORK", "host")
    project.task().write("Dockerfile", f"FROM {BASE_IMAGE}\nRUN sleep 600\n")
    image = project.root.parent / "image.tar"
    subprocess.run(["docker", "save", "--output", image, BASE_IMAGE], check=True)
    user = ordinary(project).command()[:-1]
    # Podman finds its pause process through this folder, and another test may be using the user's usual one.
    user += ["env", f"XDG_RUNTIME_DIR={project.root.parent}"]
    command = [*user, project.command()[-1], "run", "--backend", "podman"]
    project.command = lambda: command
    started = []
    try:
        subprocess.run([*user, "podman", "load", "--input", image], check=True)
        with project.start() as chalk:
            started = wait_until(lambda: _processes_once_building(chalk.pid))
            service = [each for each in started if each.cmdline()[:3] == ["podman", "system", "service"]]
            service[-1].suspend()
            chalk.kill()
            wait_until(lambda: all(has_ended(each.pid) for each in started), 30)
    finally:
        for each in started:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
        subprocess.run([*user, "podman", "system", "migrate"], check=True)  # ends its pause process


def _processes_once_building(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        started = psutil.Process(pid).children(recursive=True)
        if any(each.cmdline() == ["sleep", "600"] for each in started):
            return started
    return None
