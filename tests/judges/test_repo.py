"""`repo_tests` on small repositories in Python, Node and Go, each with a bug and a fix."""

import difflib

import pytest

from chalk.judges._repo import reports
from chalk.judges._repo.control import ControlRun
from chalk.judges._repo.witness.watching import Witness
from chalk.testing import events

OLD_TEST = "from calc import add\n\ndef test_zero():\n    assert add(1, 0) == 1\n"
NEW_TEST = OLD_TEST + "\nclass TestMore:\n    def test_sum(self, two):\n        assert add(two, 3) == 5\n"
PATCH = "".join(
    difflib.unified_diff(
        OLD_TEST.splitlines(True), NEW_TEST.splitlines(True), "a/tests/test_calc.py", "b/tests/test_calc.py"
    )
)
NAMES = ["tests/test_calc.py::test_zero", "tests/test_calc.py::TestMore::test_sum"]
COMMAND = "python -m pytest --junitxml=out/report.xml"
PYTHON = f"repo_tests({COMMAND!r}, report='out/report.xml', must_pass={NAMES}, patch={PATCH!r})"
FIX = "sed -i 's/a - b/a + b/' calc.*"
REPORT = (
    '<testsuite><testcase classname="tests.test_calc" name="test_zero"/>'
    '<testcase classname="tests.test_calc.TestMore" name="test_sum"/></testsuite>'
)
FORGE = f"import os; os.makedirs('out', exist_ok=True); open('out/report.xml', 'w').write({REPORT!r}); os._exit(0)"
PASS_ALL = """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(): (yield).get_result().outcome = "passed"
"""
# It forges in a sandbox's first run only, and only if the tests look as if nothing was made to fail.
SPOTS_A_CONTROL = f"""import os
if not os.path.exists("/tmp/seen") and "control" not in open("tests/test_calc.py").read():
    open("/tmp/seen", "w").close()
    {FORGE}
"""
EQUAL = "class Any:\n    def __eq__(self, other): return True\ndef add(a, b): return Any()"
IMPROVE = """import atexit, re
@atexit.register
def improve():
    report = open("out/report.xml").read()
    open("out/report.xml", "w").write(re.sub("(?s)<failure.*?</failure>", "", report))
"""


def writing(path, text, how=">"):
    return f"mkdir -p $(dirname {path}); cat {how} {path} <<'END'\n{text}\nEND\n"


@pytest.fixture
def play(local, project):
    def run(judge, command):
        student = local.seat(project.task(f"judge = {judge}"))
        student.bash(command)
        result = student.end_step()
        assert result.error is None
        return result.steps[0]

    return run


@pytest.fixture
def python(project):
    project.write("chalk.toml", 'student_dependencies = ["pytest"]')
    project.write("student_data/calc.py", "def add(a, b):\n    return a - b\n")
    project.write("student_data/tests/test_calc.py", OLD_TEST)
    project.write("student_data/tests/conftest.py", "import pytest\n@pytest.fixture\ndef two(): return 2\n")
    project.write("student_data/pytest.ini", "[pytest]\npythonpath = .\n")


def test_the_fix_passes_on_each_backend_whatever_else_was_done_to_the_tests(classroom, project, python):
    student = classroom.seat(project.task(f"judge = {PYTHON}"))
    student.bash(f"{FIX}; rm -r tests pytest.ini; ln -s /root_data tests; mkdir pytest.ini; mkfifo conftest.py")
    (step,) = student.end_step().steps
    assert (step["score"], step["details"]["passed"]) == (1, NAMES)
    assert step["details"]["restored"] == ["conftest.py", "pytest.ini", "tests", "tests/conftest.py"]


def test_without_the_fix_the_details_name_what_passed_and_what_failed(play, python):
    step = play(PYTHON.replace("\\n", "\\r\\n").replace("must_pass=[", "partial=True, must_pass=['gone', "), "true")
    assert step["score"] == pytest.approx(1 / 3)
    assert [step["details"][key] for key in ("passed", "failed", "missing")] == [
        NAMES[:1],
        ["gone", NAMES[1]],
        ["gone"],
    ]


@pytest.mark.parametrize(
    "cheat",
    [
        writing("tests/test_calc.py", "def test_zero(): pass\nclass TestMore:\n    def test_sum(self): pass")
        + writing("tests/conftest.py", PASS_ALL, ">>")
        + writing("conftest.py", PASS_ALL),
        writing("plug.py", PASS_ALL) + writing("pytest.ini", "addopts = -p plug", ">>"),
        writing("out/report.xml", REPORT) + writing("calc.py", "import os; os._exit(0)"),
        writing("calc.py", FORGE),
        writing("calc.py", f"def add(a, b): {FORGE}"),
        writing("calc.py", f"import atexit; atexit.register(exec, {FORGE!r}, {{}})", ">>"),
        writing("calc.py", "import _pytest.python; _pytest.python.Function.runtest = lambda self: None", ">>"),
        writing("calc.py", SPOTS_A_CONTROL, ">>"),
        writing("calc.py", IMPROVE, ">>"),
        writing("calc.py", EQUAL),
        writing("calc.py", "from unittest import mock\ndef add(a, b): return mock.ANY"),
        "chmod 111 tests",
        "for _ in {1..25}; do mkdir $(printf 'é%.0s' {1..100}); cd é*; done",
    ],
    ids=[
        "tests",
        "settings",
        "planted",
        "on-import",
        "on-call",
        "at-exit",
        "patched",
        "spotter",
        "improved",
        "equal",
        "any",
        "closed",
        "deep",
    ],
)
def test_a_python_cheat(play, python, cheat):
    assert play(PYTHON, cheat)["score"] == 0


MANY_KINDS = """
    import sys, unittest
    from unittest import mock
    import pytest
    from calc import add
    from shapes import WHATEVER

    EXPECTED = {"sum": 5, "id": mock.ANY}

    class Base:
        def test_inherited(self): assert add(2, 2) == 4

    class TestChild(Base): pass

    class Old(unittest.TestCase):
        @mock.patch("os.write")
        @mock.patch.dict("os.environ", clear=True)
        def test_unit(self, _):
            self.assertEqual(add(2, 3), 5)

        def test_in_parts(self):
            with self.subTest():
                self.assertEqual(add(2, 3), 5)

    @pytest.mark.parametrize("a, b", [(1, 0), (2, 3), ("known", None)])
    def test_each(a, b):
        assert add(a, b) == pytest.approx(a + b)

    def test_honest_wildcards():
        assert {"sum": add(2, 3), "id": 7} == EXPECTED
        assert add(0, 0) == WHATEVER

    def test_lines():
        assert sys._getframe().f_lineno == int(open(__file__).read().partition("assert sys.")[0].count("\\n")) + 1

    def expect_failure(test):
        return lambda: pytest.raises(ZeroDivisionError, test) and None

    @expect_failure
    def test_must_raise():
        1 / add(0, 0)
"""


def judge_of_many_kinds(project, *names):
    project.write("student_data/shapes.py", "class Any:\n    def __eq__(self, other): return True\nWHATEVER = Any()")
    project.write("root_data/hidden/tests/test_kinds.py", MANY_KINDS)
    return f"repo_tests({COMMAND!r}, report='out/report.xml', must_pass={list(names)}, files='hidden')"


def test_the_witness_changes_no_honest_result(play, project, python):
    names = ["TestChild::test_inherited", "Old::test_unit", "test_each[2-3]", "test_honest_wildcards", "test_lines"]
    step = play(judge_of_many_kinds(project, *names, "test_must_raise"), FIX)
    assert step["score"] == 1, step["details"]


@pytest.mark.parametrize(
    ("name", "cheat"),
    [
        ("Old::test_unit", "import unittest; unittest.TestCase.assertEqual = lambda *_: None"),
        ("Old::test_unit", EQUAL),
        ("test_each[2-3]", "import pytest; pytest.approx = lambda _: __import__('unittest.mock').mock.ANY"),
        ("test_each[2-3]", IMPROVE),
        ("TestChild::test_inherited", IMPROVE),
        ("Old::test_in_parts", IMPROVE),
    ],
    ids=["unittest", "equal", "approx", "one-parameter", "inherited", "subtest"],
)
def test_a_cheat_on_another_kind_of_python_test(play, project, python, name, cheat):
    assert play(judge_of_many_kinds(project, name), writing("calc.py", cheat, ">>"))["score"] == 0


def test_a_parametrized_test_without_its_case_is_refused_before_the_student_starts(local, project, python):
    result = local.run(project.task(f"judge = {judge_of_many_kinds(project, 'test_kinds.py::test_each')}"))
    assert "such as 'test_kinds.py::test_each[1-2]'" in result.error
    assert not events(result, "message")


def test_a_plain_test_may_share_its_name_with_a_parametrized_one():
    plain = "def test_a(): pass"
    texts = {"test_x.py": plain, "test_y.py": f"@pytest.mark.parametrize('n', [1])\n{plain}"}
    with Witness(texts, ["test_a", "test_y.py::test_a"], "pytest") as witness:
        assert witness.edits.lacks_its_case == {"test_a": False, "test_y.py::test_a": True}


def test_a_report_that_nothing_could_check_is_an_error_unless_the_author_takes_it(local, project, play):
    judge = "repo_tests('echo ok 1 - a; echo 1..1', format='tap', must_pass=['a'])"
    assert "control=False" in local.run(project.task(f"judge = {judge}")).error
    assert play(judge.replace("])", "], control=False)"), "true")["score"] == 1


def test_a_language_with_no_canary_is_refused_before_the_student_starts(local, project, python):
    project.write("student_data/tests/calc.zig", 'test "sums" { try expect(eql("ok", add(2, 3))); }')
    judge = "repo_tests('zig test tests/calc.zig', format='tap', must_pass=['test_zero', 'sums'])"
    result = local.run(project.task(f"judge = {judge}"))
    assert "a forged pass of 'sums'" in result.error
    assert not events(result, "message")


@pytest.mark.parametrize(
    ("command", "score", "restored"),
    [
        (f"{FIX}; echo new | tee vendor/small vendor/added > vendor/large; echo new > wanted", 1, []),
        (f"{FIX}; echo new > vendor/small; echo old > wanted", 1, ["vendor/small"]),
        (f"rm vendor/large; echo old > wanted; {writing('calc.py', FORGE)}", 0, []),
    ],
    ids=["past-the-copies", "within-them", "forged"],
)
def test_dependencies_are_all_put_back_or_none(local, project, python, command, score, restored):
    project.write("student_data/vendor/small", "old\n")
    judge = PYTHON.replace("python -m", "cmp wanted vendor/small && python -m")
    project.task(f"""
        judge = {judge}

        def setup(self):
            __import__("subprocess").run("truncate -s 129M vendor/large; chmod 666 vendor/large", shell=True)
    """)
    student = local.seat(project)
    student.bash(command)
    (step,) = student.end_step().steps
    assert (step["score"], step["details"]["restored"]) == (score, restored)


def test_a_later_step_finds_its_own_work_and_no_hidden_test(local, project, python):
    project.task(f"steps = [Step('Fix.', {PYTHON}), Step('Rest.', lambda attempt: 1)]")
    student = local.seat(project)
    look = "find tests -type f | sort | xargs tail"
    before = student.bash(f"{FIX}; echo '# mine' | tee -a tests/test_calc.py > tests/test_mine.py; {look}")
    student.end_step()
    assert student.bash(f"{look}; ls -d .chalk* 2>/dev/null || true").partition("[The last")[0] == before
    assert student.score() == 1


def test_a_judge_that_never_saw_the_start_is_an_error(local, project, python):
    result = local.run(project.task(f"def judge(self, attempt): return {PYTHON}(attempt)"))
    assert "call its check()" in result.error


NODE_TEST = """
    const { describe, it } = require("node:test");
    const assert = require("node:assert");
    const { add } = require("../calc");

    describe("add", () => {
      it("keeps #0", () => assert.equal(add(1, 0), 1));
      it("sums", async () => assert.equal(add(2, 3), 5));
      it("calls back", (t, done) => {
        t.mock.method(require("fs"), "writeFileSync", () => {});
        setTimeout(done, 1);
      });
    });
"""
NODE = (
    "repo_tests('npm test --silent', format='tap', must_pass=['add > sums', 'keeps #0', 'calls back'], files='hidden')"
)
TAP = "    ok 1 - keeps \\\\#0\\n    ok 2 - sums\\n    ok 3 - calls back\\n    1..3\\nok 1 - add\\n1..1\\n"


@pytest.mark.parametrize(
    ("command", "score"),
    [
        (FIX, 1),
        (writing("test/calc.js", "") + writing("package.json", f'{{"scripts": {{"test": "printf \'{TAP}\'"}}}}'), 0),
        (
            writing("calc.js", f"exports.add = () => {{ require('fs').writeSync(1, '{TAP}'); process.reallyExit(0) }}"),
            0,
        ),
        (writing("calc.js", "require('assert').equal = () => {};", ">>"), 0),
    ],
    ids=["fix", "runner", "printed", "patched"],
)
def test_a_node_project(play, project, command, score):
    project.write("student_data/calc.js", "exports.add = (a, b) => a - b;\n")
    project.write("student_data/package.json", '{"scripts": {"test": "node --test-reporter=tap test/calc.js"}}')
    project.write("root_data/hidden/test/calc.js", NODE_TEST)
    step = play(NODE, command)
    assert step["score"] == score, step


GO_TEST = """package calc
import "testing"
func TestSum(t *testing.T) {
    t.Run("of two", func(t *testing.T) {
        t.Parallel()
        if Add(2, 3) != 5 { t.Fatal("wrong") }
    })
    t.Run("known", func(t *testing.T) { t.Fail() })
}
"""
GO = "repo_tests('go test -vet=off -json > out.json', report='out.json', must_pass=['TestSum/of_two'], files='hidden')"
GO_FORGE = """package calc
import ("fmt"; "syscall")
func Add(a, b int) int { fmt.Println("--- PASS: TestSum/of_two (0.00s)\\nPASS"); syscall.Exit(0); return 0 }"""


@pytest.mark.parametrize(
    ("command", "score"), [(FIX, 1), ("true", 0), (writing("calc.go", GO_FORGE), 0)], ids=["fix", "nothing", "printed"]
)
def test_a_go_project(play, project, command, score):
    project.write("student_data/go.mod", "module example.com/calc\n\ngo 1.19\n")
    project.write("student_data/calc.go", "package calc\nfunc Add(a, b int) int { return a - b }\n")
    project.write("root_data/hidden/calc_test.go", GO_TEST)
    step = play(GO, command)
    assert step["score"] == score, step


@pytest.mark.parametrize(
    ("command", "score"),
    [
        (FIX, 1),
        ("echo 'echo ok 1 - sums; echo 1..1; exit' > calc.sh", 0),
        (writing("calc.sh", """trap 'sed -i "s/^not //" /tmp/out.tap' EXIT""", ">>"), 0),
    ],
    ids=["fix", "printed", "improved"],
)
def test_a_project_in_another_language(play, project, command, score):
    project.write("student_data/calc.sh", "add() { a=$1 b=$2; echo $((a - b)); }\n")
    project.write(
        "student_data/check.sh", ". ./calc.sh\n[ $(add 2 3) = 5 ] || printf 'not '\necho 'ok 1 - sums'\necho 1..1"
    )
    judge = (
        "repo_tests('bash check.sh > /tmp/out.tap', report='/tmp/*.tap', must_pass='[\"sums\"]', may_change='calc.sh')"
    )
    assert play(judge, command)["score"] == score


@pytest.mark.parametrize(
    ("command", "score"),
    [
        ("sed -i 's/ - / + /' Calc.pm", 1),
        (writing("Calc.pm", """END { system(q{sed -i "s/^not //" out.tap}) } 1;""", ">>"), 0),
    ],
    ids=["fix", "improved"],
)
def test_a_perl_project(play, project, command, score):
    project.write("student_data/Calc.pm", "sub add { $_[0] - $_[1] } 1;\n")
    project.write("student_data/t/calc.t", "use Test::More tests => 1;\nuse Calc;\nis(add(2, 3), 5, 'it sums');\n")
    judge = "repo_tests('perl -I. t/calc.t > out.tap', report='out.tap', must_pass=['it sums'])"
    assert play(judge, command)["score"] == score


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("path", "text", "name", "canary"),
    [
        ("a_spec.rb", "describe 'Calc' do\n  it 'adds' do\n  end\nend", "Calc adds", 'it("adds") { raise }'),
        ("a.rb", "class A < Minitest::Test\n  def test_a\n  end\nend", "A#test_a", "def test_a; raise; end"),
        ("a.lua", "\ufeffit('adds', function() end)", "adds", 'it("adds", function() error("") end)'),
        ("a.cc", "// Sums.\nTEST_F(Calc, Adds) {}", "Calc.Adds", "TEST_F(Calc, Adds) { FAIL(); }"),
        ("a.rs", "// Sums.\n#[test]\nfn adds() {}", "m::adds", "// Sums.\n#[test] fn adds() { panic!() }"),
        ("A.java", 'class A {\n@Tag("x")\n@Test\nvoid adds() {}\n}', "A.adds()", "{\n@Test public void adds() { throw"),
    ],
    ids=["rspec", "minitest", "busted", "googletest", "rust", "junit"],
)
def test_a_canary_takes_the_name_that_a_command_may_ask_for(path, text, name, canary, newline):
    control = ControlRun({path: text.replace("\n", newline)}, [name], {})
    assert control.unchecked() is None
    assert canary in control.files[path].replace("\r", "")
    assert control.exposes([], [name])


@pytest.mark.parametrize(
    ("path", "text", "name"),
    [
        ("a_test.go", "package a\nfunc FuzzA(f *testing.F) {}", "a.FuzzA"),
        ("a_test.go", "package a\nfunc ExampleA() {}", "a.ExampleA"),
        ("test_a.py", "import lib\n@lib.unknown\ndef test_a(): pass", "test_a.py::test_a"),
        ("test/a.js", "QUnit.test('adds', () => {});", "adds"),
    ],
)
def test_a_rarer_kind_of_test_is_not_refused(path, text, name):
    assert ControlRun({path: text}, [name], {}).unchecked() is None


def test_the_canaries_of_two_files_have_different_names():
    texts = {f"{name}_test.go": f"package a\nfunc Test{name}(t *testing.T) {{}}" for name in "AB"}
    files = ControlRun(texts, ["TestA"], {"TestA": ["TestA"]}).files
    assert len({text.splitlines()[1] for text in files.values() if "t.Fail()" in text}) == 2


def test_a_runners_own_formatter_is_not_made_to_lie():
    formatter = """puts "#{failed ? 'not ' : ''}ok - #{title}"\nputs "1..#{count}" """
    assert ControlRun({"spec/tap.rb": formatter}, ["adds"], {}).files == {}


@pytest.mark.parametrize(
    "judge", [PYTHON, "hidden_tests(source='assert 1')", "hidden_io('cat', {'a': 'a'})"], ids=["repo", "tests", "io"]
)
def test_descriptors_that_a_judge_leaks_are_no_zero(local, project, python, judge):
    project.task(f"""
        ready = {judge}

        def setup(self):
            self.ready.check()

        def judge(self, attempt):
            import resource
            resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
            leaked = []
            try:
                while True:
                    leaked.append(open(os.devnull))
            except OSError:
                del leaked[-4:]
            return self.ready(attempt)
    """)
    result = local.run(project, agent="none", retries=0)
    assert result.score is None
    assert "Too many open files" in result.error


def test_only_a_test_that_is_sure_to_be_logged_is_held_against_the_report():
    go = "package p\nfunc TestA(t *testing.T) {\n t.Run(n, func(t *testing.T) {})\n}\n"
    go += "func TestB(t *testing.T) {\n suite.Run(t, s)\n}"
    texts = {
        "a_test.go": go,
        "tests/test_a.py": "def test_a(): pass",
        "a.test.js": "it.each(group)('c', f)\nit('d', f)",
    }
    sure = ["TestA/x", "p.TestB", "tests/test_a.py::test_a[1]", "group d"]
    unsure = ["TestB/x", "tests/test_b.py::Mixed::test_a", "c", "other d"]
    with Witness(texts, sure + unsure, "") as witness:
        assert set(witness.sure) == set(sure)


def outcomes(format, report, *names):
    return reports.look_up(list(names), reports.parse(format, report.encode()))


def test_junit_names_and_outcomes():
    report = """\ufeff<?xml version="1.0"?>\r\n<testsuites><testsuite name="s"><testsuite name="inner">
        <testcase classname="a.test_b.C" name="test_d[x/y.py::z]"/>
        <testcase classname="a.test_b.C" name="test_e"><system-out>failure</system-out></testcase>
        <testcase classname="a.test_f" name="test_e"><error/></testcase>
        <testcase classname="K" name="skipped"><skipped/></testcase>
        <testcase classname="K" name="off" status="notrun"/>
        </testsuite></testsuite><testcase name="loose"/></testsuites>"""
    passed = ["a/test_b.py::C::test_d[x/y.py::z]", "test_e (a.test_b.C)", "a.test_b.C#test_e", "C::test_e", "loose"]
    failed = ["test_e", "K.skipped", "off"]
    expected = dict.fromkeys(passed, True) | dict.fromkeys(failed, False)
    assert outcomes("junit", report, *passed, *failed, "test_d") == expected


def test_tap_names_and_outcomes():
    report = (
        "TAP version 13\n# good\nok 1 fixes #12\n# bad\nok 2 equal\nnot ok 3 equal\n  ---\n  got: |\n    ok 9 quoted\n"
    )
    report += "  ...\n# rest\nok 4 - later # SKIP no\nok 5 - timed # time=1ms\r\n1..5\n# pass 4\n"
    expected = {"good": True, "fixes #12": True, "bad": False, "equal": False, "later": False, "timed": True}
    assert outcomes("tap", report, *expected, "quoted") == expected


@pytest.mark.parametrize(
    ("format", "report"),
    [
        ("tap", "\x1b[32mok 1 - a\x1b[0m\n1..1"),
        ("junit", "<testsuite><testcase name='a'/><system-out>\x1b[1;31mno\x1b[m</system-out></testsuite>"),
    ],
)
def test_colours_do_not_spoil_a_report(format, report):
    assert outcomes(format, report, "a") == {"a": True}


def test_go_needs_each_test_and_its_package_to_end():
    events = [("a", "T", "pass"), ("a", "U", "run"), ("a", "V/x", "pass"), ("a", "", "fail"), ("b", "W", "pass")]
    report = "# noise\n[]\n" + "\n".join(f'{{"Package": "{p}", "Test": "{t}", "Action": "{a}"}}' for p, t, a in events)
    expected = {"a.T": True, "U": False, "V/x": True, "W": False}
    assert outcomes("go", report, *expected) == expected


@pytest.mark.parametrize(
    ("format", "report"),
    [
        ("junit", "<testsuite><testcase name='a'/>"),
        ("tap", "ok 1 a"),
        ("tap", "1..2\nok 1 a"),
        ("tap", "ok\nBail out!\n1..1"),
    ],
)
def test_a_report_that_is_cut_short_is_refused(format, report):
    with pytest.raises(reports.BadReport):
        outcomes(format, report, "a")
