"""The variables of the project's own modules, in which a tool or a service may record what the judge reads.

Each goes by `module:name`. One that is as its import left it belongs to today's code, and is not kept.
"""

import contextlib
import pickle
import sys
import types
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

_PACKAGE = "environment"
_CODE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)


class Variables:
    def __init__(self) -> None:
        self.originals: dict[str, object] = {}
        """The objects that the imports made, which other modules may hold too."""
        self._modules: list[types.ModuleType] = []
        self._as_imported: dict[str, bytes | None] = {}

    def follow_imports(self) -> None:
        """Call this before any of the project's code is imported."""
        sys.meta_path.insert(0, _Finder())

    def note(self, module: types.ModuleType) -> None:
        self._modules.append(module)
        for name, value in _variables_of(module):
            self.originals[name] = value
            self._as_imported[name] = pickled(value)

    def changed(self) -> dict[str, object]:
        """One that has once been seen to differ stays among these."""
        changed = {}
        for module in list(self._modules):
            for name, value in _variables_of(module):
                if name not in self._as_imported or self._as_imported[name] != pickled(value):
                    self._as_imported.pop(name, None)
                    changed[name] = value
        return changed


variables = Variables()


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != _PACKAGE:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: types.ModuleType) -> None:
        super().exec_module(module)
        variables.note(module)


def pickled(value: object) -> bytes | None:
    """None for what cannot be pickled, such as a connection."""
    with contextlib.suppress(Exception):
        return pickle.dumps(value)
    return None


def _variables_of(module: types.ModuleType) -> Iterator[tuple[str, object]]:
    for name, value in list(vars(module).items()):
        if not name.startswith("__") and not isinstance(value, _CODE):
            yield f"{module.__name__}:{name}", value
