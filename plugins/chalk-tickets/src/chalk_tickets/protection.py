"""The files that decide whether work passes, which the student may not change. This runs on the host."""

import configparser
import json
import posixpath
import re
import shlex
import tomllib
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from chalk.sdk import Settings
from chalk_git.bundles import Change
from chalk_git.repository import Repository
from chalk_git.stores import GITLINK
from chalk_tickets.spec import Spec

RULES = ("AGENTS.md", "CLAUDE.md")
_ALWAYS = (
    "chalk.toml", "specs/*.md", *RULES, ".claude", ".codex", ".mcp.json", ".gitmodules", ".lfsconfig",
    ".github/workflows", ".github/actions", ".gitlab-ci.yml", ".gitlab", ".circleci", ".buildkite", ".travis.yml",
    "Jenkinsfile", "azure-pipelines.yml", "bitbucket-pipelines.yml",
)  # fmt: skip
# What a program in the rubric reads to learn what to run, and modules that `python -m` would take for it.
_RECIPES = {
    "make": ("Makefile", "GNUmakefile"),
    "just": ("justfile", ".justfile"),
    "tox": ("tox.ini", "tox.toml"),
    "nox": ("noxfile.py",),
    "pytest": ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "pytest.py", "pytest", "_pytest"),
    "unittest": ("unittest.py", "unittest"),
    "npm": (".npmrc",),
    "pnpm": (".npmrc",),
    "yarn": (".yarnrc", ".yarnrc.yml"),
    "cargo": (".cargo/config", ".cargo/config.toml"),
}
_SCRIPT_RUNNERS = {"npm", "pnpm", "yarn", "bun"}
_INTERPRETER = re.compile(r"(ba|z|da)?sh|source|\.|python[\d.]*|node|ruby|perl")
_PREFIXES = {"env", "exec", "time", "uv", "poetry", "run", "if", "then", "do", "!", "{"}
_CHECK_LIKE = re.compile(r"test|check|verify|rubric|grade|lint", re.IGNORECASE)
_TEST_FILE = re.compile(
    r"(^|/)(tests?|__tests__|spec|testdata|__snapshots__)/|(^|/)(conftest\.py|test[_.-][^/]*)$|[._-](test|spec)s?\.\w+$",
    re.IGNORECASE,
)
_GLOB = re.compile(r"[*?[]")
_MAX_MANIFEST = 4 << 20


def _read_ini(text: str) -> configparser.RawConfigParser:
    (parser := configparser.RawConfigParser(strict=False, allow_no_value=True)).read_string(text)
    return parser


_PYTEST_SETTINGS: dict[str, tuple[Any, ...]] = {
    "pyproject.toml": (tomllib.loads, "tool", "pytest"),
    "setup.cfg": (_read_ini, "tool:pytest"),
    "tox.ini": (_read_ini, "pytest"),
}


class Protection:
    def __init__(self, repository: Repository, settings: Settings, spec: Spec, installed: Iterable[str] = ()) -> None:
        """`installed` are the folders that setup made. A file committed there would patch a dependency."""
        self._repository, self._allowed = repository, spec.may_change
        own = [checkpoint.test_cmd for checkpoint in spec.checkpoints if checkpoint.test_cmd]
        self._words = {word for command in (settings.test_cmd or "", *own) for word in words_of(command)}
        self._programs = {posixpath.basename(word) for word in self._words}
        recipes = [name for program in self._programs for name in _RECIPES.get(program, ())]
        folders = {"", *(f"{posixpath.normpath(word)}/" for word in self._words)}  # as in `make -C app`
        self._patterns = [
            *_ALWAYS,
            *settings.protected,
            *installed,
            *(folder + name for folder in folders for name in recipes),
        ]
        # A checkpoint's command may well run the very program that it asks for.
        self._scripts = {
            *_scripts_run_by(f"{settings.setup_cmd or ''}\n{settings.test_cmd or ''}"),
            *(path for command in own for path in _scripts_run_by(command) if _CHECK_LIKE.search(path)),
        }

    def broken_by(self, changes: Iterable[Change]) -> list[str]:
        return [each.path for each in changes if self._forbids(each) and not _matches(each.path, self._allowed)]

    def _forbids(self, change: Change) -> bool:
        if change.mode == GITLINK or _matches(change.path, self._patterns):
            return True
        if change.old and change.path in self._scripts:
            return True
        name = posixpath.basename(change.path)
        if name == "package.json" and change.old and self._programs & _SCRIPT_RUNNERS:
            before, after = (self._table(blob, json.loads, "scripts") for blob in (change.old, change.new))
            return any(before.get(script) != after.get(script) for script in self._scripts_reached(before))
        if name in _PYTEST_SETTINGS and "pytest" in self._programs:
            before, after = (self._table(blob, *_PYTEST_SETTINGS[name]) for blob in (change.old, change.new))
            return before != after
        return False

    def _scripts_reached(self, scripts: dict[str, Any]) -> set[str]:
        reached: set[str] = set()
        waiting = list(self._words)
        while waiting:
            if (name := waiting.pop()) in scripts and name not in reached:
                reached |= {name, f"pre{name}", f"post{name}"}
                waiting += words_of(str(scripts[name]))
        return reached

    def _table(self, blob: str | None, parse: Any, *keys: str) -> dict[str, Any]:
        """A table in a manifest. One that cannot be read has none."""
        try:
            table = parse(self._repository.blob(blob)[:_MAX_MANIFEST].decode("utf-8-sig")) if blob else {}
            for key in keys:
                table = table[key]
            return dict(table)
        except (ValueError, LookupError, TypeError, RecursionError, configparser.Error):
            return {}


def changed_tests(changes: Iterable[Change]) -> list[str]:
    """The tests that were there before, and a new `conftest.py`, which can switch them off."""
    return [each.path for each in changes if _TEST_FILE.search(each.path) and (each.old or "conftest.py" in each.path)]


def words_of(command: str) -> list[str]:
    lexer = shlex.shlex(command.replace("\n", "\n;"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:  # bash knows more ways to quote
        return command.split()


def _scripts_run_by(command: str) -> Iterator[str]:
    folder, expect = "", "program"
    for word in words_of(command):
        if word and not word.strip(";&|()"):
            expect = "program"
        elif word.startswith("-") or (expect == "program" and (word in _PREFIXES or "=" in word)):
            continue
        elif expect == "folder":
            folder, expect = posixpath.join(folder, word), ""
        elif expect == "program" and (word == "cd" or _INTERPRETER.fullmatch(posixpath.basename(word))):
            expect = "folder" if word == "cd" else "script"
        elif expect:
            if expect == "script" or "/" in word:
                yield posixpath.normpath(posixpath.join(folder, word))
            expect = ""


def _matches(path: str, patterns: Iterable[str]) -> bool:
    """A pattern also covers what is below it. Case is ignored, as the user's file system may ignore it."""
    path = f"{path.casefold()}/"
    tops = (pattern.casefold().removeprefix("./").strip("/") for pattern in patterns)
    return any(path.startswith(f"{top}/") or (_GLOB.search(top) and fnmatchcase(path, f"{top}/*")) for top in tops)
