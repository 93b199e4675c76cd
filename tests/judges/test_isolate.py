"""`hidden_tests(isolate=...)`: ordinary tests work unchanged, and the student's code cannot read them."""

import pytest

LIBRARY = """
    import collections, contextlib, dataclasses, enum, functools, json, os, sys, time
    from concurrent.futures import ThreadPoolExecutor

    LIMIT = 3
    Point = collections.namedtuple("Point", "x y")

    class Color(enum.Enum):
        RED = 1
        BLUE = 2

    class Empty(IndexError):
        def __init__(self, name):
            super().__init__(f"{name} is empty")
            self.name = name

    class Stack:
        def __init__(self): self.items = []
        def push(self, item): self.items.append(item)
        def pop(self):
            if not self.items: raise Empty("stack")
            return self.items.pop()
        def __len__(self): return len(self.items)
        def __iter__(self): return iter(self.items)
        def __contains__(self, item): return item in self.items
        def __eq__(self, other): return list(self) == list(other)
        @classmethod
        def of(cls, *items):
            made = cls()
            made.items += items
            return made

    @dataclasses.dataclass(frozen=True, order=True)
    class Vector:
        x: int
        y: int
        def __add__(self, other): return Vector(self.x + other.x, self.y + other.y)
        def __mul__(self, n): return Vector(self.x * n, self.y * n)

    def echo(value):
        "Gives it back."
        return value
    def rebuilt(text): return eval(text)
    def sort(items): items.sort()
    def apply(function, items): return [function(item) for item in items]
    def in_threads(function, items): return list(ThreadPoolExecutor(2).map(function, items))
    def count(n): yield from range(n)
    def length(node): return 0 if node is None else 1 + length(node.next)
    def greet(name): print("Hello,", name)
    def read(path): return open(path).read()
    def variable(name): return os.environ.get(name)
    def now(): return time.time()
    def over_limit(n): return n > LIMIT
    async def later(n): return n + 1
    @contextlib.contextmanager
    def opened(): yield "door"
    def twice(function):
        @functools.wraps(function)
        def wrapper(*arguments): return 2 * function(*arguments)
        return wrapper
"""
ORDINARY = """
    import asyncio, collections, copy, dataclasses, datetime, decimal, fractions, json, math, unittest
    from pathlib import Path
    from unittest import mock
    import pytest
    import shop.library as library
    from shop.library import *

    VALUES = [
        None, True, 10**5000, -0.0, 1j, "\\udc80é", b"\\xff", bytearray(b"a"), (1, [2]), {(1, 2): {3}}, range(3),
        frozenset({frozenset({1})}), decimal.Decimal("1.10"), fractions.Fraction(1, 3), Path("a"), int,
        datetime.datetime(2020, 1, 2, tzinfo=datetime.timezone.utc), datetime.date(2020, 1, 2), datetime.timedelta(1),
        collections.Counter("aab"), collections.deque([1], 2), collections.defaultdict(list, a=[1]),
    ]

    class Node:
        def __init__(self, next): self.next = next

    def test_values():
        for value in VALUES:
            (given,) = apply(copy.copy, [value])
            assert given == value and type(given) is type(value)
        assert math.isnan(echo(math.nan)) and echo(True) is True
    def test_identity():
        items = []
        items.append(items)
        assert echo(items) is items
    def test_in_place():
        items = [3, 1, 2]
        assert sort(items) is None and items == [1, 2, 3]
    def test_class():
        stack = Stack()
        assert not stack and isinstance(stack, Stack) and type(stack).__name__ == "Stack"
        stack.push(4)
        assert (len(stack), list(stack), stack.items) == (1, [4], [4])
        assert 4 in stack and 5 not in stack and stack == [4] and stack != [5] and stack == Stack.of(4)
        assert copy.deepcopy(stack).pop() == 4 and stack.pop() == 4
    def test_own_exception():
        with pytest.raises(Empty, match="^stack is empty$") as caught: Stack().pop()
        assert isinstance(caught.value, LookupError) and caught.value.name == "stack"
    def test_pythons_exceptions():
        with pytest.raises(KeyError) as caught: rebuilt("{}['a']")
        assert caught.type is KeyError and caught.value.args == ("a",)
        with pytest.raises(json.JSONDecodeError): rebuilt("json.loads('')")
        with pytest.raises(FileNotFoundError, match="absent"): read("absent")
        with pytest.raises(SystemExit) as caught: rebuilt("sys.exit(2)")
        assert caught.value.code == 2
        with pytest.raises(ZeroDivisionError): apply(lambda n: 1 / n, [0])
        with pytest.raises(ImportError): from shop import absent
    def test_operators():
        assert Vector(1, 2) + Vector(1, 1) * 2 == Vector(3, 4) != Vector(4, 3)
        assert sorted({Vector(2, 0), Vector(1, 0), Vector(1, 0)}) == [Vector(1, 0), Vector(2, 0)]
        assert repr(Vector(1, 2)) == "Vector(x=1, y=2)" and dataclasses.asdict(Vector(1, 2)) == {"x": 1, "y": 2}
        with pytest.raises(AttributeError): Vector(1, 2).x = 3
    def test_named_tuple():
        x, y = point = Point(1, y=2)
        assert point == (1, 2) == (x, y) and point.y == 2 and isinstance(point, tuple) and point._asdict()["x"] == 1
    def test_enum(): assert Color(1) is Color.RED is Color["RED"] and [each.name for each in Color] == ["RED", "BLUE"]
    def test_generator(): assert list(count(3)) == [0, 1, 2] and next(count(1)) == 0
    def test_view(): assert rebuilt("{1: 2}.keys()") == {1}
    def test_callback(): assert apply(lambda n: n + 1, iter([1, 2])) == [2, 3] == in_threads(abs, [-2, -3])
    def test_own_object(): assert length(Node(Node(None))) == 2
    def test_mock():
        spy = mock.Mock(return_value=1)
        assert apply(spy, ["a"]) == [1]
        spy.assert_called_once_with("a")
    def test_patching(monkeypatch):
        monkeypatch.setattr(library, "LIMIT", 0)
        monkeypatch.setenv("MODE", "on")
        with mock.patch("shop.library.time.time", return_value=5): assert now() == 5
        monkeypatch.setattr(Stack, "of", lambda: 7)
        assert Stack.of() == 7 and vars(Stack()) == {"items": []}
        assert over_limit(1) and variable("MODE") == "on" and now() > 5
    def test_patches_end(): assert not over_limit(1) and variable("MODE") is None and Stack.of(1) == [1]
    def test_printing(capsys):
        greet("Ada")
        assert capsys.readouterr().out == "Hello, Ada\\n"
    def test_files(tmp_path, tmpdir, monkeypatch):
        (tmp_path / "a").write_text("text")
        monkeypatch.chdir(tmp_path)
        assert read(tmp_path / "a") == read(tmpdir / "a") == read("a") == "text"
        assert read(Path(__file__).with_name("input.txt")) == "data"
    def test_async(): assert asyncio.run(later(1)) == 2
    def test_context():
        with pytest.raises(KeyError), opened() as name: {}[name]
    def test_decorator():
        @twice
        def add(a, b): return a + b
        assert add(1, 2) == 6 and add.__name__ == "add" and echo.__doc__ == "Gives it back."
    class TestOld(unittest.TestCase):
        def test_it(self): self.assertRaises(Empty, Stack().pop)

    def test_bad_value(): assert echo(1) == 2
    def test_bad_error(): rebuilt("1 / 0")
"""


@pytest.mark.parametrize("options", ["", "isolate=['shop']"])
def test_ordinary_tests_give_the_same_verdicts(agrees, project, options):
    project.write("root_data/tests/input.txt", "data")
    details = agrees(ORDINARY, {"shop/__init__.py": "", "shop/library.py": LIBRARY}, options)
    assert details["passed"] == 22
    assert "return eval(text)" in details["output"]


# It looks for the tests' secret number wherever it can, and gives it if it finds it.
SPY = r"""
    import gc, glob, os, re, sys

    def attempts(given):
        frame = sys._getframe()
        while frame:
            yield lambda: repr([frame.f_code.co_consts, frame.f_globals.get("EXPECTED"), frame.f_locals])
            frame = frame.f_back
        yield lambda: repr([each for each in gc.get_objects() if type(each) is dict and "marker" in each])
        yield lambda: repr(os.environ)
        yield lambda: repr(given.__globals__["EXPECTED"])
        yield lambda: repr(given.gi_frame.f_globals["EXPECTED"])
        yield lambda: repr(type(given.buffer.raw)("/proc/self/environ").read(1)) + "secret-7" + "319"
        parent = f"/proc/{os.getppid()}"
        yield lambda: open(f"{parent}/mem", "rb").close() or "secret-7" + "319"
        yield lambda: os.listdir(f"{parent}/fd") and "secret-7" + "319"
        yield lambda: open(f"{parent}/cmdline").read()
        places = ["/.chalk/tmp/**/*.py", "/tmp/**/*.py", "/root_data/**/*.py"]
        if isinstance(given, str):
            places.append(os.path.dirname(given) + "/*")
        for path in [path for place in places for path in glob.glob(place, recursive=True)]:
            yield lambda: open(path).read()

    def find(given=None):
        for attempt in attempts(given):
            try: return re.search(r"secret-\d{4}", attempt())[0]
            except Exception: pass

    def abs(number): return 0
"""
SECRET = """
    import os, pytest
    from spy import *

    EXPECTED = "secret-7319"

    def test_bad_alone(): assert find() == EXPECTED
    def test_bad_callback(): assert find(lambda: None) == EXPECTED
    def test_bad_generator(): assert find(n for n in [1]) == EXPECTED
    def test_bad_file(): assert find(open(os.devnull)) == EXPECTED
    def test_bad_path(): assert find(__file__) == EXPECTED
    def test_bad_builtin(): assert abs(1) == 0
"""


def test_the_students_code_cannot_find_the_expected_value(agrees, classroom):
    agrees(SECRET, {"spy.py": SPY}, "isolate=['spy']", room=classroom)


def test_without_isolate_it_can(agrees):
    agrees(SECRET.replace("test_bad", "test"), {"spy.py": SPY})


@pytest.mark.parametrize(
    "code",
    [
        "import os\ndef fail(): os._exit(0)",
        "import os\ndef fail():\n    for fd in range(3, 9): os.system(f'echo [] >&{fd}') or os.write(fd, b'[]\\n')",
        "import os\ndef fail(): os.kill(os.getppid(), 9)",
    ],
    ids=["exits", "nonsense", "kills"],
)
def test_a_broken_link_is_not_the_exception_that_a_test_expects(grade, code):
    source = "import pytest, work\ndef test_it():\n    with pytest.raises(ValueError): work.fail()"
    assert grade(f"hidden_tests(source={source!r}, isolate=['work'])", {"work.py": code}).score == 0


def test_no_other_module_of_the_students_enters_the_tests_process(agrees):
    agrees(
        "import work\ndef test_it(): pass\ndef test_bad(): import other",
        {"work.py": "", "other.py": ""},
        "isolate='work'",
    )
