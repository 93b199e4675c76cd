"""Following a command into the repository's own scripts, without running any of them."""

import json
import posixpath
import re
from collections.abc import Collection, Mapping
from typing import Any

from chalk_git.git import Git
from chalk_tickets.shell_syntax import scripts_run_by, words_of

PACKAGE_RUNNERS = {"npm", "pnpm", "yarn", "bun"}
_MAX_FILES = 50
_MAX_SCRIPT = 1 << 16
_SHELL = re.compile(r"#![^\n]*\b(ba|z|da)?sh\b")
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_RECIPE = re.compile(r"^\t[@+-]*(.*)", re.MULTILINE)


def commands_behind(command: str, git: Git, commit: str, project: str) -> list[str]:
    """The shell scripts, Makefile recipes and package scripts that `command` leads to, when run in `project`."""
    texts: dict[str, str] = {}

    def read(name: str) -> str:
        path = posixpath.normpath(posixpath.join(project, name))
        if path not in texts and len(texts) < _MAX_FILES and not path.startswith(("/", "../")):
            text = git.try_run("cat-file", "blob", f"{commit}:{path}") or ""
            texts[path] = text[:_MAX_SCRIPT].removeprefix("\ufeff").replace("\r\n", "\n")
        return texts.get(path, "")

    found = [command]
    for text in found:  # The list grows as it is read.
        words = words_of(text)
        more = [_shell_code(name, read(name)) for name in scripts_run_by(text)]
        if "make" in words:
            more.append("\n".join(_RECIPE.findall(read("Makefile"))))
        if PACKAGE_RUNNERS.intersection(words):
            scripts = _package_scripts(read("package.json"))
            more += [str(scripts[name]) for name in sorted(package_scripts_reached(scripts, words) & scripts.keys())]
        found += [each for each in dict.fromkeys(more) if each and each not in found]
    return found[1:]


def package_scripts_reached(scripts: Mapping[str, Any], words: Collection[str]) -> set[str]:
    """The names in a `package.json` that a command with these words would run, whether or not they are there."""
    reached: set[str] = set()
    waiting = list(words)
    while waiting:
        name = waiting.pop()
        if name in scripts and name not in reached:
            reached |= {name, f"pre{name}", f"post{name}"}
            waiting += words_of(str(scripts[name]))
    return reached


def _shell_code(name: str, text: str) -> str:
    """Empty for a program in another language."""
    if name.endswith((".sh", ".bash")) or _SHELL.match(text):
        return _COMMENT.sub("", text)
    return ""


def _package_scripts(manifest: str) -> dict[str, Any]:
    try:
        return dict(json.loads(manifest)["scripts"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return {}
