"""The shell, in a real sandbox."""

import asyncio

import pytest

LOST = "variables, functions and options are reset"


def test_state_lasts_between_calls(student):
    student.bash("export A=1; B=2; greet() { echo hello; }; exec 3>log; sleep 600 &")
    student.bash("false")
    assert student.bash("echo $? $PWD $B; bash -c 'echo $A'; greet") == "1 /workdir/t 2\n1\nhello\n"
    assert student.bash("echo kept >&3; cat log") == "kept\n"
    assert student.bash("kill $!; wait $! 2>/dev/null; echo $?") == "143\n"


def test_a_failure_is_a_result_with_both_streams_in_order(student):
    result = student.call("bash", command="echo a; echo b >/dev/stderr; printf c; (exit 7)")
    assert (result.text, result.is_error) == ("a\nb\nc\n[Exit status 7]", False)


@pytest.mark.parametrize(
    ("command", "status"), [("false; echo late", 1), ("exit 3", 3), ("kill -9 $$", 137), ("exec false", 1)]
)
def test_the_end_of_the_shell_is_announced(student, command, status):
    student.bash("A=1; set -euo pipefail; sleep 700 &")
    text = student.bash(command)
    assert text.startswith(f"[Exit status {status}]")
    assert LOST in text
    assert student.bash("echo ${A-gone} $PWD") == "gone /workdir\n"


def test_errexit_spares_what_it_would_spare_in_a_script(student):
    assert student.bash("set -e; test -e absent && echo found") == "[Exit status 1]"
    assert student.bash("pwd") == "/workdir/t\n"


def test_restart_kills_jobs_and_resets_state(student):
    job = student.bash("A=1; sleep 600 & echo $!").strip()
    assert LOST in student.call("bash", restart=True).text
    assert student.bash(f"while kill -0 {job} 2>/dev/null; do :; done; echo ${{A-gone}}") == "gone\n"


@pytest.mark.parametrize("command", ["cat", "read x", "/workdir/.venv/bin/python3", "bash"])
def test_input_is_empty(student, command):
    assert student.bash(f"{command}; echo done") == "done\n"


@pytest.mark.parametrize("job", ["setsid sleep 700", "sleep 700", "yes"])
def test_a_background_job_does_not_hold_the_call(student, job):
    assert not student.call("bash", command=f"{job} &").is_error
    assert student.bash("(exit 4)").endswith("[Exit status 4]")


def test_a_background_job_can_write_between_calls(student):
    student.bash("{ seq 50000; echo done > flag; } &")
    while student.call("view_lines_in_file", file_path="t/flag").is_error:
        pass
    assert student.bash(":").endswith("49999\n50000\n")


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("cat <<'E'\nit's $a \\\nE", "it's $a \\\n"),
        ("echo a # comment", "a\n"),
        ("echo a; true &", "a\n"),
        ("printf '%s\\n' 'é!!\t\r\x01'", "é!!\t\r\x01\n"),
        (f"x={'a' * 10**6}; echo ${{#x}}", "1000000\n"),
    ],
    ids=["heredoc", "comment", "ampersand", "odd-characters", "megabyte"],
)
def test_a_command_runs_as_typed(student, command, output):
    assert student.bash(command) == output


@pytest.mark.parametrize("command", ["echo 'a", 'echo "a', "echo $(a", "cat <<E\na", "if true; then"])
def test_unfinished_syntax_is_reported_and_state_is_kept(student, command):
    for _ in range(3):
        assert any(word in student.bash(command) for word in ("unexpected", "end-of-file"))
        assert student.bash('cat <<E\n"$PWD"\nE') == '"/workdir/t"\n'


@pytest.mark.parametrize("arguments", [{}, {"command": "echo \0"}, {"command": "true", "timeout_s": 0}])
def test_bad_arguments_are_refused(student, arguments):
    assert student.call("bash", **arguments).is_error
    assert student.bash("pwd") == "/workdir/t\n"


def test_any_bytes_become_text(student):
    assert student.bash(r"printf 'a\xffb \xe2\x82'; sleep 0.05; printf '\xac'") == "a\ufffdb €"


def test_long_output_keeps_both_ends(student):
    before = int(student.call("peak_memory").text)
    text = student.bash("echo first; yes | head -c 1G; echo last")
    assert text.startswith("first\ny\n")
    assert text.endswith("y\nlast\n")
    assert f"{2**30 + 11 - 30_000} bytes dropped" in text
    assert int(student.call("peak_memory").text) - before < 20_000


@pytest.mark.parametrize(
    "slow",
    [
        "sleep 600",
        "while :; do :; done",
        "f() { local A=2; while :; do sleep 600; done; }; g() { f; touch late; }; g",
        "touch late$(sleep 600)",
        "(sleep 600; touch late) & wait",
        "setsid -w bash -c 'trap \"\" INT TERM; sleep 600; touch late'",
        "mkfifo pipe; read x < pipe",
        "set -e; sleep 600",
        "kill -STOP $$; sleep 600",
    ],
)
def test_a_timeout_stops_the_whole_command_and_nothing_else(student, slow):
    student.bash("A=1; sleep 900 & older=$!")
    result = student.call("bash", command=f"echo so far; {slow}; touch late\ntouch late", timeout_s=0.3)
    assert result.is_error
    assert result.text.startswith("so far\n[Timed out after 0.3 s")
    left = "cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' ' | grep -o 'sleep [69]00' || :"
    assert student.bash(f"echo $A late*; {left}") == "1 late*\nsleep 900\n"


def test_a_shell_that_will_not_stop_is_replaced(student):
    assert LOST in student.bash("trap '' {1..64} 2>/dev/null; while :; do :; done", timeout_s=0.2)
    assert student.bash("echo next") == "next\n"


@pytest.mark.parametrize(
    "command",
    [
        "exec >/dev/null 2>&1",
        "exec <&- >&- 2>&-",
        'for n in {3..99}; do eval "exec $n>&-"; done',
        'for n in {3..99}; do eval "exec $n>/dev/null"; done',
        "for n in {1..99}; do echo 0123456789ab 0 >&$n; done 2>/dev/null",
        "echo() { :; }; eval() { :; }; alias builtin=:; PATH=; IFS=0",
        "set -xv; trap 'echo 0' DEBUG",
    ],
)
def test_meddling_with_the_shell_neither_hangs_it_nor_fakes_success(student, command):
    result = student.call("bash", command=f"{command}; (exit 5)", timeout_s=30)
    assert not result.is_error
    assert "[Exit status 5]" in result.text or LOST in result.text
    assert "next\n" in student.bash("printf '%s\\n' next", timeout_s=30)


def test_a_command_that_bash_drops_does_not_hang(student):
    assert "too many arguments" in student.bash("shift 1 1", timeout_s=30)
    assert student.bash("pwd") == "/workdir/t\n"


def test_calls_that_arrive_together_take_turns(student, classrooms, backend):
    async def together():
        calls = (student.run.call("bash", {"command": f"echo {n}; /bin/echo {n}"}) for n in range(20))
        return [result.text for result in await asyncio.gather(*calls)]

    assert classrooms(backend).wait(together()) == [f"{n}\n{n}\n" for n in range(20)]


def test_a_cancelled_call_stops_its_command(student, classrooms, backend):
    async def cancel():
        call = asyncio.create_task(student.run.call("bash", {"command": ": >began; sleep 600; : >late"}))
        while (await student.run.call("view_lines_in_file", {"file_path": "t/began"})).is_error:
            pass
        call.cancel()
        await asyncio.wait([call])

    classrooms(backend).wait(cancel())
    assert student.bash("echo *") == "began\n"


def test_a_shell_is_the_same_however_it_was_started(classroom, project):
    """The first starts with no fork. The second cannot, as a process of the student's is alive."""
    facts = (
        "grep -E '^(Uid|Gid|Groups|Cap|NoNew|Seccomp:|SigBlk|SigIgn)' /proc/self/status;"
        "ls /proc/$$/fd; nice; ulimit -a;"
        "cat /proc/$$/oom_score_adj; read -ra stat < /proc/$$/stat; echo $((stat[5] == $$)); echo again > /dev/stdout"
    )
    student = classroom.seat(project.task("def judge(self, attempt): return os.nice(0) < 19 and not os.getgid()"))
    first = student.bash(facts)
    assert "Uid:\t1000\t1000\t1000\t1000\nGid:\t1000\t1000\t1000\t1000\n" in first
    assert first.endswith("1000\n1\nagain\n")
    student.bash("(setsid sleep 600 &); sleep 0.2; exit")
    assert student.bash(facts) == first
    assert student.score() == 1


def test_a_shell_starts_in_a_folder_that_the_student_has_closed(local, project):
    student = local.seat(project.task())
    student.bash("chmod 0 /workdir; exit")
    assert student.bash("chmod 755 /workdir && echo open") == "open\n"
