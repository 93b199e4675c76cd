"""Guessing how a project is installed and tested, and where this user gets its packages."""

import re
from pathlib import Path

from chalk_tickets.programs import ask
from chalk_tickets.stacks import node, python
from chalk_tickets.stacks.registries import hosts_in, without_passwords
from chalk_tickets.stacks.stack import Stack, combined, text_of

__all__ = ["MANIFESTS", "Stack", "combined", "detect"]

MANIFESTS = ("pyproject.toml", "setup.py", "package.json", "go.mod", "go.work", "Cargo.toml", "Gemfile")
"""A folder with one of these is a project's top."""


def detect(folder: Path, root: Path | None = None) -> list[Stack]:
    """Every stack in `folder`, which may be one package of a workspace that begins at `root` or below it.

    A Makefile counts only when no manifest names another stack.
    """
    root = root or folder
    found = (python.detect(folder, root), node.detect(folder, root), _go(folder), _cargo(folder), _bundler(folder))
    stacks = [stack for stack in found if stack]
    target = re.search(r"^(test|check) *:(?!:?=)", text_of(folder / "Makefile"), re.MULTILINE)
    if target and not any(stack.has_tests and stack.has_manifest for stack in stacks):
        installing = [stack for stack in stacks if stack.has_manifest]
        for stack in installing:
            stack.test_cmd = ""
            stack.fallbacks = []
        return [*installing, Stack("Make", "", f"make {target[1]}", "python:3")]
    # A manifest with no tests is often there for a formatter or the docs alone.
    return [stack for stack in stacks if stack.has_tests] or stacks


def _go(folder: Path) -> Stack | None:
    if not ((folder / "go.mod").exists() or (folder / "go.work").exists()):
        return None
    # `./...` matches nothing at the top of a workspace that is no module itself.
    packages = "./..." if (folder / "go.mod").exists() else "$(go list -m -f '{{.Path}}/...')"
    stack = Stack("Go", "go mod download", f"go test {packages}", "golang:1", tools=["go"])
    proxy = without_passwords(ask("go", "env", "GOPROXY"))
    if proxy:
        stack.env["GOPROXY"] = proxy
        stack.hosts = hosts_in(proxy)
    return stack


def _cargo(folder: Path) -> Stack | None:
    if not (folder / "Cargo.toml").exists():
        return None
    workspace = " --workspace" if "[workspace" in text_of(folder / "Cargo.toml") else ""
    test_cmd = f"cargo test --offline{workspace}"
    return Stack("Rust", "cargo fetch", test_cmd, "rust:1", tools=["cargo"])


def _bundler(folder: Path) -> Stack | None:
    if not (folder / "Gemfile").exists():
        return None
    setup_cmd = "bundle config set --global path ~/gems && bundle install"
    runner = "rspec" if (folder / "spec").is_dir() else "rake test"
    return Stack("Ruby", setup_cmd, f"bundle exec {runner}", "ruby:3")
