"""The host's git, run so that it starts no hook and no background work."""

import functools
import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from chalk.sdk import ChalkError, UsageError

FULL_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_OLDEST = (2, 32)  # for GIT_CONFIG_COUNT, GIT_CONFIG_GLOBAL and `rev-parse --path-format`
_CONFIG = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.safecrlf": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "submodule.recurse": "false",
}
# Set when Chalk is called from a hook or an alias, where they would point every command at that repository.
_LOCATORS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX")


class GitError(ChalkError):
    """A git command failed on the host."""


def check_version(output: str, place: str) -> None:
    """Refuse the git whose `git version` prints `output`, if it is too old."""
    version = tuple(map(int, re.findall(r"\d+", output)[:2]))
    if version < _OLDEST:
        found = output.strip() or "no git that works"
        major, minor = _OLDEST
        raise UsageError(f"{place} has {found}. Install git {major}.{minor} or newer there.")


def nul_fields(output: str) -> list[str]:
    """The fields of what git prints with `-z`, where a NUL ends each one."""
    return output.split("\0")[:-1]


def object_format(object_id: str) -> str:
    """The hash function of the repository that has this id."""
    return "sha1" if len(object_id) == 40 else "sha256"


def _without_locators(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in _LOCATORS}


def without_hooks(env: Mapping[str, str], config: Mapping[str, str] = {}) -> dict[str, str]:
    """`env`, so that any git under it runs no hook. Unlike `-c`, this reaches a git that another program starts."""
    first = int(env.get("GIT_CONFIG_COUNT") or 0)
    config = {**_CONFIG, **config}
    quiet = _without_locators(env)
    for number, (key, value) in enumerate(config.items(), first):
        quiet |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return quiet | {"GIT_CONFIG_COUNT": str(first + len(config)), "GIT_NO_REPLACE_OBJECTS": "1"}


def host_env(folder: Path, config: Mapping[str, str] = {}) -> dict[str, str]:
    """For a git on the host. From 2.54 the config can define hooks too, which `core.hooksPath` does not silence."""
    _check_host()
    disabled = {f"{hook}.enabled": "false" for hook in configured_hooks(folder)}
    return without_hooks(os.environ, {**disabled, **config})


@functools.cache
def _check_host() -> None:
    try:
        output = subprocess.run(["git", "version"], capture_output=True, errors="replace", check=False).stdout
    except FileNotFoundError:
        output = ""
    check_version(output, "This machine's PATH")


@functools.cache
def configured_hooks(folder: Path) -> list[str]:
    command = ["git", "-C", str(folder), "config", "--name-only", "--get-regexp", r"^hook\..*\.event$"]
    keys = subprocess.run(command, env=without_hooks(os.environ), capture_output=True, check=False).stdout
    return [os.fsdecode(key).removesuffix(".event") for key in keys.splitlines()]


def users_config(folder: Path, *query: str) -> str:
    """A value from the user's git config. Unlike `Git`, this shows what Chalk overrides, such as `core.hooksPath`."""
    env = _without_locators(os.environ)
    ran = subprocess.run(["git", "-C", str(folder), "config", *query], env=env, capture_output=True, check=False)
    return os.fsdecode(ran.stdout).removesuffix("\n")


def call_with_terminal(folder: Path, *command: str, **env: str) -> "subprocess.CompletedProcess[str]":
    """Run git, or a program that starts git, with no hooks. Unlike `Git`, it may ask the user for a password."""
    return subprocess.run(
        command,
        cwd=folder,
        env=host_env(folder) | env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        check=False,
    )


class Git:
    """Runs git in one folder. Every method blocks."""

    def __init__(self, folder: Path, config: Mapping[str, str] = {}, /, **env: str) -> None:
        self.folder = folder
        self._env = host_env(folder, config) | {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", **env}

    def start(self, *words: str | Path, **how: Any) -> "subprocess.Popen[bytes]":
        how = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | how
        # In a session of its own, git finishes what it began even if Chalk is interrupted or killed.
        return subprocess.Popen(["git", "-C", self.folder, *words], env=self._env, start_new_session=True, **how)

    def read(self, *words: str | Path, input: bytes = b"", **files: IO[bytes]) -> bytes:
        """The command's output. `files` may replace `stdin` and `stdout`."""
        with self.start(*words, **files) as process:
            output, errors = process.communicate(None if "stdin" in files else input)
        if process.returncode:
            raise GitError(f"git {words[0]} failed in {self.folder}: {errors.decode(errors='replace').strip()[-2000:]}")
        return output or b""

    def __call__(self, *words: str | Path, input: bytes = b"") -> str:
        return os.fsdecode(self.read(*words, input=input)).removesuffix("\n")

    def try_run(self, *words: str | Path) -> str | None:
        """The command's output, or None if it fails. Use it where a failure is an answer, as for a missing key."""
        try:
            return self(*words)
        except GitError:
            return None

    def is_on(self, key: str) -> bool:
        """Whether the config sets `key` to true."""
        return self.try_run("config", "--type=bool", key) == "true"

    def resolve(self, name: str) -> str | None:
        """The id of the commit that `name` means."""
        return self.try_run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
