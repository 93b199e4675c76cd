"""A `docker-compose.yaml` that only adjusts the student's own container. One that does more is refused by name."""

import os
import platform
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from chalk.sdk import UsageError
from chalk_harbor.config import MAIN
from chalk_harbor.folder import Folder, text_of

_FILE = "environment/docker-compose.yaml"
_HONOURED = {"environment", "working_dir"}
# These change nothing that a program in the container can tell.
_HARMLESS = {"container_name", "expose", "labels", "ports", "pull_policy", "restart", "stdin_open", "tty"}
# These may only repeat what Harbor sets anyway, as those of `harbor task migrate` do.
_AS_USUAL: dict[str, list[object]] = {
    "build": [".", "${CONTEXT_DIR}", {"context": "."}, {"context": "${CONTEXT_DIR}"}],
    "command": [["sh", "-c", "sleep infinity"], ["sleep", "infinity"], "sleep infinity"],
    "deploy": [{"resources": {"limits": {"cpus": "${CPUS}", "memory": "${MEMORY}"}}}],
    "image": ["${MAIN_IMAGE_NAME}"],
    "platform": ["linux/amd64"] if platform.machine() == "x86_64" else [],
}
_VARIABLE = re.compile(r"\$(?:(?P<dollar>\$)|(?P<bare>\w+)|\{(?P<name>\w+)(?:(?P<colon>:)?-(?P<default>[^}$]*))?\})")


def apply(folder: Folder) -> None:
    """Add what the file says to the folder's config, whose own keys win as they do in Harbor."""
    if not folder.find(_FILE):  # To Harbor, one that ends in .yml is only data.
        return
    try:
        # This loader leaves every value as text, as Compose does with `yes` and `1.10`.
        document = yaml.load(text_of(folder.need(_FILE)), yaml.BaseLoader)
        lacking = list(_unsupported(folder, document))
        if lacking:
            raise UsageError(f"Chalk does not support {lacking[0]} ({_FILE}).")
        main = document["services"][MAIN]
        variables = dict(_variables(folder, main.get("environment") or {}))
        workdir = _interpolated(folder, main.get("working_dir", ""))
    except (yaml.YAMLError, LookupError, TypeError, AttributeError):
        raise UsageError(f"{_FILE} is not a Compose file with a service named {MAIN}.") from None
    environment = folder.config.environment
    environment.env = variables | environment.env
    environment.workdir = environment.workdir or workdir or None


def _unsupported(folder: Folder, document: Mapping[str, Any]) -> Iterator[str]:
    if document["services"].keys() - {MAIN}:
        yield "Compose services"
    for key in document:
        if key not in ("services", "version", "name") and not key.startswith("x-"):
            yield f"Compose's `{key}`"
    for key, value in document["services"][MAIN].items():
        if key not in _HONOURED | _HARMLESS and value not in _AS_USUAL.get(key, ()):
            yield f"Compose's `{key}`"
    if folder.find("environment/.env"):
        yield "Compose's `.env`"


def _variables(folder: Folder, given: list[str] | Mapping[str, str]) -> Iterator[tuple[str, str]]:
    lines = given if isinstance(given, list) else [f"{name}={value}" for name, value in given.items()]
    for line in lines:
        name, has_value, value = line.partition("=")
        found = _interpolated(folder, value) if has_value else _look_up(folder, name)
        if found is not None:
            yield name, found


def _interpolated(folder: Folder, text: str) -> str:
    def read(variable: re.Match[str]) -> str:
        if variable["dollar"]:
            return "$"
        found = _look_up(folder, variable["bare"] or variable["name"])
        if found is None or (variable["colon"] and not found):
            return variable["default"] or ""
        return found

    if "${" in _VARIABLE.sub("", text):
        raise UsageError(f"Chalk does not support the form of {text!r} ({_FILE}).")
    return _VARIABLE.sub(read, text)


def _look_up(folder: Folder, name: str) -> str | None:
    own = folder.variables(folder.config.environment.env)
    if name in own:
        return own[name]
    return os.environ.get(name) if name in folder.settings.pass_env else None
