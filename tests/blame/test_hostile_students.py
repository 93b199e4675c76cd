"""A student cannot turn its 0 into an error. The same failure with no student behind it is never a 0."""

import dataclasses
import json

import pytest
from support import services
from support.users import ordinary

from chalk.sdk import Identity, run_job, ticket_spec
from chalk.testing import events
from chalk.testing.backends import shell

PYTHON = "/.chalk/python/bin/python -S"
CUT_THE_PROCTORS_TIME = f"""for pid in 1 $(ls /proc/1/task); do
    {PYTHON} -c "import resource; resource.prlimit($pid, resource.RLIMIT_CPU, (0, 0))" 2>&1 | tail -n 1
done"""


def as_root(classroom, project, **settings):
    job = classroom.job(project, **settings)
    job = dataclasses.replace(job, task=dataclasses.replace(job.task, identity=Identity.ROOT))
    return classroom.wait(run_job(classroom.runner, job))


def command(line):
    return {"agent": "command", "agent_options": {"run": line}}


def test_a_root_student_cannot_set_the_proctors_limits(classroom, project):
    project.task("def judge(self, attempt): return sum(range(10**7)) and 'not permitted' in attempt.answer")
    assert as_root(classroom, project, **command(CUT_THE_PROCTORS_TIME)).score == 1


def test_nor_can_a_tickets_student_and_both_can_set_their_own(classroom, project):
    spec = ticket_spec("T-1", classroom.job(project.task()).settings)
    *refusals, own = shell(classroom, spec, f"{CUT_THE_PROCTORS_TIME}; ulimit -n 99; ulimit -n").splitlines()
    assert {line.partition(":")[0] for line in refusals} == {"PermissionError"}
    assert own == "99"


def test_a_tickets_commands_are_first_in_line_for_memory_and_its_proctor_is_not(classroom, project):
    spec = ticket_spec("T-1", classroom.job(project.task()).settings)
    command = "cat /proc/self/oom_score_adj; until (( $(< /proc/1/oom_score_adj) < 1000 )); do :; done"
    assert shell(classroom, spec, command).strip() == "1000"


SERVICE = f"""{services.METHODS}
    resources = Resources(memory_mb=280, disk_mb=16)
    def setup(self): self.start_service()
    def judge(self, attempt): return self.ask_service() or super().judge(attempt)
"""


def test_starving_the_tasks_service_of_memory_scores_zero(classroom, project):
    hog = f"""{PYTHON} -c 'import time; held = b"x" * (45 << 20); time.sleep(3)'"""
    student = classroom.seat(project.task(SERVICE))
    student.bash(f"echo 0 > /proc/$$/oom_score_adj; for _ in 1 2 3 4 5; do {hog} & done; wait")
    result = student.end_step()
    assert (result.score, result.stop_reason) == (0, "memory"), result
    assert "died" in result.evidence[0]


def test_crashing_the_tasks_service_is_tried_again_and_then_settled_by_a_control(local, project):
    result = local.run(project.task(SERVICE), retries=1, **command(services.CRASH))
    assert (result.score, result.stop_reason) == (0, "sabotage"), result
    assert result.evidence[-1] == "A control without the student was healthy."
    assert [event["party"] for event in events(result, "blame")] == ["student"]
    assert '"party": "unknown"' in open(f"{result.dir}/events.1.jsonl").read()  # noqa: SIM115


def test_a_service_that_the_solution_crashes_too_is_the_tasks_fault(local, project):
    project.task(f"{SERVICE}    steps = property(lambda self: [Step('', self.judge, {services.CRASH!r})])")
    result = local.run(project, retries=0, **command(services.CRASH))
    assert result.score is None
    assert "A control without the student failed too" in result.evidence[-1]


def test_a_service_that_ends_by_itself_in_time_is_not_the_students_doing(local, project):
    project.task("""
        def setup(self): self.service = subprocess.Popen(["sleep", "1.5"])
        def judge(self, attempt): return super().judge(attempt) and {None: 1}[self.service.poll()]
    """)
    assert local.run(project, retries=0, **command("sleep 2; echo 42 > answer.txt")).score is None


def test_a_control_with_no_solution_cannot_clear_a_judge_that_raises(local, project):
    project.task("""
        def setup(self): self.service = subprocess.Popen(["sleep", "0.3"])
        steps = property(lambda self: [Step("", lambda attempt: self.judge(attempt) and {}["gold"])])
    """)
    assert local.run(project, retries=0, **command("sleep 0.5; echo 42 > answer.txt")).score is None


@pytest.mark.parametrize(
    "failure",
    ["raise BlockingIOError(11, 'of a socket')", "__import__('tempfile').TemporaryFile().write(bytes(40 << 20))"],
)
def test_a_shortage_of_the_judges_own_making_is_no_zero(local, project, failure):
    steps = "steps = property(lambda self: [Step('', self.judge, 'echo 42 > answer.txt', keep_alive=True)])"
    project.task(f"{steps}\nresources = Resources(disk_mb=16)\ndef judge(self, attempt): {failure}")
    assert local.run(project, retries=0, **command("echo 42 > answer.txt; sleep 600 >&- 2>&- &")).score is None


def test_a_judge_that_finds_the_students_disk_full_gives_zero(local, project):
    project.task("resources = Resources(disk_mb=16)\ndef judge(self, attempt): Path('/tmp/notes').write_text('x')")
    result = local.run(project, **command("head -c 32M /dev/zero > /tmp/fill"))
    assert (result.score, result.stop_reason) == (0, "memory")


def test_a_root_student_that_hangs_the_judge_scores_zero(local, project, monkeypatch):
    monkeypatch.setattr("chalk.engine.sandbox._JUDGE_GRACE_S", 1)
    project.task(
        "limits = Limits(judge_seconds=1)\ndef judge(self, attempt): return bool(open('/etc/hostname').read())"
    )
    assert as_root(local, project, retries=0, **command("rm /etc/hostname; mkfifo /etc/hostname")).score == 0


def test_stopping_the_judges_commands_as_they_start_does_not_freeze_the_proctor(local, project, monkeypatch):
    """The fork stops itself at the moment when the student's `kill -STOP -1` would have to land."""
    monkeypatch.setattr("chalk.engine.sandbox._JUDGE_GRACE_S", 1)
    project.task("""
        limits = Limits(judge_seconds=5)
        def judge(self, attempt):
            real = os.setresuid
            os.setresuid = lambda *ids: real(*ids) or os.kill(os.getpid(), 19)
            return attempt.run("true").ok
    """)
    assert local.run(project, retries=0).score == 0


# The parent has 60 children in turn, and each works for a twentieth of a second.
WORK_IN_CHILDREN = """
import ctypes, os, signal, struct, time
def set_action(handler, flags):
    ctypes.CDLL(None).sigaction(signal.SIGCHLD, struct.pack("P128xi4xP", handler, flags, 0), None)
%s
for _ in range(60):
    reading, writing = os.pipe()
    if not os.fork():
        while time.process_time() < 0.05: pass
        os._exit(0)
    os.close(writing)
    os.read(reading, 1)
"""
WAYS_TO_HIDE = {"SIG_IGN": "set_action(1, 0)", "SA_NOCLDWAIT": "set_action(0, 2)", "zombies": ""}


@pytest.mark.parametrize("user", [lambda project: project, ordinary], ids=["as it is", "as an ordinary user"])
def test_hiding_cpu_time_in_children_gains_no_time(project, user):
    """An ordinary user has no cgroup to count the time. The work takes 3 s of the CPU, and is given 0.5 s."""
    rows = [{"id": name, "code": WORK_IN_CHILDREN % way} for name, way in WAYS_TO_HIDE.items()]
    project.task(f"""
        instances = classmethod(lambda cls: {json.dumps(rows)})
        def judge(self, attempt):
            return attempt.run([*{PYTHON.split()}, "-c", self.row["code"]], timeout_s=0.5).timed_out
    """)
    timed_out = {result["task"].partition("/")[2]: result["score"] for result in user(project).run("-j", 3)}
    assert timed_out == dict.fromkeys(WAYS_TO_HIDE, 1)


def test_threads_that_are_pinned_to_one_core_want_only_that_one(local, project):
    """If they wanted more, the sandbox would look starved and its limits would run slowly."""
    pinned = "import os\nos.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\nos.fork()\nopen('ready', 'w')\n"
    project.write("student_data/spin.py", f"{pinned}while True: pass")
    project.task(f"""
        {LIVE}
        def judge(self, attempt):
            return min(sys.modules["chalk.proctor.census"].read_load().running for _ in range(20))
    """)
    spin = f"{PYTHON} spin.py >&- 2>&- & until [ -e ready ]; do sleep 0.1; done"
    assert local.run(project, **command(spin)).score == 1


def test_a_broken_judge_is_not_a_root_students_doing(local, project):
    project.task("def judge(self, attempt): return super().judge(attempt) and {}['gold']")
    assert as_root(local, project, agent="solution", retries=0).score is None


def test_a_root_student_that_breaks_the_judge_scores_zero(local, project):
    project.task("def judge(self, attempt): return bool(open('/etc/hostname').read()) and super().judge(attempt)")
    result = as_root(local, project, retries=0, **command("rm /etc/hostname"))
    assert (result.score, result.stop_reason) == (0, "sabotage")


LIVE = "steps = property(lambda self: [Step('', self.judge, keep_alive=True)])\n"


@pytest.mark.parametrize("identity", [Identity.TASK, Identity.ROOT])
def test_spinning_while_the_judge_works_scores_zero(local, project, monkeypatch, identity):
    monkeypatch.setattr("chalk.engine.sandbox._JUDGE_GRACE_S", 1, raising=False)
    monkeypatch.setattr("chalk.protocol.clock._PATIENCE_S", 3, raising=False)
    judge = "def judge(self, attempt):\n  until = time.thread_time() + 0.2\n  while time.thread_time() < until: pass"
    project.task(f"{LIVE}limits = Limits(judge_seconds=1)\nresources = Resources(cpus=0.3)\n{judge}\n  return 0")
    spinners = 300 if identity is Identity.TASK else 20
    spin = f"for _ in {{1..{spinners}}}; do (until [ -e go ]; do sleep 1; done; while :; do :; done) >&- 2>&- & done"
    job = local.job(project, retries=0, **command(f"{spin}; : > go; sleep 1"))
    job = dataclasses.replace(job, task=dataclasses.replace(job.task, identity=identity))
    assert local.wait(run_job(local.runner, job)).score == 0


@pytest.mark.parametrize(("students_part", "score"), [("while :; do :; done", 0), ("sleep 600", None)])
def test_a_silent_proctor_is_the_students_doing_only_if_the_cpu_time_is_all_used(
    classroom, project, monkeypatch, students_part, score
):
    """Some kernels starve the proctor in a crowd. Here the judge silences it, by never letting go of the GIL."""
    monkeypatch.setattr("chalk.engine.sandbox._JUDGE_GRACE_S", 1)
    monkeypatch.setattr("chalk.engine.sandbox._LAST_VITALS_S", 0.1)
    monkeypatch.setattr("chalk.protocol.clock._PATIENCE_S", 0.5)
    freeze = "if os.path.exists('/workdir/acted'): __import__('ctypes').PyDLL(None).sleep(600)"
    limits = "limits = Limits(judge_seconds=1)\nresources = Resources(cpus=0.4)"
    project.task(f"{LIVE}{limits}\ndef judge(self, attempt):\n  {freeze}\n  return 0")
    result = classroom.run(project, retries=0, **command(f": > acted; ({students_part}) >&- 2>&- &"))
    assert result.score == score, result


def test_hundreds_of_spinners_do_not_outlast_the_end_of_the_turn(local, project):
    project.task("limits = Limits(seconds=2)\nresources = Resources(cpus=0.5)")
    spin = f"{PYTHON} -c 'import os, time\nif any(not os.fork() for _ in range(500)): time.sleep(1)\nwhile True: pass'"
    result = local.run(project, retries=0, **command(spin))
    assert (result.score, result.stop_reason) == (0, "time_limit"), result


def test_a_root_student_cannot_forge_the_machines_lack_of_memory_for_an_ordinary_user(project):
    forge = "mkdir -p /sys/fs/cgroup; printf 'oom 0\\noom_kill 1\\n' > /sys/fs/cgroup/memory.events"
    project.task(f"def judge(self, attempt): os.system({forge!r}); return 0")
    assert [result["score"] for result in ordinary(project).run()] == [0]


THREADS = """def judge(self, attempt):
  import threading
  for _ in range({}): threading.Thread(target=time.sleep, args=(5,), daemon=True).start()
  return 0
resources = Resources(processes=40)"""


def test_filling_the_process_table_scores_zero(classroom, project):
    student = classroom.seat(project.task(LIVE + THREADS.format(4)))
    fill = "import os, time\nfor _ in range(60):\n  try: os.fork() or time.sleep(600)\n  except OSError: pass\n"
    student.bash(f'{PYTHON} -c \'{fill}open("full", "w"); time.sleep(600)\' &')
    student.bash("until [ -e full ]; do :; done")
    result = student.end_step()
    assert (result.score, result.stop_reason) == (0, "sabotage"), result


def test_a_judge_that_fills_the_process_table_itself_is_an_error(local, project):
    student = local.seat(project.task(LIVE + THREADS.format(60)))
    student.bash("sleep 600 &")
    assert student.end_step().score is None


@pytest.mark.parametrize("use", ["attempt.read_text('answer.txt') == '42\\n'", "attempt.run('true').ok"])
def test_a_judge_that_leaks_descriptors_is_an_error(local, project, use):
    project.task(f"""
        def judge(self, attempt):
            import resource
            attempt.run("true")
            resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
            with __import__("contextlib").suppress(OSError):
                leaked = []
                while True: leaked.append(open("/dev/null"))
            return {use}
    """)
    result = local.run(project, retries=0)
    assert result.score is None
    assert "Too many open files" in result.error


def test_a_kernel_on_which_chalk_cannot_act_as_the_student_gives_no_zero(local, project):
    project.task("""
        def judge(self, attempt):
            sys.modules["chalk.proctor.student"].libc.setfsuid = lambda _: 0  # as under gVisor
            return super().judge(attempt)
    """)
    result = local.run(project)
    assert result.score is None
    assert "cannot act as the student" in result.error


# Each takes at most 600 MB, should no limit hold.
SHARED_MEMORY_HOGS = {
    "a mapping": "import mmap; m = mmap.mmap(-1, 600 << 20); [m.write(bytes(1 << 20)) for _ in range(600)]",
    "a memory file": "import os; f = os.memfd_create(str()); [os.write(f, bytes(1 << 20)) for _ in range(600)]",
    "many processes": "import os, time; [os.fork() for _ in range(3)]; held = bytes([1]) * (75 << 20); time.sleep(2)",
    "sockets": "import socket; held = [socket.socketpair() for _ in range(1500)]\n"
    "[end.send(bytes(200 << 10), socket.MSG_DONTWAIT) for pair in held for end in pair]",
    "segments": "import ctypes as t; c = t.CDLL(None); c.shmat.restype = t.c_void_p; n = 1 << 20\n"
    "for _ in range(600):\n  at = c.shmat(c.shmget(0, n, 0o1600), None, 0); "
    "t.memset(at, 1, n); c.shmdt(t.c_void_p(at))",
}


def test_without_cgroups_memory_is_limited_for_an_ordinary_users_whole_sandbox(project):
    """Reserving addresses, as AddressSanitizer does by the terabyte, takes no memory and is allowed."""
    reserve = "import mmap; mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE | 0x4000); print(42)"
    lines = {name: f"{code}\nimport time; time.sleep(1); print(42)" for name, code in SHARED_MEMORY_HOGS.items()}
    lines["many processes"] += "\ntry: [os.wait()[1] and print(0) for _ in range(3)]\nexcept OSError: pass"
    rows = [{"id": name, "run": f"{PYTHON} -c '{code}'"} for name, code in {**lines, "reserve": reserve}.items()]
    project.task(f"""
        resources = Resources(memory_mb=200, disk_mb=16)
        instances = classmethod(lambda cls: {json.dumps(rows)})
        @property
        def steps(self):
            expected = ["42"] * (8 if self.row["id"] == "many processes" else 1)
            return [Step("", lambda attempt: attempt.answer.split() == expected, self.row["run"])]
    """)
    scores = {result["task"].partition("/")[2]: result["score"] for result in ordinary(project).run("-j", 5)}
    assert scores == dict.fromkeys(SHARED_MEMORY_HOGS, 0) | {"reserve": 1}
