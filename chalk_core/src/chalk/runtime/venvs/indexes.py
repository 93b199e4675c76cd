"""Where the user has said that packages come from. uv reads only its own settings, and most users have only pip's."""

import configparser
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from chalk.protocol.errors import UsageError
from chalk.runtime.toml import read_toml

# Each of pip's settings that says where packages are or how to reach them, and the variable that tells uv the same.
_VARIABLES = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "HTTPS_PROXY",
}
_UVS_INDEX_SETTINGS = ("index", "default-index", "index-url", "extra-index-url", "no-index")
_TRUE = ("y", "yes", "t", "true", "on", "1")


def pips_settings() -> dict[str, str]:
    """What pip has been told about reaching packages. It is empty if uv has been given an index of its own."""
    if _uv_names_an_index():
        return {}
    files = configparser.RawConfigParser()
    for file in _pips_files():
        try:
            files.read(file, encoding="utf-8-sig")
        except (configparser.Error, UnicodeDecodeError):
            # The error's own words would quote the line, which can hold a password.
            raise UsageError(f"pip's settings in {file} cannot be read. `pip config list` says why.") from None
    # Later pairs win.
    pairs = [("cert", os.environ.get(name, "")) for name in ("CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE")]
    for section in ("global", "install"):
        if files.has_section(section):
            pairs += files.items(section)
    pairs += [(name.removeprefix("PIP_"), value) for name, value in os.environ.items() if name.startswith("PIP_")]
    settings = {name.lower().replace("_", "-").removeprefix("--"): value.strip() for name, value in pairs if value}
    if settings.get("no-index", "").lower() not in _TRUE:
        settings.pop("no-index", None)
    return {name: value for name, value in settings.items() if name in _VARIABLES or name == "no-index"}


def as_uv_variables(settings: dict[str, str]) -> dict[str, str]:
    """The same settings for uv, but for `no-index`, which has no variable."""
    variables = {}
    for name in settings.keys() & _VARIABLES.keys():
        if name in ("cert", "client-cert"):
            value = os.path.expanduser(settings[name])
        else:
            separator = "," if name == "find-links" else " "
            value = separator.join(map(os.path.expanduser, settings[name].split()))
        variables[_VARIABLES[name]] = value
    if "proxy" in settings:
        variables["HTTP_PROXY"] = settings["proxy"]
    if "extra-index-url" in settings:
        variables["UV_INDEX_STRATEGY"] = os.environ.get("UV_INDEX_STRATEGY", "unsafe-best-match")  # as pip chooses
    return variables


def _pips_files() -> Iterator[Path]:
    """In the order in which pip reads them."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return
    for folder in _system_config_folders():
        yield folder / "pip/pip.conf"
    yield Path("/Library/Application Support/pip/pip.conf")
    yield Path("/etc/pip.conf")
    if not os.path.exists(named):
        yield Path.home() / ".pip/pip.conf"
        yield _user_config_folder() / "pip/pip.conf"
        yield Path.home() / "Library/Application Support/pip/pip.conf"
    yield Path(sys.prefix, "pip.conf")
    if named:
        yield Path(named)


def _uv_names_an_index() -> bool:
    if any(os.environ.get(f"UV_{name.upper().replace('-', '_')}") for name in _UVS_INDEX_SETTINGS):
        return True
    project_folders = [Path.cwd(), *Path.cwd().parents]
    config_folders = [_user_config_folder(), *_system_config_folders(), Path("/etc")]
    files = [folder / "uv.toml" for folder in project_folders] + [folder / "uv/uv.toml" for folder in config_folders]
    if os.environ.get("UV_CONFIG_FILE"):
        files.append(Path(os.environ["UV_CONFIG_FILE"]))
    tables = [_table(file) for file in files]
    tables += [_table(folder / "pyproject.toml", "tool", "uv") for folder in project_folders]
    return any(name in table for table in tables for name in _UVS_INDEX_SETTINGS)


def _table(file: Path, *keys: str) -> dict[str, object]:
    """uv's settings in a file, with those for `uv pip`. If the file is broken, uv will say so."""
    try:
        table = read_toml(file)
        for key in keys:
            table = table[key]
        return {**table, **table.get("pip", {})}
    except (UsageError, KeyError, TypeError):
        return {}


def _user_config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _system_config_folders() -> list[Path]:
    return [Path(folder) for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)]
