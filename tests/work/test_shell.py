"""`chalk shell`, through the CLI."""

import signal
import subprocess

import pytest
from work.terminals import on_a_terminal

TWO_STEPS = """
    def setup(self):
        import random
        Path("drawn").write_text(f"{random.random()}\\n")
        Path("unseeded").write_text(os.urandom(8).hex() + "\\n")

    @property
    def steps(self):
        look = lambda attempt: Score(1, attempt.read_text("unseeded"))
        return [Step("First thing.", look, "echo 1 > a"), Step("Second thing.", look, "rm a; echo 2 > b")]
"""


def shell(project, *words, **how):
    return project.chalk("shell", "--backend", "local", *words, **how)


@pytest.mark.parametrize(
    ("flags", "uid", "prompt"), [([], 1000, ":~$ "), (["--root"], 0, ":/workdir# ")], ids=["student", "root"]
)
def test_a_real_terminal_has_job_control_and_follows_the_window(project, backend, flags, uid, prompt):
    with on_a_terminal(project.task(), "shell", "example", "--backend", backend, *flags) as (terminal, process):
        terminal.expect("Write 42 to answer.txt.")
        assert "job control" not in terminal.expect(prompt)
        terminal.type('echo "I am $(id -u) at $(stty size)" > $(tty)\r')
        terminal.expect(f"I am {uid} at 24 80")
        terminal.resize(50, 132)
        terminal.type('echo "now $(stty size </dev/tty)"\r')
        terminal.expect("now 50 132")

        terminal.type("(echo $((6 * 7)) started; exec sed 's/^/heard /')\r")
        terminal.expect("42 started")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.expect(prompt)
        terminal.type("fg\r")
        terminal.expect("exec sed")
        terminal.type("you\r")
        terminal.expect("heard you")
        terminal.type("\x03")
        terminal.expect(prompt)
        terminal.type("exit $?\r")
        assert process.wait() == 128 + signal.SIGINT
        assert terminal.is_as_it_was()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_terminal_as_it_was(project, number):
    with on_a_terminal(project.task(), "shell", "example", "--backend", "local") as (terminal, process):
        terminal.expect("$ ")
        assert not terminal.is_as_it_was()
        process.send_signal(number)
        assert process.wait() == 128 + number
        assert terminal.is_as_it_was()


def test_a_command_on_a_terminal_shows_all_its_output_and_waits_for_no_job(project):
    command = "trap '' HUP; sleep 600 & test -t 0 && seq 50000; exit 3"
    with on_a_terminal(project.task(), "shell", "example", "--backend", "local", "-c", command) as (terminal, process):
        assert terminal.expect("50000").split() == [str(number) for number in range(1, 50000)]
        assert process.wait() == 3


def test_a_command_has_pipes_and_its_status(project, backend):
    words = ("shell", "example", "--backend", backend, "-c", "cat; echo oops >&2; exit 7")
    with project.task().start(*words, stdin=subprocess.PIPE) as process:
        sent = "a line\n" * 500_000
        assert process.communicate(sent) == (sent, "oops\n")
    assert process.returncode == 7


def test_a_script_comes_from_a_file_and_only_root_reads_the_answers(project):
    project.task().write("root_data/answer", "teal")
    for flags, status, shown in ([], 1, ""), (["--root"], 0, "teal"):
        with project.write("script", "cat /root_data/answer").open() as script:
            process = project.start("shell", "example", "--backend", "local", *flags, stdin=script)
        assert (process.communicate()[0], process.returncode) == (shown, status)


def test_the_seed_and_the_step_choose_what_a_task_shows(project):
    project.task(TWO_STEPS)
    drawn = [shell(project, "example", "--seed", seed, "-c", "cat drawn").stdout for seed in (1, 1, 2)]
    assert drawn[0] == drawn[1] != drawn[2]
    assert "Second thing." in shell(project, "example", "--step", 2).stderr
    assert "has no step 3" in shell(project, "example", "--step", 3, status=2).stderr
    assert "means 2 tasks" in shell(project.task(id="example-2"), "exam*", status=2).stderr
    assert not (project.root / "runs").exists()


def test_a_run_has_the_work_of_each_step_on_its_own_setup(project, backend):
    (run,) = project.task(TWO_STEPS).run("--backend", backend)
    look = ("-c", "cat unseeded [ab]")
    unseeded = run["steps"][0]["details"]
    assert project.chalk("shell", run["dir"], *look).stdout == f"{unseeded}2\n"
    assert project.chalk("shell", run["dir"], "--step", 1, *look).stdout == f"{unseeded}1\n"


def test_a_regraded_run_stands_for_its_original_and_artifacts_hide_nothing(project):
    project.task("""
        @property
        def steps(self):
            return [Step("Go.", self.judge, "echo 42 > answer.txt; echo draft > notes", artifacts=["answer.txt"])]
    """)
    (run,) = project.run("--backend", "local")
    project.chalk("regrade", run["dir"], "--out", "again")
    (regraded,) = project.root.glob("again/*/example.1")
    assert shell(project, regraded, "-c", "cat answer.txt notes").stdout == "42\ndraft\n"
    assert "no kept work of step 2" in shell(project, regraded, "--step", 2, status=2).stderr


def test_the_students_startup_files_do_not_run(project):
    planted = "run=for file in .bashrc .profile .bash_profile; do echo 'echo planted' > $file; done"
    (run,) = project.task().run("--backend", "local", "--agent", "command", "-A", planted)
    with on_a_terminal(project, "shell", run["dir"]) as (terminal, process):
        assert "planted" not in terminal.expect("$ ")
        terminal.type("\x04")
        assert process.wait() == 0
