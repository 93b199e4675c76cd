"""What the edited tests write, and what follows from it."""

from dataclasses import dataclass, field

from chalk.judges._repo.reports import Case


@dataclass(frozen=True)
class WatchedTest:
    """How one name of `must_pass` shows in the log."""

    keys: list[str]
    """The test is logged under one of these."""
    words: list[str]
    """Its function or title, as the source has it."""
    is_sure: bool
    """Whether it cannot pass without being logged."""


@dataclass
class Edits:
    files: dict[str, str] = field(default_factory=dict)
    names: dict[str, WatchedTest] = field(default_factory=dict)
    lacks_its_case: dict[str, bool] = field(default_factory=dict)
    """For a name in Python, whether it is that of a parametrized function, and says no case."""
    may_miss_a_failure: bool = False
    """Whether a test can fail and still get to its end, as with unittest's `subTest`."""


class WitnessLog:
    """Each line has `started` or `passed`, what tells the tests of one key apart, and the key, with NUL between."""

    def __init__(self, text: str) -> None:
        tests: dict[str, set[tuple[str, str]]] = {"started": set(), "passed": set()}
        for line in text.split("\n"):
            match line.split("\0"):
                case [state, instance, key] if state in tests:
                    tests[state].add((instance, key))
        self._passed = {_without_parameters(key) for _, key in tests["passed"]}
        self._failed = {key for _, key in tests["started"] - tests["passed"]}

    def contradicts(self, test: WatchedTest, cases: list[Case]) -> bool:
        """Whether a test that the report passes has not passed."""
        if test.is_sure and self._passed.isdisjoint(map(_without_parameters, test.keys)):
            return True
        # Several tests may have one key. Then the report must at least own up to a failure under it.
        for key in self._failed.intersection(test.keys):
            if not any(case.mentions(key) for case in cases if not case.passed):
                return True
        return False


def _without_parameters(key: str) -> str:
    return key.partition("[")[0]
