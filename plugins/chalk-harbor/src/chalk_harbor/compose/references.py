"""The other files that Compose would read for a task, which must all be the task's own."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from chalk.sdk import UsageError
from chalk_harbor.compose import FILE
from chalk_harbor.folder import Folder, text_of

_NAME_COMPOSE_FILES = ("include", "extends")
_NAME_FILES = (*_NAME_COMPOSE_FILES, "env_file", "label_file")
_PLAIN_PATH = re.compile(r"[^$~:@\\]*")  # Anything else may be a variable, a home folder or an address.


def check_references(folder: Folder) -> None:
    """This comes before Compose runs, as Compose reads whatever it is pointed to."""
    first = folder.need(FILE)
    files = [first]
    for file in files:
        # A relative path is from the file that holds it, or from one that leads to that file.
        bases = {each.parent for each in files}
        folder.find(str(file.parent / ".env"))
        for key, name in _references(file):
            for path in _paths_meant_by(folder, key, name, bases):
                if key in _NAME_COMPOSE_FILES and path.is_file() and path not in files:
                    files.append(path)


def _paths_meant_by(folder: Folder, key: str, name: str, bases: set[Path]) -> list[Path]:
    paths = [Path(os.path.normpath(base / name)) for base in bases]
    if not (_PLAIN_PATH.fullmatch(name) and all(map(folder.holds, paths))):
        raise UsageError(f"Compose's `{key}` must name a file of the task's own by a plain path, not {name!r}.")
    return paths


def _references(file: Path) -> Iterator[tuple[str, str]]:
    """Each value below such a key, wherever that stands, so that no anchor or merge can hide one."""
    try:
        documents = list(yaml.compose_all(text_of(file), yaml.SafeLoader))
    except (yaml.YAMLError, RecursionError):
        raise UsageError(f"{file.name} is not a Compose file, as it is not YAML.") from None
    for node in _nodes_below(documents):
        if node.tag.endswith(":binary"):
            raise UsageError(f"Chalk does not support `!!binary` ({file.name}).")
        if not isinstance(node, yaml.MappingNode):
            continue
        for key, value in node.value:
            if key.value == "project_directory":
                raise UsageError(f"Chalk does not support Compose's `project_directory` ({file.name}).")
            if key.value in _NAME_FILES:
                scalars = (each for each in _nodes_below([value]) if isinstance(each, yaml.ScalarNode))
                yield from ((key.value, each.value) for each in scalars)


def _nodes_below(tops: list[yaml.Node]) -> Iterator[yaml.Node]:
    seen = set()
    waiting = list(tops)
    while waiting:
        node = waiting.pop()
        if node in seen:
            continue
        seen.add(node)
        yield node
        if isinstance(node, yaml.SequenceNode):
            waiting += node.value
        elif isinstance(node, yaml.MappingNode):
            waiting += [each for pair in node.value for each in pair]
