"""Guessing how a project is installed and tested, and where this user gets its packages."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from chalk.sdk import read_toml

_VENV = "python3 -m venv .venv && .venv/bin/pip install -q"
_PYTEST_ALONE = f"{_VENV} pytest"  # for Python tests with no manifest
_PYTEST = ".venv/bin/python -m pytest -q"
_NODE_LOCKS = {
    "pnpm-lock.yaml": ("pnpm", "pnpm install --frozen-lockfile"),
    "yarn.lock": ("yarn", "yarn install --frozen-lockfile"),
    "bun.lock": ("bun", "bun install --frozen-lockfile"),
    "bun.lockb": ("bun", "bun install --frozen-lockfile"),
    "package-lock.json": ("npm", "npm ci --no-audit --no-fund"),
}
_TEST_EXTRAS = ("test", "tests", "testing", "dev")


@dataclass
class Stack:
    name: str
    setup_cmd: str | None
    test_cmd: str
    ci_image: str
    """For GitLab. Each has bash, git and a Python that reads TOML."""
    sources: dict[str, str] = field(default_factory=dict)
    """Variables that point its package manager at the user's registries."""


def detect(root: Path) -> list[Stack]:
    """Every stack at the top of the project. A Makefile counts only when no manifest names another."""
    found = [*_python(root), *_node(root)]
    if (root / "go.mod").exists():
        found.append(
            Stack("Go", "go mod download", "go test ./...", "golang:1", {"GOPROXY": _ask(root, "go", "env", "GOPROXY")})
        )
    if (root / "Cargo.toml").exists():
        found.append(Stack("Rust", "cargo fetch", "cargo test --offline", "rust:1"))
    if (root / "Gemfile").exists():
        setup = "bundle config set --global path ~/gems && bundle install"
        found.append(
            Stack("Ruby", setup, f"bundle exec {'rspec' if (root / 'spec').is_dir() else 'rake test'}", "ruby:3")
        )
    makefile = (root / "Makefile").read_bytes() if (root / "Makefile").is_file() else b""
    target = re.search(rb"^(test|check) *:(?!:?=)", makefile, re.MULTILINE)
    if target and all(stack.setup_cmd == _PYTEST_ALONE for stack in found):
        found = [Stack("Make", None, f"make {target[1].decode()}", "python:3")]
    for stack in found:
        stack.sources = {name: urls for name, given in stack.sources.items() if (urls := _for_a_sandbox(given))}
    return found


def hosts_of(stacks: list[Stack]) -> list[str]:
    urls = (url for stack in stacks for urls in stack.sources.values() for url in re.split(r"[\s,|]+", urls))
    return sorted({parts.netloc.lower() for url in urls if (parts := urlsplit(url)).scheme in ("http", "https")})


def _python(root: Path) -> Iterator[Stack]:
    manifest = read_toml(root / "pyproject.toml")
    requirements = sorted(path.name for path in root.glob("*requirements*.txt") if re.fullmatch(r"[\w.-]+", path.name))
    is_package = bool(manifest.keys() & {"project", "build-system"}) or (root / "setup.py").exists()
    if (root / "uv.lock").exists():
        index = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL", "")
        yield Stack("Python (uv)", "uv sync --locked", _PYTEST, "python:3", {"UV_DEFAULT_INDEX": index})
    elif (root / "poetry.lock").exists():
        yield Stack("Python (Poetry)", "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install", _PYTEST, "python:3")
    elif is_package or requirements or any(root.glob("test*/test_*.py")) or any(root.glob("test_*.py")):
        project = manifest.get("project")
        declared = project.get("optional-dependencies", {}) if isinstance(project, dict) else {}
        extras = [name for name in _TEST_EXTRAS if name in declared]
        wanted = [f"-e '.[{extras[0]}]'" if extras else "-e ."] if is_package else []
        wanted += [*(f"-r {name}" for name in requirements), "pytest"]
        pip = shutil.which("pip3") or "pip"
        sources = {
            variable: os.environ.get(variable) or _ask(root, pip, "config", "get", f"global.{key}")
            for variable, key in (("PIP_INDEX_URL", "index-url"), ("PIP_EXTRA_INDEX_URL", "extra-index-url"))
        }
        yield Stack("Python (pip)", " ".join([_VENV, *wanted]), _PYTEST, "python:3", sources)


def _node(root: Path) -> Iterator[Stack]:
    if (root / "package.json").exists():
        unlocked = ("npm", "npm install --no-audit --no-fund --no-package-lock")
        manager, setup = next((how for lock, how in _NODE_LOCKS.items() if (root / lock).exists()), unlocked)
        sources = {"npm_config_registry": _ask(root, "npm", "config", "get", "registry")}
        yield Stack(f"Node ({manager})", setup, f"{manager} run test", "node:lts", sources)


def _ask(root: Path, *command: str) -> str:
    """What a package manager says of its own settings, if it is installed."""
    try:
        ran = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return " ".join(ran.stdout.split())


def _for_a_sandbox(urls: str) -> str:
    """The addresses on the web, without their passwords."""
    return " ".join(re.sub(r"(?<=://)[^/]*@", "", url) for url in urls.split() if url.startswith("http"))
