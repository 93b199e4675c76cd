"""Noting, before the student acts, where the image keeps its programs, libraries and Python modules."""

import contextlib
import glob
import os
from collections.abc import Iterable, Mapping
from typing import Any

_PROGRAM_FOLDERS = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
_LIBRARY_FOLDERS = ("/lib", "/lib64", "/usr/lib", "/usr/local/lib")
_MOST_LINKS = 10


def survey(env: Mapping[str, str]) -> dict[str, Any]:
    """`env` is that of the tests. The host reads the result as a `Toolchain`."""
    home = env.get("HOME", "/")
    on_path = [folder for folder in env.get("PATH", "").split(":") if folder.startswith("/")]
    programs = [*on_path, *_PROGRAM_FOLDERS, f"{home}/.local/bin"]
    libraries = [*_LIBRARY_FOLDERS, *(f"{top}/{os.uname().machine}-linux-gnu" for top in _LIBRARY_FOLDERS)]
    listed = _listings(programs)
    links = _links(listed)
    interpreters = {os.path.dirname(path) for path, name in links.items() if name.startswith("python")}
    modules = _module_folders({*listed, *interpreters}, home)
    modules += [folder for folder in env.get("PYTHONPATH", "").split(":") if folder.startswith("/")]
    # Debian keeps the real one in /etc.
    hooks = [f"{folder}/sitecustomize.py" for folder in modules]
    links |= {os.path.realpath(hook): "sitecustomize" for hook in hooks if os.path.islink(hook)}
    links |= {folder: "bash" for folder in (*programs, *libraries) if os.path.islink(folder)}
    return {
        "programs": listed,
        "links": links,
        "libraries": {folder: names for folder, names in _listings(libraries).items() if names},
        "modules": sorted(set(map(os.path.realpath, modules))),
        "home": os.path.realpath(home),
        "bash_env": env.get("BASH_ENV", ""),
        "workdir": os.getcwd(),
        "given": os.listdir(),
    }


def _module_folders(program_folders: Iterable[str], home: str) -> list[str]:
    pythons = [found for folder in program_folders for found in glob.glob(f"{glob.escape(folder)}/../lib*/python3*")]
    pythons += [f"{home}/.local/lib/{os.path.basename(folder)}" for folder in pythons]
    inner_folders = ("", "lib-dynload", "site-packages", "dist-packages")
    return [f"{folder}/{inner}" for folder in pythons for inner in inner_folders]


def _listings(folders: Iterable[str]) -> dict[str, list[str]]:
    listings: dict[str, list[str]] = {folder: [] for folder in map(os.path.realpath, folders)}
    for folder, names in listings.items():
        with contextlib.suppress(OSError):
            names += os.listdir(folder)
    return listings


def _links(programs: Mapping[str, list[str]]) -> dict[str, str]:
    """Each path that a program's link leads through, with the program's name."""
    found: dict[str, str] = {}
    for folder, names in programs.items():
        for name in sorted(names, key=len):
            path = f"{folder}/{name}"
            with contextlib.suppress(OSError):  # The chain ends at what is no link.
                for _ in range(_MOST_LINKS):
                    path = os.path.join(os.path.dirname(path), os.readlink(path))
                    if os.path.dirname(path) not in programs:
                        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
                    found.setdefault(path, name)
    return found
