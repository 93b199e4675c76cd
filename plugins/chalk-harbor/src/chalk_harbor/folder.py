"""Reading a task's folder, which a stranger may have written."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from chalk.sdk import Settings, UsageError
from chalk_harbor.config import read_config

_TEMPLATE = re.compile(r"\A\$\{([^}:]+)(?::-(.*))?\}\Z")
_EMBEDDED_TEMPLATE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


class Folder:
    def __init__(self, root: Path, settings: Settings) -> None:
        self.name = root.name
        self.root = root.resolve()
        self.settings = settings
        self.config = read_config(self.need("task.toml"))
        self.composed_env: dict[str, str] = {}
        """What its Compose file gives the student's container. These values are no templates."""

    def holds(self, path: Path) -> bool:
        return "\0" not in str(path) and Path(os.path.realpath(path)).is_relative_to(self.root)

    def find(self, *names: str) -> Path | None:
        """The first of these that exists. A stranger's task must not lead to the user's other files."""
        for path in (self.root / name for name in names):
            if not self.holds(path):
                name = os.path.relpath(path, self.root)
                raise UsageError(f"{name} leads out of the task's folder. Put the file itself there.")
            if path.is_file() or path.is_dir():
                return path
        return None

    def need(self, *names: str) -> Path:
        path = self.find(*names)
        if path and path.is_file():
            return path
        raise UsageError(f"It has no {' or '.join(names)}.")

    def variables(self, given: Mapping[str, str], *, needed: bool = True, embedded: bool = False) -> dict[str, str]:
        """`${NAME}` and `${NAME:-default}` read only the variables that the user passes on.

        Unless `embedded`, only a value that is nothing else counts as one.
        """
        missing: dict[str, None] = {}

        def read(template: re.Match[str]) -> str:
            name, default = template.groups()
            found = os.environ.get(name, default) if name in self.settings.pass_env else default
            if found is None:
                missing[name] = None
            return found or ""

        pattern = _EMBEDDED_TEMPLATE if embedded else _TEMPLATE
        filled = {key: pattern.sub(read, value) for key, value in given.items()}
        if missing and needed:
            raise wants_variables(missing)
        return filled


def wants_variables(names: Collection[str]) -> UsageError:
    consent = f"To consent, set it and list it in `pass_env`: CHALK_PASS_ENV={','.join(names)}."
    return UsageError(f"It wants the variable {' and '.join(names)}. {consent}")


def names_in(*tables: Mapping[str, str]) -> frozenset[str]:
    """The host's variables that these `env` tables read."""
    templates = (_TEMPLATE.fullmatch(value) for table in tables for value in table.values())
    return frozenset(template[1] for template in templates if template)


def text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")
