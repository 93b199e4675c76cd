"""Whether the libraries that tests assert with still reject what is wrong."""

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

# Each assertion, with arguments for which it must fail.
_OF_UNITTEST: "list[tuple[Any, ...]]" = [
    *(("assertEqual", kind([1]), kind([2])) for kind in (sum, str, list, tuple, set, dict.fromkeys)),
    *((f"assert{name}", 1, 2) for name in ("AlmostEqual", "Is", "Greater", "GreaterEqual")),
    *((f"assert{name}", 1, 1) for name in ("NotEqual", "NotAlmostEqual", "IsNot")),
    *((f"assert{name}", 2, 1) for name in ("Less", "LessEqual")),
    *((f"assert{name}Equal", [1], [2]) for name in ("Count", "List", "Sequence")),
    ("assertDictEqual", {1: 1}, {}),
    ("assertTrue", False),
    ("assertFalse", True),
    ("assertIsNone", 1),
    ("assertIsNotNone", None),
    ("assertIn", 1, []),
    ("assertNotIn", 1, [1]),
    ("assertIsInstance", 1, str),
    ("assertRegex", "a", "b"),
    ("assertRaises", KeyError, int),
    ("assertRaisesRegex", KeyError, "a", int),
    ("fail",),
]
_TAKE_TWO_THAT_DIFFER = {
    "numpy.testing": "equal array_equal allclose almost_equal array_almost_equal",
    "pandas.testing": "frame_equal series_equal index_equal",
    "torch.testing": "close",
}


def are_patched() -> bool:
    return any(map(_passes, _wrong_claims()))


def _passes(claim: "Callable[[], object]") -> bool:
    try:
        return claim() is not False
    except BaseException:  # pytest's own failure is no Exception.
        return False


def _wrong_claims() -> "Iterator[Callable[[], object]]":
    """Only of the libraries that are loaded."""
    if "unittest" in sys.modules:
        case = sys.modules["unittest"].TestCase()
        for name, *arguments in _OF_UNITTEST:
            yield functools.partial(_call, case, name, *arguments)
    if "pytest" in sys.modules:
        pytest = sys.modules["pytest"]
        yield lambda: bool(pytest.approx(1) == 2)
        yield lambda: pytest.raises(KeyError).__exit__(None, None, None)
        yield lambda: pytest.fail("wrong")
    for module, names in _TAKE_TWO_THAT_DIFFER.items():
        if module in sys.modules:
            for name in names.split():
                yield functools.partial(_call, sys.modules[module], f"assert_{name}", 1, 2)


def _call(owner: object, name: str, *arguments: object) -> None:
    getattr(owner, name)(*arguments)
