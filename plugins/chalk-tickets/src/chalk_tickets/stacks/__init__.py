"""Guessing how a project is installed and tested, and where this user gets its packages."""

import os
import re
import shlex
from pathlib import Path

from chalk.sdk import read_toml
from chalk_tickets.programs import output_of
from chalk_tickets.stacks import node, python
from chalk_tickets.stacks.registries import hosts_in, without_password, without_passwords
from chalk_tickets.stacks.stack import Stack, combined, table_in, text_of

__all__ = ["MANIFESTS", "Stack", "combined", "detect"]

MANIFESTS = ("pyproject.toml", "setup.py", "package.json", "go.mod", "go.work", "Cargo.toml", "Gemfile")
"""A folder with one of these is a project's top."""


def detect(folder: Path, root: Path) -> list[Stack]:
    """Every stack in `folder`, which may be one package of a workspace that begins at `root` or below it.

    A Makefile counts only when no manifest names another stack.
    """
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
    if (folder / "go.mod").exists():
        packages = "./..."
    elif (folder / "go.work").exists():  # `./...` matches nothing at the top of a workspace that is no module itself.
        packages = "$(go list -m -f '{{.Path}}/...')"
    else:
        return None
    stack = Stack("Go", "go mod download", f"go test {packages}", "golang:1", tools=["go"])
    proxy = without_passwords(output_of("go", "env", "GOPROXY"))
    if proxy:
        stack.env["GOPROXY"] = proxy
        stack.hosts = hosts_in(proxy)
    if output_of("go", "env", "GOSUMDB") == "off":  # Otherwise a new dependency would need that host too.
        stack.env["GOSUMDB"] = "off"
    return stack


def _cargo(folder: Path) -> Stack | None:
    if not (folder / "Cargo.toml").exists():
        return None
    mirror = _cargo_mirror()
    setup_cmd = "cargo fetch"
    if mirror:  # No variable can replace a source, and the agent's own cargo needs this too.
        lines = shlex.join(['source.crates-io.replace-with = "mirror"', f'source.mirror.registry = "{mirror}"'])
        home = '"${CARGO_HOME:-$HOME/.cargo}"'
        setup_cmd = f"mkdir -p {home} && printf '%s\\n' {lines} >{home}/config.toml && {setup_cmd}"
    test_cmd = "cargo test --offline"
    if "[workspace" in text_of(folder / "Cargo.toml"):
        test_cmd += " --workspace"
    return Stack("Rust", setup_cmd, test_cmd, "rust:1", hosts=hosts_in(mirror), tools=["cargo"])


def _cargo_mirror() -> str:
    """The registry that this user has put in place of Cargo's own."""
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    config = read_toml(home / "config.toml")
    name = str(table_in(config, "source", "crates-io").get("replace-with"))
    url = table_in(config, "source", name).get("registry") or table_in(config, "registries", name).get("index")
    return without_password(str(url or ""))


def _bundler(folder: Path) -> Stack | None:
    if not (folder / "Gemfile").exists():
        return None
    setup_cmd = "bundle config set --global path ~/gems && bundle install"
    runner = "rspec" if (folder / "spec").is_dir() else "rake test"
    return Stack("Ruby", setup_cmd, f"bundle exec {runner}", "ruby:3")
