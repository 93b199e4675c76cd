"""Running the declared services that live in this sandbox. `chalk.jobs.services` is the other end."""

import asyncio
import contextlib
import os
import re
import shlex
import shutil
import signal
from collections.abc import AsyncIterator

from chalk.proctor import census, ports, provision
from chalk.proctor.image_users import Account, account_in_image, image_config
from chalk.proctor.processes import run_process
from chalk.proctor.student import seat, student_env
from chalk.protocol import layout
from chalk.protocol.command import Command
from chalk.protocol.errors import Fault
from chalk.protocol.link import Link
from chalk.protocol.service_requests import (
    Dial,
    ReadPorts,
    ReadService,
    Restart,
    ServiceState,
    StartService,
    command_of_health_check,
)
from chalk.protocol.text import Excerpt

_KEPT_OUTPUT = 4000
_FIRST_PAUSE_S = 0.02
_LONGEST_PAUSE_S = 1
_CHECK_S = 30
_SHELL_SYNTAX = re.compile(r"[|&;<>()$`*\n]")


class Daemons:
    def __init__(self) -> None:
        self._by_name: dict[str, Daemon] = {}

    def register(self, link: Link) -> None:
        link.answer(StartService, self._start)
        link.answer(ReadService, self._read)
        link.answer(ReadPorts, ports.read_ports)
        link.converse(Dial, ports.dial)

    async def _start(self, request: StartService) -> None:
        if request.name in self._by_name:
            await self._by_name[request.name].kill()
        self._by_name[request.name] = Daemon(request)

    async def _read(self, request: ReadService) -> ServiceState:
        return self._by_name[request.name].state()


class Daemon:
    """It starts at once."""

    def __init__(self, request: StartService) -> None:
        self._request = request
        image = image_config() if request.uses_image else {}
        argv = _argv_of(request, image.get("Entrypoint") or [], image.get("Cmd") or [])
        self._check = request.ready
        if self._check is None and image.get("Healthcheck"):
            self._check = command_of_health_check(image["Healthcheck"].get("Test") or ["NONE"])
        if request.own_id is None:
            self._folder = seat.workdir
            self._account = account_in_image(request.user) if request.uses_image else Account(os.getuid(), [], {})
            env = student_env()
        else:
            self._folder = f"{layout.SERVICES}/{request.name}"
            self._account = _make_account(request.name, request.own_id, self._folder)
            env = _env_beside_the_student()
        self._env = env | self._account.env | dict(request.env)
        for folder in request.folders:
            os.makedirs(folder, exist_ok=True)
        self._output = Excerpt(_KEPT_OUTPUT)
        self._checks_output = Excerpt(_KEPT_OUTPUT)
        self._status: int | None = None
        self._passed_check = False
        self._tasks = [asyncio.create_task(self._keep_running(argv)), asyncio.create_task(self._keep_checking())]

    def state(self) -> ServiceState:
        return ServiceState(
            has_check=bool(self._check),
            passed_check=self._passed_check,
            status=self._status,
            has_processes=bool(self._processes()),
            output=self._output.text(),
            checks_output=self._checks_output.text(),
        )

    async def kill(self) -> None:
        for task in self._tasks:
            task.cancel()
        while alive := self._processes():
            for process in alive:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGKILL)
            await asyncio.sleep(_FIRST_PAUSE_S)

    def _processes(self) -> list[census.Process]:
        others = [process for process in census.processes() if process.pid != 1]
        if self._request.own_id is None:
            return others
        return [process for process in others if process.uid == self._request.own_id]

    async def _keep_running(self, argv: list[str]) -> None:
        restart = self._request.restart
        while True:
            status = await self._run(argv, self._output)
            if restart == Restart.NEVER or (restart == Restart.ON_FAILURE and status == 0):
                self._status = status
                return
            await asyncio.sleep(_LONGEST_PAUSE_S)

    async def _keep_checking(self) -> None:
        pause = _FIRST_PAUSE_S
        while self._check:
            output = Excerpt(_KEPT_OUTPUT)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_S):
                    if await self._run(_words_of(self._check), output) == 0:
                        break
            self._checks_output = output
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_S)
        self._passed_check = True

    async def _run(self, argv: list[str], output: Excerpt) -> int:
        async def keep(_: int, chunk: bytes) -> None:
            output.add(chunk)

        become = self._account.make_preexec
        return await run_process(argv, self._env, _nothing(), keep, cwd=self._folder, merge=True, make_preexec=become)


async def _nothing() -> AsyncIterator[bytes]:
    yield b""


def _words_of(command: Command) -> list[str]:
    if isinstance(command, str):
        return [shutil.which("bash") or "/bin/sh", "-c", command]
    return list(command)


def _argv_of(request: StartService, entrypoint: list[str], arguments: list[str]) -> list[str]:
    """As in Docker, another entrypoint does not get the image's arguments."""
    command = request.command
    if request.entrypoint is not None:
        entrypoint = list(request.entrypoint)
        arguments = []
    if entrypoint and isinstance(command, str) and not _SHELL_SYNTAX.search(command):
        arguments = shlex.split(command)  # An entrypoint often goes by its first argument, as Postgres's does.
    elif command is not None:
        arguments = _words_of(command)
    if not entrypoint and not arguments:
        raise Fault(f"The service {request.name} has no command, and its image has none. Give it a `command`.")
    return [*entrypoint, *arguments]


def _make_account(name: str, uid: int, home: str) -> Account:
    os.makedirs(home, exist_ok=True)
    os.chmod(home, 0o700)
    for folder, _, files in os.walk(home):
        for path in (folder, *(f"{folder}/{file}" for file in files)):
            os.lchown(path, uid, uid)
    user = f"service-{name}"  # The image may have a user of the bare name.
    provision.add_account(uid, home, user)
    seat.service_ids.add(uid)
    return Account(uid, [uid], {"HOME": home, "USER": user, "LOGNAME": user, "TMPDIR": home})


def _env_beside_the_student() -> dict[str, str]:
    """It has the student's packages, and like root it runs nothing from a folder that the student can write to."""
    env = {name: value for name, value in os.environ.items() if name not in seat.root_only_env}
    env["PATH"] = f"{seat.judges_programs}{layout.JUDGE_VENV}/bin:{env['PATH']}"
    if "PYTHONUSERBASE" in seat.env:
        env["PYTHONUSERBASE"] = seat.env["PYTHONUSERBASE"]
    return env
