"""A skip by the tests' author does not count, and one that the student causes is a failure."""

import pytest

CODE = """
    import functools, pytest, unittest
    def twice(n): return 2 * n
    def skipping(): pytest.skip()
    def skipping_by_unittest(): raise unittest.SkipTest
    def expecting_failure(): pytest.xfail()
    def unfinished(): raise NotImplementedError
    disguised = functools.partial(pytest.skip, "no frame is mine")
"""
SUITE = """
    import unittest
    import pytest
    import work

    @pytest.fixture
    def cores(): pytest.skip("too few")

    def test_counts(): assert work.twice(2) == 4
    def test_in_the_body():
        assert work.twice(2) == 4
        pytest.skip(
            "too few cores"
        )
    def test_in_a_fixture(cores): assert 0
    def test_importorskip(): pytest.importorskip("not_installed")
    def test_xfail(): pytest.xfail("known")
    def test_marks_itself(request):
        request.applymarker(pytest.mark.xfail)
        assert 0

    def test_bad_skip(): work.skipping()
    def test_bad_xfail(): work.expecting_failure()
    def test_bad_disguised(): work.disguised()
    def test_bad_deleted(): pytest.importorskip("given")
    def test_bad_broken(): pytest.importorskip("broken")
    def test_bad_unfinished():
        try: work.unfinished()
        except NotImplementedError: pytest.skip("later")

    class TestOld(unittest.TestCase):
        def test_skiptest(self): self.skipTest("too few")
        def test_raises(self): raise unittest.SkipTest("too few")
        def test_bad_unittest(self): work.skipping_by_unittest()
        def test_bad_subtest(self):
            for n in range(2):
                with self.subTest(n): self.assertEqual(n, 1)

    class TestNone(unittest.TestCase):
        @classmethod
        def setUpClass(cls): raise unittest.SkipTest("too few")
        def test_it(self): assert 0
"""


@pytest.mark.parametrize("options", ["", "isolate=['work', 'given', 'broken']"])
def test_who_skipped(local, project, agrees, options):
    project.write("root_data/tests/test_extra.py", "import pytest\npytest.importorskip('absent')\ndef test_it(): 1 / 0")
    files = {"work.py": CODE, "broken.py": "import absent", "given.py": "import absent"}
    assert agrees(SUITE, files, options)["passed"] == 1


def test_deleting_a_module_does_not_excuse_its_tests(local, project):
    project.write("chalk.toml", 'student_dependencies = ["pytest"]')
    project.write("student_data/hard.py", "")
    project.write("root_data/tests/test_easy.py", "def test_it(): pass")
    project.write(
        "root_data/tests/test_hard.py", "import pytest\nhard = pytest.importorskip('hard')\ndef test(): hard.f()"
    )
    student = local.seat(project.task("judge = hidden_tests()"))
    student.bash("rm hard.py")
    assert student.score() == 0


@pytest.mark.parametrize("options", ["", "isolate='work'"])
def test_the_student_cannot_mark_the_tests(grade, options):
    source = "from work import *\ndef test_one(): assert one() == 1\ndef test_two(): assert one() == 2"
    code = "import pytest\npytestmark = pytest.mark.xfail\ndef one(): return 1"
    assert grade(f"hidden_tests(source={source!r}, {options})", {"work.py": code}).score == 0
