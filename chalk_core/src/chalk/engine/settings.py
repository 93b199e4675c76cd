"""Settings: flags, then `CHALK_*` variables, then the project's `chalk.toml`, then the user's."""

import difflib
import json
import os
import re
import typing
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Self

from chalk.engine import trust
from chalk.engine.registry import registry
from chalk.plugin import Setting
from chalk.protocol.errors import UsageError
from chalk.runtime.toml import read_toml

FILE = "chalk.toml"
# A project cannot know of the hosts that one user needs, such as a mirror, so its list adds to the user's.
_ADDED_UP = frozenset({"allow", "tool_allow"})
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


class Settings:
    """Each setting that a plugin declares is an attribute. These are the core's own."""

    backend: str | None
    agent: str | None
    agent_options: dict[str, str | int | float]
    model: str | None
    image: str | None
    pull: bool
    executor: str
    git_transport: str | None
    retries: int
    keep: str | None
    keep_size: str | int
    cache_size: str | int
    seed: int | None
    student_dependencies: list[str]
    network: str | None
    cpus: float
    memory_mb: int
    tmpfs_size: str | int
    processes: int
    mounts: list[str]
    pass_env: list[str]

    def __init__(self, project: Path, values: Mapping[str, Any]) -> None:
        self.project = project
        vars(self).update(values)

    if typing.TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    @classmethod
    def load(cls, project: Path | None = None, /, **flags: Any) -> Self:
        """The settings for `project`, by default the one around the current folder. A flag of None is unset."""
        return cls._load((project or find_project(Path.cwd())).resolve(), flags)

    @classmethod
    def _load(cls, project: Path, flags: Mapping[str, Any], left_out: Collection[str] = ()) -> Self:
        own = {name: value for name, value in read_file(project / FILE).items() if name not in left_out}
        above = _read_variables() | _checked({k: v for k, v in flags.items() if v is not None}, "the command")
        refused = sorted(awaiting_trust(project, own).keys() - above.keys())
        if refused:
            raise UsageError(
                f"{project / FILE} sets {', '.join(refused)}, which would open this machine to the sandbox or "
                "redirect a key. Read the values, then run `chalk trust` to consent to them."
            )
        values = {setting.name: setting.default for setting in registry().all("settings")}
        users = read_file(trust.config_dir() / FILE)
        for name in _ADDED_UP & users.keys() & own.keys():
            own[name] = list(dict.fromkeys([*users[name], *own[name]]))
        for layer in (users, own, above):
            if layer.get("agent", values["agent"]) != values["agent"]:
                values["agent_options"] = {}  # they were written for another agent
            values |= layer
        return cls(project, values)

    @classmethod
    def load_harmless(cls, project: Path, /, **flags: Any) -> Self:
        """Like `load`, with the default in place of each value that still awaits consent."""
        waiting = awaiting_trust(project, read_file(project / FILE))
        return cls._load(project, flags, left_out=waiting)

    def is_default(self, name: str) -> bool:
        return bool(getattr(self, name) == _declared(name).default)

    def replace(self, **changes: Any) -> Self:
        values = {name: value for name, value in vars(self).items() if name != "project"}
        return type(self)(self.project, values | _checked(changes, "the command"))


def find_project(start: Path) -> Path:
    """The nearest folder at or above `start` that looks like a project, or else `start`."""
    for folder in (start, *start.parents):
        if any((folder / mark).exists() for mark in (FILE, "src/environment", ".git")):
            return folder
    return start


def awaiting_trust(project: Path, values: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a project's own `values` that need consent and do not have it."""
    return {
        name: value
        for name, value in values.items()
        if _declared(name).needs_trust
        and value != _declared(name).default
        and not trust.is_trusted(project, name, value)
    }


def read_file(path: Path) -> dict[str, Any]:
    return _checked({key.lower().replace("-", "_"): value for key, value in read_toml(path).items()}, str(path))


def parse_size(size: str | int) -> int:
    """Bytes, from a size such as `512m` or `4 GiB`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)(?:i?b)?", str(size).strip().lower())
    if match:
        amount = int(float(match[1]) * _UNITS[match[2]])
        if amount >= _UNITS["m"]:
            return amount
    raise UsageError(f"{size!r} is not a size of 1m or more. Write it like 512m or 4g.")


def _declared(name: str) -> Setting:
    setting: Setting = registry().get("settings", name, "setting")
    return setting


def _read_variables() -> dict[str, Any]:
    names = [setting.name for setting in registry().all("settings")]
    values: dict[str, Any] = {}
    for variable, text in os.environ.items():
        if not variable.startswith("CHALK_") or not text:
            continue
        name = variable.removeprefix("CHALK_").lower()
        if name in names:
            values |= _checked({name: _from_text(_declared(name), text)}, variable)
            continue
        near = difflib.get_close_matches(name, names, n=1, cutoff=0.8)
        if near:
            raise UsageError(f"Unknown setting {variable}. Did you mean CHALK_{near[0].upper()}?")
    return values


def _from_text(setting: Setting, text: str) -> Any:
    if typing.get_origin(setting.type) not in (list, dict):
        return text
    if not text.startswith(("[", "{")):
        return [item.strip() for item in text.split(",")]
    try:
        return json.loads(text)
    except ValueError:
        return text


def _checked(values: Mapping[str, Any], source: str) -> dict[str, Any]:
    checked = {}
    for name, value in values.items():
        try:
            checked[name] = _convert(_declared(name), value)
        except UsageError as error:
            raise UsageError(f"In {source}: {error}") from None
    return checked


def _convert(setting: Setting, value: Any) -> Any:
    if not _plainly_fits(value, setting.type):
        from pydantic import TypeAdapter, ValidationError  # 90 ms, which most commands never pay

        try:
            value = TypeAdapter(setting.type).validate_python(value)
        except ValidationError as error:
            raise UsageError(f"{setting.name} cannot be {value!r}. {error.errors()[0]['msg']}.") from None
    if setting.minimum is not None and value is not None and not value >= setting.minimum:
        raise UsageError(f"{setting.name} must be at least {setting.minimum}, not {value}.")
    return value


def _plainly_fits(value: Any, kind: Any) -> bool:
    if typing.get_origin(kind) in (list, dict):
        items = value.values() if isinstance(value, dict) else value
        inner = typing.get_args(kind)[-1]
        return type(value) is typing.get_origin(kind) and all(_plainly_fits(item, inner) for item in items)
    options = (kind, *typing.get_args(kind))
    words = [word for each in options if typing.get_origin(each) is typing.Literal for word in typing.get_args(each)]
    return type(value) in options or value in words
