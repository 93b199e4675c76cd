"""The two processes of `isolate`: one for the tests, and one for the student's modules.

Both run as the student's user. The tests' process is not dumpable, so the kernel lets no other trace it or open its
memory, descriptors or environment. The test files are in a folder whose random name only that process knows.
"""

from __future__ import annotations

import copy
import ctypes
import functools
import importlib
import io
import os
import shutil
import socket
import sys
import tempfile
import types
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any, NoReturn

from .link import Policy, ProcessLink
from .modules import namespace_of
from .stand_ins import SPECIALS

_PR_SET_DUMPABLE = 4
_READABLE_DUNDERS = ("__name__", "__qualname__", "__doc__")
_LEAD_TO_THE_TESTS = (types.FrameType, types.TracebackType, types.CodeType, types.ModuleType)


def _special(target: object, name: str, arguments: tuple[object, ...], options: dict[str, object]) -> object:
    if name not in SPECIALS:
        raise TypeError(f"{name} cannot be called from another process")
    # Python looks a special method up on the class alone, and not on its metaclass.
    for kind in type(target).__mro__:
        method = vars(kind).get(name)
        if method is not None:
            bind = getattr(type(method), "__get__", None)
            bound = bind(method, target, type(target)) if bind else method
            return bound(*arguments, **options)
        if name in vars(kind):
            break
    raise TypeError(f"{type(target).__name__!r} object does not support {name}")


_OPERATIONS: dict[str, Callable[..., object]] = {
    "getattr": getattr,
    "setattr": setattr,
    "delattr": delattr,
    "dir": dir,
    "deepcopy": copy.deepcopy,
    "special": _special,
}


class _StudentsSide(Policy):
    def __init__(self) -> None:
        self._printed = [io.BytesIO(), io.BytesIO()]
        self._loop: Any = None
        own: dict[str, Callable[..., object]] = {
            "extend_path": sys.path.extend,
            "import": self._import,
            "public_names": self._public_names,
            "vars": self._variables,
            "as_plain": self._as_plain,
            "await": self._await,
        }
        self.operations = {**_OPERATIONS, **own}
        sys.stdout, sys.stderr = (
            io.TextIOWrapper(buffer, "utf-8", errors="replace", write_through=True) for buffer in self._printed
        )

    def _import(self, name: str) -> tuple[types.ModuleType, bool]:
        module = importlib.import_module(name)
        return module, "__path__" in vars(module)

    def _public_names(self, module: types.ModuleType) -> list[str]:
        return list(vars(module).get("__all__", [name for name in vars(module) if not name.startswith("_")]))

    def _variables(self, value: object) -> dict[str, object]:
        return {name: item for name, item in value.__dict__.items() if not name.startswith("__") or callable(item)}

    def _as_plain(self, value: object, kind: Callable[[object], object]) -> list[object]:
        """The value of a plain type that this object says it equals, if there is one."""
        try:
            plain = kind(value)
            return [plain] if value == plain else []
        except Exception:
            return []

    def _await(self, coroutine: Any) -> object:
        import asyncio

        self._loop = self._loop or asyncio.new_event_loop()
        return self._loop.run_until_complete(coroutine)

    def outgoing_state(self) -> object:
        """What has been printed, for `capsys` and the details."""
        texts = [buffer.getvalue().decode(errors="replace") for buffer in self._printed]
        for buffer in self._printed:
            buffer.seek(0)
            buffer.truncate()
        return texts

    def incoming_state(self, state: Any) -> None:
        for name, value in state.get("environment", {}).items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        if "folder" in state:
            os.chdir(state["folder"])


class _TestsSide(Policy):
    """The student's code may use what a test hands it, such as a callback, through its public attributes alone."""

    hides_expected_values = True

    def __init__(self, root: Path, strict_equality: bool) -> None:
        self.operations = _OPERATIONS
        self.strict_equality = strict_equality
        self.is_handed_over: Callable[[object], bool] = lambda _: False
        self._root = str(root)
        self._sent_classes: list[type] = []
        self._environment = dict(os.environ)
        self._folder = ""

    def may_send(self, value: object) -> bool:
        return not issubclass(type(value), _LEAD_TO_THE_TESTS)

    def note_sent(self, kind: type) -> None:
        if kind not in self._sent_classes:
            self._sent_classes.append(kind)

    def check(self, operation: str, arguments: list[Any]) -> None:
        target = arguments[0]
        if not self.is_handed_over(target):
            raise TypeError("The tests did not hand this over.")
        # Given an open file, the student's code must not use its class to open others in this process.
        if isinstance(target, type) and target not in self._sent_classes and not self._is_tests(target.__module__):
            raise TypeError("The tests did not hand this class over.")
        if operation.endswith("attr"):
            name = arguments[1]
            is_readable = operation == "getattr" and name in _READABLE_DUNDERS
            if type(name) is not str or (name.startswith("_") and not is_readable):
                raise AttributeError(f"With `isolate`, the private attribute {name} of a test's object is hidden.")

    def describe(self, error: BaseException) -> str:
        return ""

    def outgoing_text(self, text: str) -> str:
        """A path among the tests would give their folder away, so the student's code gets the path of a copy."""
        if self._root not in text:
            return text
        public = text.replace(self._root, self._public_folder)
        if text.startswith(self._root) and os.path.exists(text):
            inside = Path(os.path.normpath(text))
            files = filter(Path.is_file, [inside, *inside.rglob("*")])
            for file in files:
                target = Path(str(file).replace(self._root, self._public_folder))
                if target != file and not target.exists() and not self._is_code_of_tests(file):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(file, target)
        return public

    @functools.cached_property
    def _public_folder(self) -> str:
        return tempfile.mkdtemp()

    def _is_tests(self, module: str) -> bool:
        return str(namespace_of(sys.modules.get(module)).get("__file__")).startswith(self._root)

    def _is_code_of_tests(self, file: Path) -> bool:
        if file.match("test_*.py") or file.match("*_test.py") or file.name == "conftest.py":
            return True
        namespaces = map(namespace_of, list(sys.modules.values()))
        return file.suffix == ".py" and any(names.get("__file__") == str(file) for names in namespaces)

    def outgoing_state(self) -> object:
        """What the tests have changed of the folder and the variables, as with `monkeypatch`."""
        state: dict[str, object] = {}
        if os.getcwd() != self._folder:
            self._folder = os.getcwd()
            state["folder"] = self.outgoing_text(self._folder)
        # The name of the current test may hold its parameters, and so the expected value.
        now = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
        if now != self._environment:
            changed = {name: self.outgoing_text(value) for name, value in now.items() - self._environment.items()}
            state["environment"] = {**dict.fromkeys(self._environment.keys() - now.keys()), **changed}
            self._environment = now
        return state

    def incoming_state(self, state: Any) -> None:
        out, err = state
        if out:
            sys.stdout.write(out)
        if err:
            sys.stderr.write(err)


class _Importer:
    """Imports the isolated modules, and all below them, in the student's process."""

    def __init__(self, link: ProcessLink, names: list[str]) -> None:
        self._link = link
        self._packages = {name.partition(".")[0] for name in names}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in self._packages:
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> object:
        __tracebackhide__ = True
        module, is_package = self._link.ask("import", spec.name)
        if not (isinstance(module, types.ModuleType) and self._link.objects.is_stand_in(module)):
            raise ImportError(f"{spec.name} is not a module.", name=spec.name)
        spec.submodule_search_locations = [] if is_package else None
        return module

    def exec_module(self, module: types.ModuleType) -> None:
        """The student's process has run it."""


def start_students_process() -> socket.socket:
    """Fork the process in which the student's code will run. It loads none until it is asked to."""
    if ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
        raise OSError("The tests' process cannot be closed to the student's.")
    ours, theirs = socket.socketpair()
    if os.fork() == 0:
        ours.close()
        _serve_the_tests(theirs)
    theirs.close()
    return ours


def _serve_the_tests(connection: socket.socket) -> NoReturn:
    try:
        _disconnect(0, 1, 2)
        ProcessLink(connection, _StudentsSide()).serve()
    finally:
        os._exit(0)


def _disconnect(*descriptors: int) -> None:
    """Whoever holds the writing end of a pipe can open its reading end through /proc, and read pytest's output."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(nothing, descriptor)
    os.close(nothing)


def connect(
    connection: socket.socket, names: list[str], import_from: list[str], root: Path, strict_equality: bool
) -> None:
    """From now on, importing one of `names` gives a stand-in."""
    # A program that a test starts may be the student's too, and inherits the standard descriptors.
    sys.stdout = sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, encoding="utf-8", errors="replace")
    _disconnect(0, 1, 2)
    policy = _TestsSide(root, strict_equality)
    link = ProcessLink(connection, policy)
    policy.is_handed_over = link.objects.is_own
    link.ask("extend_path", import_from)
    sys.meta_path.insert(0, _Importer(link, names))
