"""What `setup()` starts goes on working once a snapshot has been restored around it."""

import asyncio

import pytest
from support import backends

import chalk

RECORDING = """
    def setup(self):
        import socket, threading
        heard = self.heard = []
        log = open("/root_data/log", "a", buffering=1)
        server = socket.socket(socket.AF_UNIX)
        server.bind("/tmp/service")
        os.chmod("/tmp/service", 0o777)
        server.listen()
        Path("say").write_text(
            "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect('/tmp/service');"
            "s.send(sys.argv[1].encode()); s.recv(1)"
        )

        def serve():
            while True:
                with server.accept()[0] as client:
                    heard.append(client.recv(99).decode())
                    print(heard[-1], file=log)

        threading.Thread(target=serve, daemon=True).start()

    def judge(self, attempt):
        attempt.run("python say judge")
        return Score(1, [self.heard, Path("/root_data/log").read_text().split()])
"""


def test_a_forks_service_keeps_its_socket_its_log_and_its_list(project):
    async def main():
        async with chalk.open_run("example", project=project.root, backend="local") as parent:
            await parent.call("bash", {"command": "python say before"})
            snapshot = await parent.snapshot()
        async with chalk.open_run(snapshot) as branch:
            await branch.call("bash", {"command": "python say after"})
            return await branch.end_step()

    project.task(RECORDING)
    assert asyncio.run(main()).steps[0]["details"] == [["before", "after", "judge"]] * 2


ON_ANY_PORT = """
    def setup(self):
        import subprocess, sys
        serve = (
            "import socket; server = socket.create_server(('127.0.0.1', 0));"
            "print(server.getsockname()[1], flush=True)\\n"
            "while True: client, _ = server.accept(); __import__('os').write(2, client.recv(99)); client.close()"
        )
        with open("/root_data/log", "MODE") as log:
            server = subprocess.Popen([sys.executable, "-c", serve], stdout=subprocess.PIPE, stderr=log)
        Path("say").write_text(f"exec 3<>/dev/tcp/127.0.0.1/{int(server.stdout.readline())}; echo $1 >&3; cat <&3")

    def judge(self, attempt):
        attempt.run("bash say judge")
        return Score(1, Path("/root_data/log").read_text().split())
"""


def said_in_a_fork_of_a_fork(project, backend):
    async def main():
        start = "example"
        for word in ("first", "second", "third"):
            async with chalk.open_run(start, project=project.root, backend=backend) as run:
                await run.call("bash", {"command": f"bash say {word}"})
                start = await run.snapshot()
                result = await run.end_step()
        return result.steps[0]["details"]

    return asyncio.run(main())


def test_a_service_on_a_random_port_is_found_where_the_snapshot_has_it(project, backend):
    project.task(ON_ANY_PORT.replace("MODE", "a"))
    assert said_in_a_fork_of_a_fork(project, backend) == ["first", "second", "third", "judge"]


def test_a_log_that_is_not_appended_to_goes_on_from_its_end(project):
    project.task(ON_ANY_PORT.replace("MODE", "w"))
    assert said_in_a_fork_of_a_fork(project, "local") == ["first", "second", "third", "judge"]


@pytest.mark.parametrize("backend", backends.ENGINES)
def test_a_log_that_cannot_be_continued_is_an_error_with_its_remedy(project, backend):
    project.task(ON_ANY_PORT.replace("MODE", "w"))
    with pytest.raises(chalk.ChalkError, match=r"would write over /root_data/log.*for appending"):
        said_in_a_fork_of_a_fork(project, backend)
