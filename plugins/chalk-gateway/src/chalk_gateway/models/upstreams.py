"""Where each dialect's calls go, and with which of the host's credentials."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from chalk.sdk import Settings, UsageError, unknown
from chalk_gateway.models.settings import check_model_settings

_PLACEHOLDER = "chalk-placeholder"
_SUBSCRIPTION = "CLAUDE_CODE_OAUTH_TOKEN"


@dataclass(frozen=True)
class _Dialect:
    url: str
    credentials: tuple[str, ...]
    """In the order in which the provider's own CLI prefers them."""
    usual: str
    version: str
    """The part of every path that this provider's clients keep in the base URL."""


DIALECTS = {
    "anthropic": _Dialect(
        "https://api.anthropic.com",
        ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", _SUBSCRIPTION),
        "ANTHROPIC_API_KEY",
        "",
    ),
    "openai": _Dialect("https://api.openai.com/v1", ("OPENAI_API_KEY",), "OPENAI_API_KEY", "/v1"),
}


@dataclass(frozen=True)
class Upstream:
    dialect: str
    url: str
    variable: str
    key: str = field(repr=False)
    """Empty for a self-hosted server."""

    @property
    def subscription(self) -> bool:
        return self.variable == _SUBSCRIPTION

    @property
    def host(self) -> str:
        """For messages. The rest of a URL can hold a secret."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    def url_for(self, path: str) -> str:
        return self.url + path.removeprefix(DIALECTS[self.dialect].version)

    def headers(self) -> dict[str, str]:
        if self.variable == "ANTHROPIC_API_KEY":
            return {"x-api-key": self.key} if self.key else {}
        return {"authorization": f"Bearer {self.key}"} if self.key else {}

    def placeholders(self, gateway_url: str) -> dict[str, str]:
        base_url = gateway_url + DIALECTS[self.dialect].version
        return {self.variable: _PLACEHOLDER, f"{self.dialect.upper()}_BASE_URL": base_url}


def find_upstream(settings: Settings, dialect: str) -> Upstream | None:
    """None when the host has neither a key nor a server of its own for this dialect."""
    if dialect not in DIALECTS:
        raise unknown("model provider", dialect, DIALECTS)
    known, name = DIALECTS[dialect], f"{dialect}_base_url"
    url = (getattr(settings, name) or os.environ.get(name.upper(), "")).strip().rstrip("/") or known.url
    keys = {variable: key for variable in known.credentials if (key := os.environ.get(variable, "").strip())}
    if not keys and url == known.url:
        return None
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.query
    except ValueError:
        valid = False
    if not valid:
        raise UsageError(f"{name.upper()}, or the setting {name}, must be a URL like {known.url}.")
    variable, key = next(iter(keys.items()), (known.usual, ""))
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{variable} holds a character that no key has. Set it again.")
    return Upstream(dialect, url, variable, key)


def require_credentials(settings: Settings, dialect: str) -> Upstream:
    """The dialect's upstream, or a `UsageError` that names the missing key."""
    if upstream := find_upstream(settings, dialect):
        check_model_settings(settings)
        return upstream
    known = DIALECTS[dialect]
    names = " or ".join(dict.fromkeys((known.usual, *known.credentials)))
    raise UsageError(f"There is no {dialect} key. Set {names}, or {dialect.upper()}_BASE_URL for a server of your own.")


def split_model(model: str) -> tuple[str | None, str]:
    """The dialect that `PROVIDER/NAME` names, if any, and the name that its API knows."""
    provider, slash, name = model.partition("/")
    return (provider.lower(), name) if slash and name and provider.lower() in DIALECTS else (None, model)
