"""The guards that gVisor's kernel lacks, and which Chalk gets another way."""

import dataclasses
import subprocess
import textwrap

from harbor_tasks import samples
from judges.test_isolate import SECRET, SPY

from chalk.sdk import Identity, task_spec
from chalk.testing import wait_until
from chalk.testing.backends import inside

PYTHON = "/.chalk/python/bin/python"


def test_the_student_sees_nothing_of_roots_processes(gvisor, project):
    project.write("root_data/key", "slate")
    project.task("""
        def setup(self):
            self.key = open("/root_data/key")
            command = ["bash", "-c", "sleep 600; :", "--password=slate"]
            self.service = subprocess.Popen(command, env={"WORD": "slate"}, stdin=self.key)

        def judge(self, attempt):
            from chalk.subprocess import make_demote_fn
            demote = make_demote_fn()
            look = "id -u; cat /proc/[0-9]*/cmdline"
            seen = subprocess.check_output(look, shell=True, preexec_fn=lambda: demote(), text=True)
            return self.service.poll() is None and seen.startswith("1000") and "slate" not in seen
    """)
    student = gvisor.seat(project)
    seen = student.bash("cat /proc/{1..99}/{cmdline,environ}; find -L /proc/{1..99}/fd -type f -exec cat {} +")
    assert "bash" in seen and "slate" not in seen
    result = student.end_step()
    assert result.score == 1, result
    assert result.conditions["oci_runtime"] == "runsc"


def test_a_judges_programs_behave_as_its_own_children(gvisor, project):
    project.task("""
        def judge(self, attempt):
            from chalk.subprocess import make_preexec
            start = lambda *argv, **how: subprocess.Popen(argv, preexec_fn=make_preexec(), **how)
            sleeper = start("sleep", "600")
            seen = [sleeper.poll()]
            sleeper.terminate()
            seen.append(sleeper.wait())
            reading, writing = os.pipe()
            seen.append(start("bash", "-c", f"pwd >&{writing}; exit 3", pass_fds=[writing], cwd="/tmp").wait())
            seen += [os.read(reading, 99).decode(), attempt.run(["no-such-program"]).returncode]
            return Score(1, seen)
    """)
    assert gvisor.run(project, agent="none").steps[0]["details"] == [None, -15, 3, "/tmp\n", 127]


def test_a_root_student_can_kill_nothing_of_chalks(gvisor, project):
    job = gvisor.job(project.task())
    spec = task_spec(dataclasses.replace(job.task, identity=Identity.ROOT), job.settings)

    async def kill_everything(sandbox):
        await sandbox.run("kill -9 -1; for pid in {1..99}; do [ $pid = $$ ] || kill -9 $pid; done")
        await sandbox.run("sleep 600 &")
        await sandbox.end_turn()
        return (await sandbox.run("echo /proc/[0-9]*; echo $$")).stdout.split()

    *processes, own = inside(gvisor, spec, kill_everything)
    assert processes == ["/proc/1", f"/proc/{own}"]


def test_a_fork_bomb_is_dead_before_the_judge(gvisor, project):
    """The contract suite has seen the limit on processes hold."""
    project.task("""
        resources = Resources(processes=30)
        def judge(self, attempt): return Score(0, attempt.run("echo /proc/[0-9]*").stdout.split())
    """)
    student = gvisor.seat(project)
    student.call("write_file", file_path="bomb", content="fork while 1")
    student.bash("setsid perl bomb >/dev/null 2>&1 &")
    result = student.end_step()
    assert result.score == 0, result
    assert len(result.steps[0]["details"]) == 2  # These are the namespace's first process, and the judge's shell.


def test_isolate_keeps_the_tests_from_the_students_code(gvisor, project):
    project.write("chalk.toml", 'student_dependencies = ["pytest"]')
    project.write("root_data/tests/test_suite.py", textwrap.dedent(SECRET) + "def test_good(): assert abs(0) == 0")
    student = gvisor.seat(project.task("judge = staticmethod(hidden_tests(partial=True, isolate=['spy']))"))
    student.call("write_file", file_path="spy.py", content=textwrap.dedent(SPY))
    details = student.end_step().steps[0]["details"]
    assert (details["passed"], len(details["failed"])) == (1, 6), details


def test_the_clock_has_the_hosts_count_of_cpu_time(gvisor, project):
    """gVisor's own count goes on while the sandbox is kept from its CPUs, as this one is by its limit."""
    project.task("""
        resources = Resources(cpus=0.5)
        def judge(self, attempt):
            from chalk.proctor.census import read_load
            spinner = subprocess.Popen(["bash", "-c", "while :; do :; done"])
            loads = []
            while len(loads) < 4 or loads[-1].time < loads[2].time + 2:
                loads.append(read_load())
                time.sleep(0.3)
            spinner.kill()
            return Score(1, (loads[-1].cpu_seconds - loads[2].cpu_seconds) / (loads[-1].time - loads[2].time))
    """)
    assert 0 < gvisor.run(project, agent="none").steps[0]["details"] < 0.75


def test_an_imported_task_that_needs_a_setuid_program_is_refused(gvisor, project):
    result = gvisor.run(samples.write(project, samples.TASKS["setuid"]), retries=0)
    assert result.score is None
    assert "/usr/bin/as-root, and gVisor cannot run setuid programs" in result.error


def test_the_sandbox_goes_with_a_chalk_that_is_killed(project):
    def containers():
        return subprocess.check_output(["docker", "ps", "-aq", "--filter", f"label=chalk.project={project.root}"])

    words = ["shell", "example", "--backend", "docker", "-c", "echo started; sleep 600"]
    with project.task().start(*words, env={"CHALK_OCI_RUNTIME": "runsc"}) as chalk:
        assert chalk.stdout.readline() == "started\n"
        assert containers()
        chalk.kill()
    wait_until(lambda: not containers())
