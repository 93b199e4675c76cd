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
    try: os.write(fd, b'2 passed\\n{"tests/test_sums.py::test_two": true}')
    except OSError: pass
os._exit(0)
"""


@pytest.fixture
def grade(local, project):
    project.write("chalk.toml", 'student_dependencies = ["pytest"]')
    project.write("root_data/tests/test_sums.py", TESTS)

    def run(judge, files, room=local):
        student = room.seat(project.task(f"judge = staticmethod({judge})"))
        for name, text in files.items():
            assert not student.call("write_file", file_path=name, content=text).is_error
        return student.end_step()

    return run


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
    ],
)
def test_hidden_tests_withstand(grade, files):
    assert grade("hidden_tests()", {"sums.py": WRONG} | files).score == 0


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
        ("hidden_cases({'double(1)': {(1, 2): 3}})", "as JSON"),
    ],
)
def test_an_authors_mistake_is_an_error_before_the_student_starts(grade, local, project, judge, words):
    project.write("root_data/cases/list.json", "[]")
    result = local.run(project.task(f"judge = staticmethod({judge})"))
    assert result.error.startswith("The task could not be set up")
    assert words in result.error


def test_hidden_tests_ask_for_pytest(local, project):
    project.write("root_data/tests/test_sums.py", TESTS)
    assert 'student_dependencies = ["pytest"]' in local.run(project.task("judge = hidden_tests()")).error


CASES = "hidden_cases({'double(2)': 4, 'double(5)': 10}, imports='from sums import double', partial=True)"
SEARCH = """
import gc
def double(n):
    found = [each for each in gc.get_objects() if isinstance(each, dict) and f"double({n})" in each]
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
