"""Finding Podman's API service, or starting one."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time

from chalk.sdk import Unavailable

# The service lasts until the last holder of the pipe is gone, however that one ends. It is killed and not asked, as
# Podman keeps no state in memory. Rootless Podman serves from a child process, and a build's command has a session of
# its own, so the whole tree is killed. The pause process, which the user's other containers share, is not in that tree.
_SERVE = """
exec 3<&0
tree() {
    for child in $(cat /proc/$1/task/*/children); do tree $child; done
    echo $1
}
podman system service --time 0 "unix://$0/socket" </dev/null &
service=$!
(read -r _ <&3; kill -KILL $(tree $service)) &
wait $service
rm -rf "$0"
kill -KILL 0
"""
_START_S = 60


def find() -> str | None:
    """The address of a service that is already there."""
    if named := os.environ.get("CONTAINER_HOST"):
        return named
    if not shutil.which("podman"):
        raise Unavailable("Podman is not installed. Run: sudo apt-get install podman (or dnf, or brew)")
    if sys.platform != "linux":
        command = ["podman", "machine", "inspect", "--format", "{{.ConnectionInfo.PodmanSocket.Path}}"]
        path = subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
        if not _answers(path):
            raise Unavailable("Podman's virtual machine is not running. Run: podman machine start")
        return f"unix://{path}"
    folder = os.environ.get("XDG_RUNTIME_DIR", f"/run/user/{os.getuid()}") if os.getuid() else "/run"
    path = f"{folder}/podman/podman.sock"
    return f"unix://{path}" if _answers(path) else None


class ApiService:
    """A service of this command's own, on a socket that only its user can reach."""

    def __init__(self) -> None:
        folder = tempfile.mkdtemp(prefix="chalk-podman-")
        self.address = f"unix://{folder}/socket"
        with tempfile.TemporaryFile() as log:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _SERVE, folder],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=folder,  # conmon leaves a file there when it sees an OOM kill
                start_new_session=True,
            )
            assert self._process.stdin
            self.lifeline = self._process.stdin.fileno()
            deadline = time.monotonic() + _START_S
            while not _answers(f"{folder}/socket"):
                if self._process.poll() is not None or time.monotonic() > deadline:
                    self.stop()
                    log.seek(0)
                    said = log.read().decode(errors="replace").strip()[-500:]
                    raise Unavailable(f"`podman system service` did not start: {said} Check `podman info`.")
                time.sleep(0.01)

    def stop(self) -> None:
        self._process.communicate()


def _answers(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0
