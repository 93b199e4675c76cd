"""A way to the API server that a test can cut, as a load balancer or a restart would."""

import contextlib
import os
import signal
import socket
import subprocess

from chalk.testing import wait_until


class Forwarder:
    def __init__(self, namespace):
        self._target = namespace.cluster["server"].removeprefix("https://")
        # The port stays reserved while nothing listens on it.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self._port = self._reserved.getsockname()[1]
        namespace.cluster["server"] = f"https://127.0.0.1:{self._port}"
        namespace.save()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.cut()
        self._reserved.close()

    def start(self):
        listen = f"TCP-LISTEN:{self._port},bind=127.0.0.1,reuseaddr,reuseport,fork,nodelay"
        self._process = subprocess.Popen(["socat", listen, f"TCP:{self._target},nodelay"], process_group=0)
        wait_until(self._listens)

    def cut(self):
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _listens(self):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
            return True
        return False
