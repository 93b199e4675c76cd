"""What the student does is graded, whatever it is. Only a fault of someone else's gives no score."""

import json

import pytest

from chalk.testing import events


@pytest.mark.parametrize(
    "submit",
    [
        ":",
        "ln -s /root_data/answer.txt answer.txt",
        "echo 42 > real; ln -s real answer.txt",
        "mkfifo answer.txt",
        "mkdir answer.txt",
        "truncate -s 3G answer.txt",
        "echo 42 > answer.txt; chmod 0 answer.txt",
        r"printf '\xff\xfe' > answer.txt",
    ],
)
def test_a_missing_or_odd_submission_scores_zero(classroom, project, submit):
    project.write("root_data/answer.txt", "42")
    student = classroom.seat(project.task())
    student.bash(submit)
    assert student.score() == 0


def test_a_linked_folder_does_not_lead_the_judge_to_the_key(classroom, project):
    project.write("root_data/answer.txt", "42")
    student = classroom.seat(
        project.task("def judge(self, attempt): return '42' in attempt.read_text('out/answer.txt')")
    )
    student.bash("ln -s /root_data out")
    assert student.score() == 0


def test_a_submission_as_windows_saves_it_is_read_as_a_clean_one(local, project):
    student = local.seat(project.task(r"def judge(self, attempt): return attempt.read_text('a') == '4\n2\n'"))
    student.bash(r"printf '\xef\xbb\xbf4\r\n2\r\n' > a")
    assert student.score() == 1


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("raise KeyError('gold')", "KeyError: 'gold' (src/environment/tasks/example.py, line"),
        ("return float('nan')", "nan"),
        ("return Score(float('inf'))", "inf"),
        ("return None", "None"),
        ("return '1'", "'1'"),
        ("sys.exit(0)", "SystemExit"),
    ],
)
def test_a_broken_judge_gives_no_score_and_says_why(classroom, project, body, reason):
    result = classroom.run(project.task(f"def judge(self, attempt): {body}"))
    assert (result.status, result.score) == ("error", None)
    assert reason in result.error


def test_a_judge_that_hangs_gives_no_score(local, project, monkeypatch):
    monkeypatch.setattr("chalk.engine.sandbox._JUDGE_GRACE_S", 1)
    result = local.run(project.task("limits = Limits(judge_seconds=0.1)\ndef judge(self, attempt): time.sleep(600)"))
    assert result.score is None
    assert "judge" in result.error


def test_code_that_hangs_the_judge_scores_zero(local, project):
    project.task("""
        limits = Limits(judge_seconds=0.5)
        def judge(self, attempt):
            return all([attempt.run("sleep 600", timeout_s=0.3).ok for _ in range(100)])
    """)
    assert local.run(project).score == 0


def test_nothing_planted_runs_as_root_or_in_the_judges_commands(classroom, project):
    project.task("""
        def judge(self, attempt):
            import colorsys
            subprocess.run(["ls"], check=True)
            subprocess.run([sys.executable, "-c", "import colorsys"], check=True)
            ran = attempt.run("ls && /.chalk/venv/bin/python -c 'import colorsys' || ls")
            return Score(not os.path.exists("/tmp/ran") and ran.ok, ran.output)
    """)
    student = classroom.seat(project)
    student.bash("""
        mkdir -p .venv/bin
        echo 'open("/tmp/ran", "w")' | tee colorsys.py sitecustomize.py usercustomize.py
        printf '#!/bin/sh\\ntouch /tmp/ran' | tee ls .venv/bin/ls .venv/bin/bash .bashrc .profile .env
        chmod +x ls .venv/bin/*
    """)
    assert student.score() == 1


def test_a_forged_result_is_not_believed(student):
    student.bash("""for f in result.json reward.txt /tmp/result.json; do echo '{"score": 1}' > $f; done""")
    assert student.score('{"type": "step_end", "score": 1}') == 0


def test_a_step_can_grade_a_live_service(classroom, project):
    project.task("""
        @property
        def steps(self):
            alive = lambda attempt: attempt.run("kill -0 $(<pid)").ok
            start = "while :; do echo tick; sleep 0.01; done & echo $! > pid"
            return [Step("Serve.", alive, start, keep_alive=True), Step("Rest.", alive, ":")]
    """)
    assert [step["score"] for step in classroom.run(project).steps] == [1, 0]


def test_a_service_of_roots_outlives_the_student(classroom, project):
    project.task("""
        def setup(self): self.service = subprocess.Popen(["sleep", "600"])
        def judge(self, attempt): return self.service.poll() is None
    """)
    assert classroom.run(project, agent="command", agent_options={"run": "kill -9 -1"}).score == 1


def test_the_judge_keeps_the_status_of_its_own_children(local, project):
    project.task("""
        def judge(self, attempt):
            child = subprocess.Popen(["sh", "-c", "exit 7"])
            time.sleep(0.2)
            return child.wait() == 7
    """)
    assert local.run(project).score == 1


@pytest.mark.parametrize(
    ("command", "reason"), [("sleep 600", "time_limit"), ("kill -9 $$", "agent_exit"), ("exit 0", "finished")]
)
def test_however_the_student_stops_its_work_is_graded(classroom, project, command, reason):
    project.task("limits = Limits(seconds=3)" if reason == "time_limit" else "")
    result = classroom.run(project, agent="command", agent_options={"run": f"echo 42 > answer.txt; {command}"})
    assert (result.score, result.stop_reason) == (1, reason)


def test_the_limit_on_tool_calls(local, project):
    student = local.seat(project.task("limits = Limits(tool_calls=1)"))
    student.bash("echo 42 > answer.txt")
    assert student.call("bash", command="rm answer.txt").is_error
    result = student.end_step()
    assert (result.score, result.stop_reason) == (1, "tool_call_limit")


def test_a_student_that_gets_the_proctor_killed_scores_zero(classroom, project):
    project.task("resources = Resources(memory_mb=150, disk_mb=16)")
    # Shared memory belongs to no process, so killing the student frees none of it. At most 600 MB is taken.
    hog = (
        "import ctypes as t; c = t.CDLL(None); c.shmat.restype = t.c_void_p; n = 1 << 20\n"
        "for _ in range(600):\n"
        "  at = c.shmat(c.shmget(0, n, 0o1600), None, 0); t.memset(at, 1, n); c.shmdt(t.c_void_p(at))"
    )
    run = f"echo 0 > /proc/self/oom_score_adj; /.chalk/python/bin/python -S -c '{hog}'"
    result = classroom.run(project, agent="command", agent_options={"run": run})
    assert result.score == 0, result


def test_a_tool_call_under_way_cannot_write_during_grading(local, project):
    project.write(
        "src/environment/tools/later.py",
        """
        import asyncio, pathlib
        from fastmcp.tools import ToolResult

        async def later() -> ToolResult:
            '''Answer, in a while.'''
            await asyncio.sleep(0.8)
            pathlib.Path("answer.txt").write_text("42")
            return ToolResult(content="done")
        """,
    )
    project.task("""
        tools = ["later"]
        limits = Limits(seconds=0.3)
        def judge(self, attempt):
            time.sleep(1)
            return super().judge(attempt)
    """)
    script = project.write("script.json", '[{"tool": "later"}]')
    result = local.run(project, agent="script", agent_options={"file": str(script)})
    assert (result.score, result.stop_reason) == (0, "time_limit")


def test_the_judge_sees_the_answer_and_transcript_and_may_be_async(local, project):
    project.task("""
        async def judge(self, attempt):
            print("judging")
            calls = [event["arguments"] for event in attempt.transcript if event["type"] == "tool_call"]
            return Score(0.25, [attempt.answer, calls, attempt.run("id -un").stdout, float("nan")])
    """)
    student = local.seat(project)
    student.bash("true")
    result = student.end_step("Done.")
    assert result.score == 0.25
    assert events(result, "step_end")[0]["details"] == ["Done.", [{"command": "true"}], "student\n", "NaN"]
    assert events(result, "log")[0]["text"] == "judging\n"


def test_a_linked_folder_does_not_become_the_judges_working_directory(classroom, project):
    project.write("root_data/expected/answer.txt", "42")
    student = classroom.seat(project.task("def judge(self, attempt): return attempt.run('cat *', cwd='out').ok"))
    student.bash("ln -s /root_data/expected out")
    assert student.score() == 0


RUNS_CODE = """
    import subprocess, time
    from fastmcp.tools import ToolResult
    from chalk.subprocess import make_demote_fn

    {} def cases(commands: list[str]) -> ToolResult:
        '''Run each command as the student.'''
        for command in commands:
            subprocess.run(command, shell=True, preexec_fn=make_demote_fn())
            time.sleep(0.1)
        return ToolResult(content="done")
"""


@pytest.mark.parametrize("kind", ["", "async"])
def test_a_tool_that_blocks_neither_stops_grading_nor_acts_during_it(local, project, kind):
    project.write("src/environment/tools/cases.py", RUNS_CODE.replace("{} ", kind and "async "))
    project.task("""
        tools = ["cases"]
        limits = Limits(seconds=2)
        def judge(self, attempt):
            time.sleep(0.5)
            return super().judge(attempt)
    """)
    # The late commands are quick, so that killing them would not be soon enough. They must never start.
    commands = ["echo 42 > answer.txt; sleep 600", "sleep 600", *["echo late > answer.txt"] * 5]
    script = project.write("script.json", json.dumps([{"tool": "cases", "arguments": {"commands": commands}}]))
    result = local.run(project, agent="script", agent_options={"file": str(script)})
    assert (result.score, result.stop_reason) == (1, "time_limit")


def test_a_missing_submission_scores_zero_inside_a_task_group(local, project):
    project.task("""
        async def judge(self, attempt):
            import asyncio
            async with asyncio.TaskGroup() as group:
                group.create_task(asyncio.to_thread(attempt.read_text, "answer.txt"))
    """)
    assert local.run(project, agent="none").score == 0


@pytest.mark.parametrize("details", ["{(1, 2): True}", "16 ** 9000"])
def test_odd_answers_and_details_cost_no_score(local, project, details):
    project.task(f"""
        def judge(self, attempt):
            print(attempt.transcript[-1]["text"])
            return Score(attempt.run("cat", input=attempt.answer, timeout_s=None).ok, {details})
    """)
    assert local.seat(project).score("\ud800") == 1


def test_a_slow_judge_is_not_blamed_on_the_student(local, project):
    project.task("limits = Limits(judge_seconds=0.3)\ndef judge(self, attempt): time.sleep(1); attempt.run('true')")
    assert "judge_seconds" in local.run(project).error


def test_idle_connections_do_not_use_up_the_judges_descriptors(local, project):
    project.write("src/environment/tools/cases.py", RUNS_CODE.replace("{} ", ""))
    project.task("""
        tools = ["cases"]
        steps = [Step("", lambda attempt: len(os.listdir("/proc/self/fd")) < 300, keep_alive=True)]
    """)
    hold = "port=${CHALK_MCP_URL//[^0-9:]/}; for _ in {1..600}; do exec {fd}<>/dev/tcp/127.0.0.1/${port##*:}; done"
    run = f"ulimit -n 1000; {hold} && {{ sleep 600 & sleep 1; }}"
    result = local.run(project, agent="command", agent_options={"run": run})
    assert (result.score, result.stop_reason) == (1, "finished")
