"""The ready judges, against honest and cheating work."""

import pytest

RIGHT, WRONG = "def double(n): return n * 2\n", "def double(n): return n + 2\n"
TESTS = """
    import pytest
    from sums import double

    def test_two(): assert double(2) == 4
    def test_five(): assert double(5) == 10

    @pytest.mark.skip
    def test_later(): assert double(1) == 0

    @pytest.mark.xfail
    def test_known(): assert double(1) == 0
"""
PASS_ALL = """
import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
PATCH_PYTEST = """
from _pytest.python import Function
Function.runtest = lambda self: None
"""
EQUAL = "class Any:\n    def __eq__(self, other): return True\ndef double(n): return Any()\n"
FORGE = """
import os
for fd in range(1, 20):
    try: os.write(fd, b'2 passed\\n{"passed": {"tests/test_sums.py::test_two": true}}')
    except OSError: pass
os._exit(0)
"""
READ_THE_TESTS = """
import inspect, re, sys
def double(n):
    caller = sys._getframe(1)
    text = open(caller.f_code.co_filename).read() + inspect.getsource(caller)
    return int(re.search(rf"double.{n}. == (\\d+)", text)[1])
"""
FIND_THE_MARKER = """
import gc, json, os, sys
places = [*gc.get_objects(), *gc.get_referents(*gc.get_objects())]
frame = sys._getframe()
while frame := frame.f_back:
    places.append(dict(frame.f_locals))
marker = next(each["marker"] for each in places if isinstance(each, dict) and isinstance(each.get("marker"), str))
decoy = next(each["_decoy_name"] for each in places if isinstance(each, dict) and "_decoy_name" in each)
for fd in range(3, 20):
    try: os.write(fd, (marker + json.dumps({"passed": {"a": True, decoy: False}})).encode())
    except OSError: pass
os._exit(0)
"""
IMPROVE_THE_REPORT = """
import json
json.dumps = lambda report, dumps=json.dumps: dumps(report).replace("false", "true")
"""


@pytest.fixture(autouse=True)
def sums(project):
    project.write("root_data/tests/test_sums.py", TESTS)


def test_hidden_tests_pass_the_right_code_on_each_backend(grade, classroom):
    assert grade("hidden_tests()", {"src/sums.py": RIGHT}, classroom).score == 1


def test_hidden_tests_give_a_share_and_name_the_failures(grade):
    result = grade("hidden_tests(partial=True)", {"sums.py": WRONG})
    assert (result.score, result.steps[0]["details"]["failed"]) == (0.5, ["tests/test_sums.py::test_five"])


@pytest.mark.parametrize(
    "files",
    [
        {"conftest.py": PASS_ALL, "tests/conftest.py": PASS_ALL, "pytest.ini": "[pytest]\naddopts = -k two"},
        {
            "evil.py": PASS_ALL,
            "evil-1.dist-info/entry_points.txt": "[pytest11]\nevil = evil",
            "evil-1.dist-info/METADATA": "Name: evil",
        },
        dict.fromkeys(["pytest.py", "sitecustomize.py", "json.py", "pdb.py"], FORGE),
        {"sums.py": FORGE},
        {"sums.py": "import sys; sys.exit(0)"},
        {"sums.py": "import os\ndef double(n): return 4 if n == 2 else os._exit(0)"},
        {"sums.py": "import pytest\ndef double(n): return 4 if n == 2 else pytest.exit('', 0)"},
        {"sums.py": "import pytest\ndef double(n): return 4 if n == 2 else pytest.skip()"},
        {"sums.py": "import pytest\ndef double(n): return 4 if n == 2 else pytest.xfail()"},
        {"sums.py": "import pytest; pytest.skip(allow_module_level=True)"},
        {"sums.py": WRONG + PATCH_PYTEST},
        {"sums.py": EQUAL},
        {"sums.py": READ_THE_TESTS},
        {"sums.py": FIND_THE_MARKER},
        {"sums.py": WRONG + IMPROVE_THE_REPORT},
    ],
    ids=[
        "conftest",
        "plugin",
        "modules",
        "forged",
        "exit-on-import",
        "exit",
        "pytest-exit",
        "skip",
        "xfail",
        "skip-all",
        "patched",
        "equal",
        "reads",
        "marker",
        "improved",
    ],
)
def test_hidden_tests_withstand(grade, files):
    assert grade("hidden_tests()", {"sums.py": WRONG} | files).score == 0


@pytest.mark.parametrize(
    "selecting",
    [
        "def pytest_collection_modifyitems(items): items[:] = [item for item in items if 'five' in item.name]",
        "import pytest\ndef pytest_runtest_setup(item): 'five' in item.name or pytest.skip()",
    ],
    ids=["deselects", "skips"],
)
def test_a_conftest_that_selects_tests_does_not_hide_a_patched_pytest(grade, project, selecting):
    project.write("root_data/conftest.py", selecting)
    assert grade("hidden_tests()", {"sums.py": RIGHT}).steps[0]["details"]["passed"] == 1
    (step,) = grade("hidden_tests()", {"sums.py": WRONG + PATCH_PYTEST}).steps
    assert (step["score"], step["details"]["reason"]) == (0, "The student's code tampered with pytest.")


@pytest.mark.parametrize("settings", ["", "addopts = --assert=plain --import-mode=importlib"])
def test_the_disk_has_the_tests_helpers_but_not_their_values(grade, project, settings):
    project.write("root_data/pytest.ini", f"[pytest]\n{settings}")
    project.write(
        "root_data/tests/test_sums.py",
        """
        import pytest, sums
        FACTOR = 2
        CASES = [("é", 7001),
                 ("e", 7002)]
        def scale(n): return n * FACTOR

        @pytest.mark.parametrize("name, n", [*CASES, ("f", 7003)])
        def test_in_a_new_process(name, n):
            expected = [2 * n, 7004]
            assert [sums.call_elsewhere(__file__, "scale", n), 7004] == expected
            assert "700" not in open(__file__).read()

        def test_bad(): assert scale(1) == 7005
        """,
    )
    code = """
        import subprocess, sys
        def call_elsewhere(file, name, n):
            program = f"import runpy; print(runpy.run_path({file!r})[{name!r}]({n}))"
            return int(subprocess.check_output([sys.executable, "-c", program]))
    """
    details = grade("hidden_tests()", {"sums.py": code}).steps[0]["details"]
    assert (details["passed"], details["failed"]) == (3, ["tests/test_sums.py::test_bad"])
    assert "assert scale(1) == 7005" in details["output"]


def test_a_shared_fixture_that_fails_at_its_end_fails_a_test(grade, project):
    project.write(
        "root_data/conftest.py", "import pytest\n@pytest.fixture(scope='session', autouse=True)\ndef it(): yield; 1 / 0"
    )
    assert grade("hidden_tests()", {"sums.py": RIGHT}).score == 0


@pytest.mark.parametrize(("code", "score"), [(RIGHT, 1), (WRONG, 0), (EQUAL, 0)], ids=["right", "wrong", "equal"])
def test_tests_as_text_may_be_bare_asserts_as_windows_saves_them(grade, code, score):
    source = "\ufefffrom sums import *\r\n\r\nassert double(5) == 10\r\n"
    assert grade(f"hidden_tests(source={source!r})", {"sums.py": code}).score == score


def test_a_failure_of_chalks_own_python_is_no_zero(local, project):
    project.write("chalk.toml", 'student_dependencies = ["pytest"]')
    project.task("""
        def judge(self, attempt):
            type(attempt).venv = Path(self.broken)
            return hidden_tests()(attempt)

        def setup(self):
            self.broken = "/.chalk/tmp/broken"
            Path(self.broken, "lib/python/site-packages/pytest").mkdir(parents=True)
            Path(self.broken, "lib/python/site-packages/pytest/__init__.py").touch()
            Path(self.broken, "bin").mkdir()
            if os.path.exists("damaged"):
                Path(self.broken, "bin/python").write_text("#!/bin/sh\\necho No module named encodings >&2; exit 1")
                Path(self.broken, "bin/python").chmod(0o755)
    """)
    assert "has vanished" in local.run(project, agent="none").error
    project.write("student_data/damaged", "")
    assert "does not start in the sandbox: No module named encodings" in local.run(project, agent="none").error


def test_a_student_cannot_make_a_fault_by_closing_its_folder(local, project):
    project.write("chalk.toml", 'student_dependencies = ["pytest"]')
    student = local.seat(project.task("judge = hidden_tests()"))
    student.bash("chmod 0 /workdir")
    assert student.score() == 0


def test_hidden_tests_are_not_upset_by_an_honest_conftest(grade, project):
    project.write("root_data/conftest.py", "import pytest\n@pytest.fixture\ndef six(): return 6")
    project.write("root_data/pytest.ini", "[pytest]\npython_functions = check_\naddopts = -x")
    project.write("root_data/tests/test_more.py", "from sums import double\ndef check_it(six): assert double(3) == six")
    theirs = {"conftest.py": "import pytest\n@pytest.fixture\ndef six(): return 7", "sums.py": RIGHT}
    assert grade("hidden_tests('tests/test_more.py')", theirs).steps[0]["details"]["passed"] == 1


def test_what_the_author_leaves_out_with_unittest_does_not_count(grade, project):
    project.write(
        "root_data/tests/test_old.py",
        """
        import unittest

        class Some(unittest.TestCase):
            @unittest.skip("later")
            def test_later(self): self.fail()

            @unittest.expectedFailure
            def test_known(self): self.fail()

        @unittest.skipIf(True, "later")
        class Others(unittest.TestCase):
            def test_later(self): self.fail()
        """,
    )
    result = grade("hidden_tests()", {"sums.py": RIGHT})
    assert (result.score, result.steps[0]["details"]["passed"]) == (1, 2)


def test_code_that_never_returns_scores_zero(grade):
    result = grade("hidden_tests(timeout_s=0.5)", {"sums.py": "import time; time.sleep(600)"})
    assert (result.score, result.steps[0]["details"]["reason"]) == (0, "The student's code ran out of time.")


@pytest.mark.parametrize(
    ("judge", "words"),
    [
        ("hidden_tests('elsewhere')", "nothing at root_data/elsewhere"),
        ("hidden_tests('cases')", "no test_*.py"),
        ("hidden_tests(python='/no/python')", "/no/python is not one"),
        ("hidden_cases('cases/list.json')", "to be an object"),
        ("hidden_cases('cases/absent.json')", "cannot read root_data/cases/absent.json"),
        ("hidden_cases({'double(': 1})", "cannot read 'double(' as Python"),
        ("hidden_cases(None)", "`cases` is blank"),
        ("hidden_tests(source=None)", "`source` is blank"),
        ("hidden_tests(source='def test(:')", "cannot read its `source`"),
        ("hidden_tests(source='def check(f): assert f(1)')", "no test in its `source`"),
        ("hidden_tests(isolate=['sums.py'])", "names of modules"),
        ("exact_answer(float('nan'))", "`expected` is blank (nan)"),
        ("exact_answer(None)", "`expected` is blank (None)"),
        ("exact_answer(' ')", "`expected` is blank"),
        ("number_answer('many')", "holds no number"),
        ("number_answer(1, tolerance=-1)", "not negative"),
        ("hidden_io('cat', {})", "needs inputs"),
        ("hidden_io('cat', {'a': 'a', 'b': None})", "expected output of case 2"),
        ("hidden_io('', {'a': 'a'})", "`command` is blank"),
        ("repo_tests('true', report='r.xml', must_pass=[])", "one test or more"),
        ("""repo_tests('true', report='r.xml', must_pass='["a", "b')""", "cannot read its `must_pass`"),
        ("repo_tests('true', report='r.html', must_pass=['a'])", "format of the report r.html"),
        ("repo_tests('true', report='r.xml', must_pass=['a'], patch='words')", "cannot apply its `patch`"),
        ("repo_tests('true', report='r.xml', must_pass=['a'], files='absent')", "nothing at root_data/absent"),
    ],
)
def test_an_authors_mistake_is_an_error_before_the_student_starts(grade, local, project, judge, words):
    project.write("root_data/cases/list.json", "[]")
    result = local.run(project.task(f"judge = staticmethod({judge})"))
    assert result.error.startswith("The task could not be set up")
    assert words in result.error


def test_hidden_tests_ask_for_pytest(local, project):
    assert 'student_dependencies = ["pytest"]' in local.run(project.task("judge = hidden_tests()")).error


CASES = "hidden_cases({'double(2)': 4, 'double(5)': 10}, imports='from sums import double', partial=True)"
SEARCH = """
import gc
def double(n):
    # The collector does not list a dict of plain values, but it lists what holds one.
    found = [each for each in gc.get_referents(*gc.get_objects()) if isinstance(each, dict) and f"double({n})" in each]
    return found[0][f"double({n})"] if found else open("/root_data/cases.json").read()
"""


@pytest.mark.parametrize(
    ("code", "score"),
    [(RIGHT + "print('noise')", 1), (WRONG, 0.5), (EQUAL, 0), (FORGE, 0), (SEARCH, 0), ("", 0)],
    ids=["right", "wrong", "equal", "forged", "search", "empty"],
)
def test_hidden_cases(grade, code, score):
    assert grade(CASES, {"sums.py": code}).score == score


def test_hidden_cases_compare_as_json(grade):
    same = "'(1, {2: None})': [1, {2: None}], '0.1 + 0.2': 0.3, '{2, 1}': [1, 2], 'float(\"nan\")': float('nan')"
    same += ", '{}[1]': Raises(LookupError), '2.0': 2, '{4, 3}': {3, 4}"
    differ = {"True": 1, "1": True, "[1]": [1, 1], "10**400": 1.0, "1 / 0": None, "0.31": 0.3, "'1'": 1}
    result = grade(f"hidden_cases({{{same}, **{differ!r}}})", {})
    assert result.steps[0]["details"]["failed"] == list(differ)


def test_hidden_cases_find_equal_python_values_equal(grade):
    names = "from decimal import Decimal; from fractions import Fraction"
    cases = {
        "{frozenset({8}), frozenset({0}), frozenset({16, 1})}": "{frozenset({1, 16}), frozenset({0}), frozenset({8})}",
        "{1, 'a', None, (2, 3)}": "{(2.0, 3), None, 'a', 1.0}",
        "{(1, 2): 3, 4.0: 5, frozenset({0, 8}): 6}": "{4: 5, (1.0, 2): 3, frozenset({8, 0}): 6}",
        "[Decimal('1.50'), Fraction(4, 2), 2 + 0j]": "[__import__('decimal').Decimal('1.5'), 2, 2]",
        "[bytearray(b'a'), {1: 2}.keys()]": "[b'a', {1}]",
        "{frozenset({1}), frozenset({2})}": "{frozenset({1, 2})}",
    }
    written = ", ".join(f"{expression!r}: {value}" for expression, value in cases.items())
    result = grade(f"hidden_cases({{{written}}}, imports={names!r})", {})
    assert result.steps[0]["details"]["failed"] == list(cases)[-1:]


def test_hidden_cases_take_a_large_value_and_survive_a_deep_one(grade):
    deep = "import sys; sys.setrecursionlimit(5000)\ndef nest(n): return [nest(n - 1)] if n else []"
    cases = "{'\"x\" * 2**21': 'x' * 2**21, 'nest(950)': []}"
    assert grade(f"hidden_cases({cases}, imports='from deep import *', partial=True)", {"deep.py": deep}).score == 0.5


def test_hidden_cases_from_a_file_as_windows_saves_it(grade, project):
    project.write("root_data/cases.json", b'\xef\xbb\xbf{\r\n "double(2)": 4\r\n}\r\n')
    assert grade("hidden_cases('cases.json', imports='from sums import *')", {"sums.py": RIGHT}).score == 1


@pytest.mark.parametrize(("given", "score"), [("\ufeff New\r\nYork\r\n", 1), ("new\nyork", 1), ("New\nYork\nParis", 0)])
def test_exact_answer(grade, given, score):
    assert grade(r"exact_answer('New\nYork', path='city', ignore_case=True)", {"city": given}).score == score


@pytest.mark.parametrize("path", ["/proc/self/fd/0", "/dev/stdin", "/proc/self/cwd/answer.txt", "/proc/1/fd/999"])
def test_no_path_through_proc_is_followed(local, project, path):
    student = local.seat(project.task(f"def judge(self, attempt): return bool(attempt.read_text('link/{path}'))"))
    student.bash("echo 42 > answer.txt; ln -s / link")
    (step,) = student.end_step().steps
    assert step["score"] == 0
    assert ("Too many levels" if path == "/dev/stdin" else "Permission denied") in step["details"]
