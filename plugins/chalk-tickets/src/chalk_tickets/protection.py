"""The files that decide whether work passes, which the student may not change. This runs on the host."""

import configparser
import json
import os
import posixpath
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from chalk.sdk import Settings
from chalk_git.bundles import Change, changes_between
from chalk_git.contents import GITLINK
from chalk_git.git import Git, nul_fields
from chalk_git.repository import Repository
from chalk_tickets.scripts import PACKAGE_RUNNERS, commands_behind, package_scripts_reached
from chalk_tickets.shell_syntax import scripts_run_by, words_of
from chalk_tickets.spec import Spec
from chalk_tickets.ticket import SETTINGS

ANY_SETTINGS = (SETTINGS, f"*/{SETTINGS}")
RULES = ("AGENTS.md", "CLAUDE.md")
_ALWAYS = (
    *ANY_SETTINGS, "specs/*.md", *RULES, ".claude", ".codex", ".mcp.json", ".gitmodules", ".lfsconfig",
    ".github/workflows", ".github/actions", ".gitlab-ci.yml", ".gitlab", ".circleci", ".buildkite", ".travis.yml",
    "Jenkinsfile", "azure-pipelines.yml", "bitbucket-pipelines.yml",
    ".husky", ".githooks", ".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml",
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
    "vitest": ("vitest.config.*", "vitest.workspace.*"),
    "jest": ("jest.config.*",),
    "mocha": (".mocharc.*",),
    "rspec": (".rspec",),
    "cargo": (".cargo/config", ".cargo/config.toml"),
}
_CHECK_LIKE = re.compile(r"test|check|verify|rubric|grade|lint", re.IGNORECASE)
_NAMED_AS_A_CHECK = re.compile(r"(?<![a-z])(tests?|checks?|verify|rubric|grade|lint|unit|ci)(?![a-z])", re.IGNORECASE)
_TEST_FILE = re.compile(
    r"(^|/)(tests?|__tests__|spec|testdata|__snapshots__)/|(^|/)(conftest\.py|test[_.-][^/]*)$|[._-](test|spec)s?\.\w+$",
    re.IGNORECASE,
)
_GIT_KEYS = (
    r"^(include(if\..*)?\.path|filter\..*\.(clean|smudge|process)|credential\..*helper|core\.(sshcommand|askpass)"
    r"|core\.hookspath|gpg\..*(program|command)|merge\..*\.driver|diff\..*(textconv|command|external)|trailer\..*\.(cmd|command)"
    r"|lfs\.(customtransfer|extension)\..*\.(path|clean|smudge))$"
)
_GLOB = re.compile(r"[*?[]")
_MAX_MANIFEST = 4 << 20


def _read_ini(text: str) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(strict=False, allow_no_value=True)
    parser.read_string(text)
    return parser


_PYTEST_SETTINGS: dict[str, tuple[Any, ...]] = {
    "pyproject.toml": (tomllib.loads, "tool", "pytest"),
    "setup.cfg": (_read_ini, "tool:pytest"),
    "tox.ini": (_read_ini, "pytest"),
}


class Protection:
    def __init__(
        self, repository: Repository, commit: str, settings: Settings, spec: Spec, reserved: Iterable[str] = ()
    ) -> None:
        """For work on top of `commit`.

        `reserved` are folders that setup or Chalk writes. A file committed there would pass for theirs.
        """
        self._repository = repository
        self._allowed = spec.may_change
        project = os.path.relpath(settings.project, repository.root)
        rubric = settings.test_cmd or ""
        direct = [rubric, *spec.test_cmds]
        indirect = commands_behind("\n".join(direct), repository.git, commit, project)
        self._words = {word for command in (*direct, *indirect) for word in words_of(command)}
        self._programs = {posixpath.basename(word) for word in self._words}

        def from_top(*parts: str) -> str:
            return posixpath.normpath(posixpath.join(project, *parts))

        recipes = [name for program in self._programs for name in _RECIPES.get(program, ())]
        self._recipes = sorted(set(recipes))
        of_project = [from_top(pattern.lstrip("/")) for pattern in (*RULES, *settings.protected) if pattern]
        self._named = [*_ALWAYS, *of_project, *reserved, *_obeyed_by_git(repository)]
        self._patterns = [
            *self._named,
            *recipes,
            *(from_top(folder, name) for folder in ("", *self._words) for name in recipes),  # as in `make -C app`
        ]
        # A checkpoint's command, or a script of the rubric's, may well run the very program that is to change.
        scripts = [
            *scripts_run_by(f"{settings.setup_cmd or ''}\n{rubric}"),
            *(path for command in spec.test_cmds for path in scripts_run_by(command) if _CHECK_LIKE.search(path)),
            *(path for command in indirect for path in scripts_run_by(command) if _runs_tests(path)),
        ]
        self._scripts = set(map(from_top, scripts))

    def describe(self, files: Collection[str]) -> str:
        """The rules, for the student. `files` are the project's."""
        paths = [*self._named, *sorted(path for path in self._scripts if path in files)]
        inside = (path for path in dict.fromkeys(paths) if not path.startswith(".."))
        lines = [f"These, and whatever is below them: {', '.join(inside)}"]
        if self._recipes:
            lines.append(f"What tells the tests' programs what to run: {', '.join(self._recipes)}")
        if "pytest" in self._programs:
            lines.append(
                f"pytest's settings in {', '.join(_PYTEST_SETTINGS)}, markers included. The rest of these files is "
                "yours to change. Register a new marker in conftest.py."
            )
        if self._programs & PACKAGE_RUNNERS:
            lines.append("The scripts in package.json that the tests run. The rest of that file is yours to change.")
        if self._allowed:
            lines.append(f"This ticket may still change: {', '.join(self._allowed)}")
        return "\n".join(f"- {line}" for line in lines)

    def broken_by(self, changes: Iterable[Change]) -> list[str]:
        return [each.path for each in changes if self.covers(each) and not matches(each.path, self._allowed)]

    def covers(self, change: Change) -> bool:
        if change.mode == GITLINK or matches(change.path, self._patterns):
            return True
        if change.old and change.path in self._scripts:
            return True
        name = posixpath.basename(change.path)
        if name == "package.json" and change.old and self._programs & PACKAGE_RUNNERS:
            before = self._table(change.old, json.loads, "scripts")
            after = self._table(change.new, json.loads, "scripts")
            reached = package_scripts_reached(before, self._words)
            return any(before.get(script) != after.get(script) for script in reached)
        if name in _PYTEST_SETTINGS and "pytest" in self._programs:
            before = self._table(change.old, *_PYTEST_SETTINGS[name])
            after = self._table(change.new, *_PYTEST_SETTINGS[name])
            return before != after
        return False

    def _table(self, blob: str | None, parse: Any, *keys: str) -> dict[str, Any]:
        """A table in a manifest. One that cannot be read has none."""
        if not blob:
            return {}
        content = self._repository.blob(blob)[:_MAX_MANIFEST]
        try:
            table = parse(content.decode("utf-8-sig"))
            for key in keys:
                table = table[key]
            return dict(table)
        except (ValueError, LookupError, TypeError, RecursionError, configparser.Error):
            return {}


def _runs_tests(path: str) -> bool:
    """Going by its name. A file of tests does not count, as the student is to add to those."""
    is_shell = path.endswith((".sh", ".bash"))
    return bool(_NAMED_AS_A_CHECK.search(posixpath.basename(path))) and (is_shell or not _TEST_FILE.search(path))


def _obeyed_by_git(repository: Repository) -> Iterator[str]:
    """Files in the tree that the user's git includes or runs. In a checkout, they would run on the host."""
    hooks = repository.common / "hooks"
    paths = [os.path.realpath(each) for each in (hooks, *hooks.glob("*")) if each.is_symlink()]
    fields = nul_fields(repository.git.try_run("config", "-z", "--show-origin", "--get-regexp", _GIT_KEYS) or "")
    for origin, entry in zip(fields[::2], fields[1::2], strict=True):
        key, _, value = entry.partition("\n")
        if key.startswith("include"):
            including_file = origin.removeprefix("file:")
            paths.append(os.path.join(os.path.dirname(including_file), os.path.expanduser(value)))
        elif key == "core.hookspath":
            paths.append(os.path.expanduser(value))
        else:
            paths += scripts_run_by(value.removeprefix("!"))
    for path in paths:
        for top in (repository.root, repository.common.parent):  # They differ in a linked worktree.
            yield os.path.relpath(repository.root / path, top)


def changed_tests(git: Git, fork_point: str, tip: str) -> list[str]:
    """The tests that were there before, and a new `conftest.py`, which can switch them off."""
    changes = changes_between(git, fork_point, tip)
    return [each.path for each in changes if _TEST_FILE.search(each.path) and (each.old or "conftest.py" in each.path)]


def matches(path: str, patterns: Iterable[str]) -> bool:
    """A pattern also covers what is below it. Case is ignored, as the user's file system may ignore it."""
    path = f"{path.casefold()}/"
    for pattern in patterns:
        top = pattern.casefold().removeprefix("./").strip("/")
        if path.startswith(f"{top}/") or (_GLOB.search(top) and fnmatchcase(path, f"{top}/*")):
            return True
    return False
