"""What a task's tests stand on: the image's programs and libraries, Python's own modules, and start-up files."""

import functools
import posixpath
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from chalk.sdk import snapshots

_PYTHONS_HOOKS = {"sitecustomize", "usercustomize"}
_TEST_RUNNER = {"pytest", "_pytest", "pluggy", "iniconfig"}
_MODULES = sys.stdlib_module_names | _PYTHONS_HOOKS | _TEST_RUNNER
_LOADER = "ld.so.preload"
_SHELL = "start-up files"
_SYSTEM_FILES = {
    "/etc/ld.so.preload": _LOADER,
    "/etc/ld.so.conf": "ld.so.conf",
    "/etc/ld.so.conf.d": "ld.so.conf",
    "/etc/apt/apt.conf": "apt-get",
    "/etc/apt/apt.conf.d": "apt-get",
    **dict.fromkeys(["/etc/profile", "/etc/profile.d", "/etc/bash.bashrc"], _SHELL),
    # pytest looks for these in each folder above the tests.
    **dict.fromkeys(["/conftest.py", "/pytest.ini", "/.pytest.ini", "/pytest.toml", "/.pytest.toml"], "pytest"),
    **dict.fromkeys(["/pyproject.toml", "/tox.ini", "/setup.cfg"], "pytest"),
}
_HOME_FILES = {".curlrc": "curl", **dict.fromkeys([".bashrc", ".bash_profile", ".bash_login", ".profile"], _SHELL)}
_VERSION = re.compile(r"-?[\d.]+$")
_PACKAGE_IN_NAME = re.compile(r"(?:__editable__\.)?_?([^-.]*)")

ENTRY_POINTS = "entry_points.txt"
UNDER_ALL_TESTS = {"bash", "sh", "env", "libc", "python", "pytest", _LOADER, *_PYTHONS_HOOKS}
"""Names that tests may stand on although `test.sh` does not have them."""


@dataclass(frozen=True)
class Toolchain:
    """As the image has it. Folders are given by their real paths."""

    programs: Mapping[str, list[str]]
    """The names in each folder that is searched for programs."""
    links: Mapping[str, str]
    """Each path that leads to a program or is led to by one, with the program's name."""
    libraries: Mapping[str, list[str]]
    modules: list[str]
    """The folders that Python imports from."""
    home: str
    bash_env: str
    workdir: str
    given: list[str]
    """The names in the working directory."""

    @functools.cached_property
    def _named_paths(self) -> dict[str, str]:
        named = {path: _unversioned(name) for path, name in self.links.items()} | _SYSTEM_FILES
        named |= {posixpath.join(self.home, file): name for file, name in _HOME_FILES.items()}
        if self.bash_env.startswith("/"):
            named[self.bash_env] = "bash"
        for folder in self.programs:  # One of these moves all of Python's modules.
            named[posixpath.join(folder, "pyvenv.cfg")] = "python"
            named[posixpath.join(posixpath.dirname(folder), "pyvenv.cfg")] = "python"
        # `python -m` imports from the working directory first.
        for module in _MODULES.difference(name.removesuffix(".py") for name in self.given):
            named[posixpath.join(self.workdir, f"{module}.py")] = _name_of_module(module)
            named[posixpath.join(self.workdir, module, "__init__.py")] = _name_of_module(module)
        return named

    @functools.cached_property
    def _folders(self) -> snapshots.Tops:
        return snapshots.Tops([*self.programs, *self.libraries, *self.modules])

    @functools.cached_property
    def _program_names(self) -> set[str]:
        return {name for names in self.programs.values() for name in names}

    @functools.cached_property
    def _library_names(self) -> set[str]:
        return {name for names in self.libraries.values() for name in names if ".so" in name}

    @property
    def paths(self) -> list[str]:
        """All of it is at or below these."""
        return sorted({*self._folders.paths, *self._named_paths})

    def changes_in(self, entries: Mapping[str, snapshots.Entry], called: Collection[str]) -> dict[str, str]:
        """Each path at which these replace, shadow or remove a part of it, with the name of that part.

        A program with a name in `called` counts even if the image has none.
        """
        paths = [path for path, entry in entries.items() if entry.kind != snapshots.Kind.FOLDER]
        names = {path: self._name_at(path, called) for path in (*paths, *self._removed_programs(entries))}
        return {path: name for path, name in names.items() if name}

    def _removed_programs(self, entries: Mapping[str, snapshots.Entry]) -> Iterator[str]:
        for folder, names in self.programs.items():
            keeps = entries[folder].keeps if folder in entries else None
            if keeps is not None:
                paths = (f"{folder}/{name}" for name in set(names).difference(keeps))
                yield from (path for path in paths if path not in entries)

    def _name_at(self, path: str, called: Collection[str]) -> str | None:
        folder, name = posixpath.split(path)
        if path in self._named_paths:
            return self._named_paths[path]
        if folder in _SYSTEM_FILES:
            return _SYSTEM_FILES[folder]
        if path in self._folders.paths or self._folders.is_below(path):  # A link has taken a whole folder's place.
            return "bash"
        if folder in self.programs and (name in self._program_names or name in called):
            return _unversioned(name)
        if name in self._library_names:
            return name.partition(".so")[0]
        return self._module_at(path)

    def _module_at(self, path: str) -> str | None:
        folder = max((each for each in self.modules if path.startswith(f"{each}/")), key=len, default=None)
        if folder is None or "/__pycache__/" in path:
            return None
        top, _, rest = path.removeprefix(f"{folder}/").partition("/")
        if top.endswith(".pth") or rest == ENTRY_POINTS:
            return next(_PACKAGE_IN_NAME.finditer(top))[1] or top
        module = top.partition(".")[0]
        return _name_of_module(module) if module in _MODULES else None


def _name_of_module(module: str) -> str:
    if module in _TEST_RUNNER:
        return "pytest"
    return module if module in _PYTHONS_HOOKS else "python"


def _unversioned(program: str) -> str:
    return _VERSION.sub("", program) or program


def words_in(text: str) -> frozenset[str]:
    """Those that may name a file or a program, each also without its version."""
    words = {word.rstrip(".") for word in re.findall(r"[\w.+-]+", text)}
    return frozenset(words | set(map(_unversioned, words)))
