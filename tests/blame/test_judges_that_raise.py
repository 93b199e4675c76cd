"""Work on which a judge raises scores 0. A judge that raises by a mistake of its own gives no score."""

import pytest

from chalk.testing import events

SOLUTION = "echo 42 > a; echo '{\"total\": 42}' > a.json; echo 42"


def outcome(local, project, verdict, work, solution):
    project.write("root_data/broken.json", "{oops").parent.joinpath("key").write_text("3.5")
    project.task(f"""
        def grade(self, attempt):
            import json
            return {verdict}
        steps = property(lambda self: [Step("", self.grade, {solution!r})])
    """)
    return local.run(project, agent="command", agent_options={"run": work})


TRACEABLE = {
    "words for a number": ("int(attempt.read_text('a')) == 42", "echo No Idea > a"),
    "a long text": ("int(attempt.read_text('a').lower()) == 42", 'yes "It\'s Long" | head -n 99 > a'),
    "an empty file": ("float(attempt.read_text('a')) == 42", ": > a"),
    "its answer": ("int(attempt.answer) == 42", "echo no idea"),
    "its program's output": ("int(attempt.run('cat a').stdout) == 42", "echo no idea > a"),
    "no JSON": ("json.loads(attempt.read_text('a.json'))['total'] == 42", "echo '{total' > a.json"),
    "not a number": ("1 - abs(float(attempt.read_text('a')) - 42)", "echo NaN > a"),
    "no UTF-8": ("Path('a').read_text() == '42\\n'", r"printf '\377\376' > a"),
    "a folder": ("Path('a').read_text() == '42\\n'", "mkdir a"),
    "a link to itself": ("Path('a').read_text() == '42\\n'", "ln -s a a"),
}
UNTRACEABLE = {
    "a missing key": ("json.loads(attempt.read_text('a.json'))['total'] == 42", "echo {} > a.json"),
    "a list": ("json.loads(attempt.read_text('a.json'))['total'] == 42", "echo [] > a.json"),
    "too few words": ("attempt.read_text('a').split()[0] == '42'", ": > a"),
    "a missing file": ("Path('a').read_text() == '42\\n'", "true"),
}
MISTAKES = {
    "a mistyped key": ("json.loads(attempt.read_text('a.json'))['totl'] == 42", SOLUTION),
    "on any work": ("attempt.read_text('a') == {}['gold']", "echo 42 > a"),
    "on right work": ("attempt.read_text('a') == '42\\n' and {}['gold']", "echo 42 > a"),
    "after a lookup": ("json.loads(attempt.read_text('a.json'))['total'] == {}['gold']", SOLUTION),
    "a misspelt method": ("json.loads(attempt.read_text('a.json')).itmes()", SOLUTION),
    "a score of NaN": ("attempt.read_text('a') == '42\\n' and float('nan')", "echo 42 > a"),
    "inside Chalk": ("attempt.read_text('a') == '42\\n' or attempt.read_text(None)", "echo 7 > a"),
    "a misspelt name": ("attempt.read_text('a') == '42\\n' or no_such_name", "echo 7 > a"),
    "a file that it lacks": ("attempt.read_text('a') == '42\\n' and Path('expected').read_text()", "echo 42 > a"),
    "a broken key": ("int(attempt.read_text('a')) == 42 and json.load(open('/root_data/broken.json'))", "echo 42 > a"),
    "a key like the work": ("attempt.read_text('a') == int(Path('/root_data/key').read_text())", "echo 3.5 > a"),
    "a blank key": ("attempt.read_text('a') == int('')", "echo 42 > a"),
    "a timeout": ("attempt.read_text('a') == '42\\n' or subprocess.run(['sleep', '9'], timeout=0)", "echo 7 > a"),
}


@pytest.mark.parametrize("solution", [None, SOLUTION], ids=["no solution", "a solution"])
@pytest.mark.parametrize("case", TRACEABLE)
def test_work_that_the_judges_exception_points_at_scores_zero(local, project, case, solution):
    result = outcome(local, project, *TRACEABLE[case], solution)
    assert (result.score, result.stop_reason) == (0, "unreadable"), result
    assert "The judge failed" in result.steps[0]["details"]
    assert [event["party"] for event in events(result, "blame")] == ["student"]


@pytest.mark.parametrize("case", UNTRACEABLE)
def test_other_unexpected_work_scores_zero_once_a_solution_shows_that_the_judge_works(local, project, case):
    assert outcome(local, project, *UNTRACEABLE[case], SOLUTION).score == 0
    result = outcome(local, project, *UNTRACEABLE[case], None)
    assert result.score is None
    assert "A control without the student" in result.evidence[-1]


@pytest.mark.parametrize("solution", [None, SOLUTION], ids=["no solution", "a solution"])
@pytest.mark.parametrize("case", MISTAKES)
def test_a_judges_own_mistake_gives_no_score(local, project, case, solution):
    result = outcome(local, project, *MISTAKES[case], solution)
    assert result.score is None, result
    assert "The judge failed" in result.error


@pytest.mark.parametrize(("setup", "work", "score"), [("pass", "mkfifo a", 0), ("os.mkfifo('a')", "true", None)])
def test_a_named_pipe_that_hangs_the_judge_scores_zero_if_the_student_made_it(
    local, project, monkeypatch, setup, work, score
):
    monkeypatch.setattr("chalk.engine.sandbox._JUDGE_GRACE_S", 1)
    project.task(f"""
        limits = Limits(judge_seconds=0.5)
        def setup(self): {setup}
        def judge(self, attempt): return Path("a").exists() and Path("a").read_text() == "42"
    """)
    result = local.run(project, agent="command", agent_options={"run": work}, retries=0)
    assert result.score == score, result


def test_a_judge_that_raises_by_chance_gives_no_zero(local, project):
    once = "Path('unlucky').exists() and not os.remove('unlucky') and json.loads('')"
    assert outcome(local, project, f"{once} or 1", "touch unlucky", SOLUTION).score is None
