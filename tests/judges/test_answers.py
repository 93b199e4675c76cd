"""`number_answer` and `hidden_io`."""

from decimal import Decimal
from fractions import Fraction
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chalk.judges import number_answer


def score(expected, answer, **options):
    return number_answer(expected, **options)(SimpleNamespace(answer=answer)).value


@pytest.mark.parametrize(
    ("expected", "answers"),
    [
        (42, ["42", "\ufeff 42.\r\n", "+42.00", "**42**", "`42`", "4.2e1", "84/2", "0x2A", "\uff14\uff12", "042"]),
        (42, ["Forty-two.", "42 km", "42 m^2", "42m\u00b2", "x = 42", "It is 42!", "42, yes 42", "- 42", "$42$"]),
        (42, ["6 * 7 gives \\boxed{42}", "6 times 7. The answer is 42.", "40 + 2\n#### 42", "1. Add\n**Answer:** 42"]),
        (1234567.5, ["1,234,567.5", "$1,234,567.50", "1 234 567,5", "1.234.567,5", "1_234_567.5", "12,34,567.5"]),
        (1234567.5, ["1{,}234{,}567.5", "1.2345675 \u00d7 10^6", "1.2345675\\times10^{6}", "1.2345675 million"]),
        (-0.5, ["-.5", "\u22120.5", "-1/2", "1/-2", "-\\frac{1}{2}", "\\dfrac{-1}{2}", "-50%", "-0,5", "-\u00bd"]),
        (-0.5, ["-$0.50", "minus 0.5", "-5e-1", "-5\u00d710\u207b\u00b9", "\\boxed{-\\frac12}"]),
        (90, ["\\boxed{90^\\circ}", "90^{\\circ}", "Step 1 is done.\r\n\r\n**Answer:**\r\n\r\n90", "7.5 dozen"]),
        (-5, ["\\boxed{- 5}", "x = - 5"]),
        (10**9, ["$1B", "1bn", "$1,000M", "a billion"]),
        (5, ["5m", "$5m$", "(5)"]),
        (1.5, ["1 1/2", "1\u00bd", "1\\frac{1}{2}", "3 / 2"]),
        (1024, ["2^10", "2**10", "1,024", "one thousand and twenty-four"]),
        (0.1 + 0.2, ["0.3", "30 percent"]),
        ("50%", ["50%", "50", "0.5"]),
        ("1,000\r\n", ["1000", "1k"]),
        (Fraction(1, 3), ["1/3"]),
        (Decimal("1E+3"), ["1000"]),
    ],
)
def test_a_number_however_it_is_spelled(expected, answers):
    assert [answer for answer in answers if not score(expected, answer)] == []


@pytest.mark.parametrize(
    ("expected", "answers"),
    [
        (42, ["", "no idea", "nan", "inf", "-42", "420", "4.2", "42.01", "41 or 42", "42\n43", "40-42", "42k", "42/0"]),
        (42, ["\\boxed{41} \\boxed{42}", "not 42", "> 42", "\\sqrt{42}", "42\u03c0", "42i", "x42", "forty two three"]),
        (42, ["The answer is 41 or 42", "1e999999999", "9^9999999", "4" * 5000, "42" + " " * 200_000, "42.0.1"]),
        (42, ["\u00b142", "\\boxed{\\pm 42}", "42 tenths", "42 dozen", "$42M", "\\boxed{- 42}"]),
        (1.2, ["(1,2)", "\\boxed{[1,2]}"]),
        (10**30, [str(10**30 + 1)]),
        (1e15, [str(10**15 + 1)]),
        (1, ["1,000", "1,2,3", "one two"]),
    ],
)
def test_what_is_not_the_number(expected, answers):
    assert [answer[:50] for answer in answers if score(expected, answer)] == []


def test_tolerances():
    assert [score(1000, answer, tolerance=0.01) for answer in ("1000.01", "999.99", "1000.011")] == [1, 1, 0]
    assert [score(1000, answer, relative_tolerance=0.01) for answer in ("1010", "1011")] == [1, 0]


@given(st.one_of(st.integers(), st.floats(allow_nan=False, allow_infinity=False)))
def test_python_spells_a_number_readably(number):
    assert all(score(number, spelled) for spelled in (repr(number), f"{number:,}", f"The answer is {number:_}."))


@given(st.text("0123456789.,-+/e^%x {}\\k\u00b2\u0663", max_size=30))
def test_no_answer_raises(answer):
    assert score(7, answer) in (0, 1)


def test_a_number_from_a_file(grade):
    assert grade("number_answer(1200, path='total')", {"total": "1,200\r\n"}, answer="7").score == 1


SUMS = r"hidden_io('bash add.sh', {'2 2\n': '4\n', '2 3\r\n': '\ufeff5\r\n'}, partial=True, timeout_s=60)"


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("read a b; printf '%s \\r\\n\\n' $((a + b)); echo noise >&2", 1),
        ("read a b; echo $((a * b))", 0.5),
        ("read a b; echo $((a + b)); exit 1", 0),
        ("echo 4; echo 5", 0),
        ("read a b; echo $((a + b)); yes | head -c 5000000", 0),
    ],
    ids=["right", "half", "status", "both", "flood"],
)
def test_hidden_io(grade, program, expected):
    assert grade(SUMS, {"add.sh": program}).score == expected


def test_hidden_io_builds_once_and_reads_a_folder_of_cases(grade, project):
    project.write("root_data/cases/1.in", "1\n")
    project.write("root_data/cases/1.out", "a third is 0.333333\n")
    judge = "hidden_io(['./third'], 'cases', build='install third.py third', tolerance=1e-5)"
    assert grade(judge, {"third.py": "#!/usr/bin/env python\nprint('a third is', int(input()) / 3)"}).score == 1
    assert grade(judge, {}).steps[0]["details"]["reason"] == "The build failed."


def test_hidden_io_stops_a_program_that_never_ends(grade):
    (step,) = grade("hidden_io('sleep 600', {'a': 'b', 'c': 'd'}, timeout_s=0.2)", {}).steps
    assert (step["score"], [each["reason"] for each in step["details"]["failed"]]) == (0, ["It ran out of time."])
