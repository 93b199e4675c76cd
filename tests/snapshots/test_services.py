"""What `setup()` starts goes on working once a snapshot has been restored around it."""

import asyncio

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
