"""Tools that a task can configure."""

from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Self, TypeVar
from urllib.parse import quote, unquote

if TYPE_CHECKING:
    from pydantic import BaseModel

Config = TypeVar("Config", bound="BaseModel")

# `chalk check` looks at many tasks in one sandbox, and gives each a folder of its own.
config_home: ContextVar[str] = ContextVar("config_home", default="~/.config/chalk/tool_configs")


def _config_path(tool: str) -> Path:
    return Path(config_home.get()).expanduser() / f"{quote(tool, safe='')}.json"


def configured_tools() -> list[str]:
    folder = _config_path("").parent
    if not folder.is_dir():
        return []
    return sorted(unquote(path.stem) for path in folder.glob("*.json"))


class ToolConfigWriter:
    """Writes the configs that `ToolBase` tools read when they start."""

    def write(self, tool: str, config: "BaseModel") -> Self:
        from pydantic_core import to_json

        path = _config_path(tool)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # `model_dump_json` would write a secret as stars, and infinity as null.
        path.write_bytes(to_json(_revealed(config.model_dump(by_alias=True, round_trip=True))))
        return self


def _revealed(value: object) -> object:
    if isinstance(value, dict):
        return {key: _revealed(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set):
        return [_revealed(each) for each in value]
    return value.get_secret_value() if hasattr(value, "get_secret_value") else value


class ToolBase(Generic[Config]):
    """A tool with a pydantic model as its config. The class's name is the tool's name."""

    config_schema: type[Config]

    def __init__(self) -> None:
        path = _config_path(type(self).__name__)
        if path.exists():
            self.config = self.config_schema.model_validate_json(path.read_bytes())
        else:
            self.config = self.default_config()

    def default_config(self) -> Config:
        """The config when the task has written none."""
        return self.config_schema.model_validate_json("{}")
