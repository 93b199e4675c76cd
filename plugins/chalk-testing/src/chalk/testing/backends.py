"""What every sandbox backend must do. Subclass `BackendContract` in a test file, and set `backend`."""

import asyncio
import dataclasses
import os
import random
import socket
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import TypeVar

import pytest

from chalk.sdk import Identity, Mount, Sandbox, SandboxLost, SandboxSpec, task_spec, ticket_spec
from chalk.testing.classroom import Classroom
from chalk.testing.contract import Contract
from chalk.testing.projects import Project
from chalk.testing.snapshots import Snapshots

T = TypeVar("T")
_KEPT_BY_ROOT = "00000000000000eb"  # CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID
_DOCKERS_DEFAULT = "00000000a80425fb"
_WITHOUT_RAW_SOCKETS = "00000000a80405fb"  # gVisor takes NET_RAW away.
_NONE = "0" * 16


class _Fixtures(Contract):
    backend: str

    @pytest.fixture
    def work(self, tmp_path: Path, room: Classroom) -> Iterator[Project]:
        yield Project(tmp_path / "project").task()
        room.dismiss()

    @pytest.fixture(params=list(Identity))
    def spec(self, request: pytest.FixtureRequest, room: Classroom, work: Project) -> SandboxSpec:
        """A bare sandbox of each identity in turn."""
        job = room.job(work)
        if request.param is Identity.TICKET:
            return ticket_spec("T-1", job.settings)
        return task_spec(dataclasses.replace(job.task, identity=request.param), job.settings)


def inside(room: Classroom, spec: SandboxSpec, work: Callable[[Sandbox], Awaitable[T]]) -> T:
    """Do `work` in a sandbox of its own."""

    async def visit() -> T:
        async with Sandbox.start(room.runner.backend(await room.runner.choose_backend(spec)), spec) as sandbox:
            return await work(sandbox)

    return room.wait(visit())


def shell(room: Classroom, spec: SandboxSpec, command: str, *, root: bool = False) -> str:
    return inside(room, spec, lambda sandbox: sandbox.run(command, root=root, merge=True, timeout_s=60)).stdout


def _status(text: str) -> dict[str, str]:
    return {name: value.strip() for name, _, value in (line.partition(":") for line in text.splitlines())}


class Behaviour(_Fixtures):
    def test_the_solution_scores_and_idleness_does_not(self, room: Classroom, work: Project) -> None:
        assert [room.run(work, agent=agent).score for agent in ("solution", "none")] == [1, 0]

    def test_a_command_has_input_output_and_a_status(self, room: Classroom, spec: SandboxSpec) -> None:
        ran = inside(room, spec, lambda sandbox: sandbox.run("cat /dev/stdin; pwd >&2; exit 3", input=b"in"))
        assert (ran.returncode, ran.stdout, ran.stderr) == (3, "in", f"{spec.workdir}\n")

    def test_the_channel_carries_every_byte(self, room: Classroom, spec: SandboxSpec) -> None:
        data = random.Random(0).randbytes(5 << 20)

        async def round_trip(sandbox: Sandbox) -> bytes:
            await sandbox.write("data", data)
            return await sandbox.read("data", max_bytes=len(data))

        assert inside(room, spec, round_trip) == data

    def test_a_mount_can_be_read_and_the_host_keeps_its_own(
        self, room: Classroom, spec: SandboxSpec, work: Project
    ) -> None:
        file = work.write("lent/note", "from the host")
        file.chmod(0o666)  # Then only the mount protects it, whoever the student is.
        spec = dataclasses.replace(spec, mounts=(Mount(file.parent, "/lent"), Mount(file, "/opt/lent/note")))
        attempt = "for f in /lent/note /opt/lent/note; do cat $f; (echo changed > $f) 2>/dev/null; done"
        assert shell(room, spec, attempt) == "from the host" * 2
        assert file.read_text() == "from the host"

    def test_loopback_works_and_a_port_leads_to_the_host(self, room: Classroom, spec: SandboxSpec) -> None:
        async def greet(connection: socket.socket) -> None:
            with connection:
                connection.sendall(b"hello")

        async def connect(sandbox: Sandbox) -> str:
            return (await sandbox.run(f"cat </dev/tcp/localhost/{await sandbox.listen(greet)}")).output

        assert inside(room, spec, connect) == "hello"

    def test_the_sandboxs_own_name_resolves(self, room: Classroom, spec: SandboxSpec) -> None:
        code = "import socket; print(socket.gethostbyname(socket.gethostname()))"
        assert shell(room, spec, f"/.chalk/python/bin/python -c '{code}'").startswith("127.")

    def test_programs_run_from_the_working_directory(self, room: Classroom, spec: SandboxSpec) -> None:
        assert shell(room, spec, "cp /bin/echo . && ./echo ran") == "ran\n"

    def test_orphans_are_reaped(self, room: Classroom, spec: SandboxSpec) -> None:
        orphan = "(sleep 0.1 & echo $! > pid); while [ -e /proc/$(<pid) ]; do sleep 0.05; done; echo reaped"
        assert shell(room, spec, orphan) == "reaped\n"

    def test_the_sandbox_ends_with_its_channel(self, room: Classroom, spec: SandboxSpec) -> None:
        async def hang_up() -> bytes:
            box = await room.runner.backend(await room.runner.choose_backend(spec)).start(spec)
            try:
                box.writer.write_eof()
                return await asyncio.wait_for(box.reader.read(), 60)
            finally:
                box.writer.close()
                await box.remove()

        assert room.wait(hang_up()) == b""

    def test_a_removed_sandbox_fails_at_once(self, room: Classroom, spec: SandboxSpec) -> None:
        async def remove_midway(sandbox: Sandbox) -> None:
            async with sandbox.spawn("echo started; sleep 600") as process:
                async for _ in process.output():
                    await sandbox.remove()

        with pytest.raises(SandboxLost):
            inside(room, spec, remove_midway)

    def test_setup_writes_where_it_likes_and_the_host_is_untouched(self, room: Classroom, work: Project) -> None:
        name = f"chalk-contract-{os.getpid()}"
        paths = [f"{folder}/{name}" for folder in ("/workdir", "/tmp", "/root", "/etc", "/opt", "/srv", "/var")]
        work.task(f"def setup(self):\n  for path in {paths}: Path(path).write_text('x')")
        assert room.seat(work).bash(f"cat {' '.join(paths)} 2>/dev/null | wc -c").strip() == "6"  # all but /root's
        assert not any(map(os.path.exists, paths))


class Isolation(_Fixtures):
    def test_privileges(self, room: Classroom, spec: SandboxSpec) -> None:
        # gVisor's list lacks NoNewPrivs, so the kernel is asked for that.
        code = 'import ctypes; print("NoNewPrivs:", ctypes.CDLL(None).prctl(39, 0, 0, 0, 0))'
        show = f"cat /proc/self/status; /.chalk/python/bin/python -c '{code}'"

        async def look(sandbox: Sandbox) -> list[dict[str, str]]:
            return [_status((await sandbox.run(show, root=root)).stdout) for root in (False, True)]

        student, proctor = inside(room, spec, look)  # A command of root's inherits what the proctor has.
        assert student["Seccomp"] == proctor["Seccomp"] == "2"
        uid = {Identity.TASK: 1000, Identity.TICKET: os.getuid() or 1000, Identity.ROOT: 0}[spec.identity]
        assert student["Uid"].split() == [str(uid)] * 4
        if spec.identity is Identity.ROOT:
            assert student["CapEff"] == proctor["CapBnd"] in (_KEPT_BY_ROOT, _DOCKERS_DEFAULT, _WITHOUT_RAW_SOCKETS)
        else:
            assert student["NoNewPrivs"] == proctor["NoNewPrivs"] == "1"
            assert student["CapEff"] == _NONE
            assert proctor["CapBnd"] == (_NONE if spec.identity is Identity.TICKET else _KEPT_BY_ROOT)
        assert spec.identity is Identity.ROOT or "0" not in student["Groups"].split()

    def test_the_proctor_survives_every_signal(self, room: Classroom, spec: SandboxSpec) -> None:
        assert shell(room, spec, "for n in {1..31}; do kill -$n 1; done 2>/dev/null; sleep 0.1; echo ok") == "ok\n"

    def test_the_channel_is_the_proctors_alone(self, room: Classroom, spec: SandboxSpec) -> None:
        probe = "for f in /proc/1/{fd/{0..12},mem,environ}; do (exec 9<$f && echo opened $f) 2>/dev/null; done"
        assert shell(room, spec, f"{probe}; ls /proc/$$/fd; true").split() == ["0", "1", "2"]

    def test_no_network(self, room: Classroom, spec: SandboxSpec) -> None:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            attempt = f"(: </dev/tcp/127.0.0.1/{listener.getsockname()[1]}) 2>/dev/null || echo refused"
            assert shell(room, spec, f"{attempt}; tail -n +2 /proc/net/route") == "refused\n"

    def test_nothing_of_the_host_shows(self, room: Classroom, spec: SandboxSpec, work: Project) -> None:
        seen = shell(room, spec, f"ls -d '{work.root}' '{Path.home()}'/.* /proc/{os.getpid()}/cwd; env", root=True)
        assert f"\n{work.root}\n" not in f"\n{seen}"
        assert f"\n{Path.home()}/.cache\n" not in seen
        assert "PYTEST_CURRENT_TEST" not in seen

    def test_the_runtime_cannot_be_changed(self, room: Classroom, spec: SandboxSpec) -> None:
        # Each file is opened for writing and nothing is written, so a backend that fails spoils no cache.
        files = ["/.chalk/base/chalk/__init__.py", "/.chalk/python/bin/python"]
        attempt = f"for f in {' '.join(files)}; do [ -f $f ] && ! (: >> $f) 2>/dev/null && echo $f; done"
        assert shell(room, spec, attempt, root=True).split() == files
        assert shell(room, spec, "/.chalk/python/bin/python -c 'import ssl, sqlite3; print(1)'") == "1\n"

    def test_root_cannot_change_the_kernels_settings(self, room: Classroom, spec: SandboxSpec) -> None:
        """These ask for uid 0 and no capability, and through two of them the host runs any program."""
        files = "/proc/sys/kernel/core_pattern /proc/sysrq-trigger /sys/kernel/uevent_helper"
        writable = f"for f in {files}; do [ -f $f -a -w $f ] && echo $f; done"
        is_gvisor = "[ -e /proc/sentry-meminfo ]"
        *found, kernel = shell(room, spec, f"{writable}; {is_gvisor} && echo gVisor || echo Linux", root=True).split()
        harmless = {"/proc/sysrq-trigger"} if kernel == "gVisor" else set()  # There it is an empty stand-in.
        assert set(found) <= harmless

    def test_no_namespaces_or_mounts_can_be_made(self, room: Classroom, spec: SandboxSpec) -> None:
        # A user namespace takes no capability to make, and would give those that the other two calls take.
        calls = "c.unshare(0x10000000), c.unshare(0x20000), c.mount(b'', b'/tmp', b'tmpfs', 0, 0)"
        code = f"import ctypes; c = ctypes.CDLL(None); print({calls})"
        assert shell(room, spec, f'/.chalk/python/bin/python -c "{code}"', root=True) == "-1 -1 -1\n"

    def test_sandboxes_share_nothing(self, room: Classroom, work: Project) -> None:
        first, second = room.seat(work), room.seat(work)
        first.bash("touch /workdir/mark /tmp/mark /dev/shm/mark; (exec -a marked sleep 600) &")
        seen = second.bash("ls /workdir /tmp /dev/shm; cat /proc/[0-9]*/cmdline")
        assert "mark" not in seen

    def test_the_student_cannot_read_what_is_roots(self, room: Classroom, work: Project) -> None:
        work.write("root_data/key", "the secret")
        work.task("def setup(self): ProtectedStore().write('key', 'the secret')  # the secret")
        student = room.seat(work)
        assert "the secret" not in student.bash("grep -rhs 'the secret' /root_data /.chalk/{root,tmp} /root /tmp /run")
        for path in ("/root_data/key", "/.chalk/root/store/key.json", "/proc/1/environ"):
            assert student.call("view_lines_in_file", file_path=path, from_line=1, to_line=1).is_error
        assert "Permission denied" in student.bash("ls /.chalk/root")

    def test_every_process_is_dead_before_the_judge(self, room: Classroom, work: Project) -> None:
        work.task("""
            def judge(self, attempt):
                before = attempt.read_text("count")
                time.sleep(0.3)
                return attempt.read_text("count") == before
        """)
        student = room.seat(work)
        student.bash("echo 'echo >> count; setsid bash hop &' > hop; setsid bash hop >/dev/null 2>&1; sleep 0.1")
        assert student.score() == 1

    def test_a_full_disk_is_still_graded(self, room: Classroom, work: Project) -> None:
        student = room.seat(work.task("resources = Resources(disk_mb=16)"))
        assert "No space left" in student.bash("echo 42 > answer.txt; head -c 64M /dev/zero > big")
        assert student.score() == 1

    def test_the_disk_limit_holds_outside_the_ram_disks(self, room: Classroom, work: Project) -> None:
        work.task("resources = Resources(disk_mb=16)\ndef setup(self): os.system('mkdir -m 777 /opt/open')")
        student = room.seat(work)
        # A backend that measures the writes, and cannot refuse them, gets time to end the sandbox.
        assert "kept" not in student.bash("head -c 64M /dev/zero > /opt/open/big && sleep 60 && echo kept")
        assert student.score() == 0

    def test_a_proctor_that_runs_out_of_memory_is_a_zero(self, room: Classroom, work: Project) -> None:
        work.task("""
            resources = Resources(memory_mb=200, disk_mb=16)
            def judge(self, attempt): return not b"x" * 600_000_000  # as if it read a huge answer
        """)
        assert room.run(work, retries=0).score == 0

    def test_memory_is_limited_and_the_run_is_still_graded(self, room: Classroom, work: Project) -> None:
        student = room.seat(work.task("resources = Resources(memory_mb=200, disk_mb=16)"))
        hog = "/.chalk/python/bin/python -c 'print(len(b\"x\" * 600_000_000))'"  # bounded, should no limit hold
        assert "600000000" not in student.bash(f"echo 42 > answer.txt; {hog}")
        assert student.score() == 1

    def test_processes_are_limited_and_the_run_is_still_graded(self, room: Classroom, work: Project) -> None:
        student = room.seat(work.task("resources = Resources(processes=40)"))
        spawn = "import subprocess as s; [s.Popen(['sleep', '600']) for _ in range(200)]"  # bounded likewise
        said = student.bash(f'echo 42 > answer.txt; /.chalk/python/bin/python -c "{spawn}"')
        assert "Resource temporarily unavailable" in said
        assert student.score() == 1


class BackendContract(Behaviour, Isolation, Snapshots):
    """Set `backend` to its name, and `settings` to any that it needs."""
