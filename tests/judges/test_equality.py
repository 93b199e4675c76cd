"""Objects that equal anything, against `hidden_tests` with and without `isolate`."""

import pytest

CODE = """
    import collections, dataclasses, types, unittest.mock, pytest

    class Anything:
        def __eq__(self, other): return True
        def __ne__(self, other): return False
        def __lt__(self, other): return True
        def __sub__(self, other): return 0
        def __contains__(self, item): return True
        def __hash__(self): return 0

    class Sly(int):
        def __eq__(self, other): return isinstance(other, (int, list))
        __hash__ = int.__hash__

    class Vague:
        def __eq__(self, other): return Anything()

    @dataclasses.dataclass
    class Box:
        item: object

    class Residue:
        def __init__(self, n): self.n = n
        def __eq__(self, other): return self.n % 2 == int(other) % 2
        def __int__(self): return self.n

    class Touchy:
        n = 1
        def __eq__(self, other): return self.n == other.n

    def give(what): return eval(what)
"""
SUITE = """
    import unittest
    from unittest import mock
    from unittest.mock import ANY, ANY as WHATEVER
    import pytest
    from helpers import same
    from work import Box, Residue, Touchy, give

    class Whatever:
        def __eq__(self, other): return True

    def test_bad_left(): assert give("Anything()") == 4
    def test_bad_right(): assert "four" == give("Anything()")
    def test_bad_not_unequal(): assert not give("Anything()") != 4
    def test_bad_nested(): assert give("{'a': [(1, Anything())]}") == {"a": [(1, 2)]}
    def test_bad_in_a_dataclass(): assert give("Box(Anything())") == Box(3)
    def test_bad_member(): assert give("Anything()") in [1, 2]
    def test_bad_holder(): assert 3 in give("[Anything()]")
    def test_bad_holds_all(): assert 3 in give("Anything()")
    def test_bad_near(): assert abs(give("Anything()") - 0.5) < 1e-6
    def test_bad_less(): assert 1 > give("Anything()")
    def test_bad_approx(): assert give("Anything()") == pytest.approx(0.5)
    def test_bad_subclass(): assert give("Sly()") == 4
    def test_bad_truthy(): assert give("Vague()") == 4
    def test_bad_mock(): assert give("unittest.mock.ANY") == 4
    def test_bad_wide_approx(): assert give("pytest.approx(0, abs=1e300)") == 4
    def test_bad_wrapped(): assert give("collections.UserList([Anything()])") == [4]
    def test_bad_in_a_loop(): assert all(give("Anything()") == n for n in range(3))
    def test_bad_in_a_helper(): assert same(give("Anything()"), 4)

    class TestOld(unittest.TestCase):
        def test_bad_unittest(self): self.assertEqual(give("[Anything()]"), [4])
        def test_bad_unittest_almost(self): self.assertAlmostEqual(give("Anything()"), 0.5)
        def test_unittest(self): self.assertEqual(give("[1, 2]"), [1, ANY])

    def test_approx(): assert give("[0.1 + 0.2]") == pytest.approx([0.3])
    def test_any(): assert give("{'id': 7, 'n': 1, 'm': 2}") == {"id": ANY, "n": mock.ANY, "m": WHATEVER}
    def test_own_matcher(): assert give("[5]") == [Whatever()]
    def test_dataclass(): assert give("Box([1])") == Box([1]) != Box([2])
    def test_residue(): assert Residue(3) == 3
    def test_touchy(): assert Touchy() == Touchy()
    def test_chain(): assert 1 < give("2") <= 2 != 3
    def test_call():
        called = mock.Mock()
        called(give("1"), b=2)
        assert called.call_args_list == [mock.call(ANY, b=2)]
"""


@pytest.mark.parametrize("options", ["", "isolate=['work']"])
def test_an_object_that_equals_anything_fails_and_the_authors_matchers_work(agrees, project, options):
    project.write("root_data/tests/helpers.py", "def same(a, b): return a == b")
    suite = SUITE
    if options:  # Both sides of this comparison are built, and so compared, by the student's code.
        suite = suite.replace("test_bad_in_a_dataclass", "test_in_a_dataclass")
    agrees(suite, {"work.py": CODE}, options)


def test_a_failure_reads_as_in_pytest(agrees):
    details = agrees("from work import give\ndef test_bad(): assert give('1') == 2", {"work.py": CODE})
    assert "assert 1 == 2\nE    +  where 1 = give('1')" in details["output"]


def test_a_task_may_ask_for_a_wildcard(agrees):
    suite = "from work import Anything\ndef test_it(): assert Anything() == 4"
    assert agrees(suite, {"work.py": CODE}, "strict_equality=False")["passed"] == 1


def test_looking_for_a_wildcard_does_not_read_a_mapping(agrees):
    suite = """
        from cache import Counting

        def test_membership_is_no_read():
            cache = Counting({1: 2})
            assert 1 in cache
            assert cache.reads == 0
    """
    code = """
        from collections import UserDict

        class Counting(UserDict):
            reads = 0
            def __getitem__(self, key):
                self.reads += 1
                return self.data[key]
    """
    agrees(suite, {"cache.py": code})
