"""Where a model's calls go, and with which of the host's credentials."""

import importlib
import json
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from chalk.sdk import Settings, UsageError, unknown
from chalk_gateway.models.providers import CLOUDS, DIALECTS, PROVIDERS, SUBSCRIPTION, provider_of, split_model
from chalk_gateway.models.settings import check_model_settings

_PLACEHOLDER = "chalk-placeholder"
_KEY_HEADERS = {
    "ANTHROPIC_API_KEY": "x-api-key",
    "ANTHROPIC_FOUNDRY_API_KEY": "x-api-key",
    "AZURE_OPENAI_API_KEY": "api-key",
}


@dataclass(frozen=True)
class Post:
    """An HTTP request as it leaves the host, apart from its credentials."""

    url: str
    headers: Mapping[str, str]
    data: bytes

    @classmethod
    def of(cls, url: str, headers: Mapping[str, str], body: Mapping[str, object]) -> "Post":
        # The body is written afresh, so that the upstream reads exactly what was checked.
        data = json.dumps(body, separators=(",", ":")).encode()
        return cls(url, {**headers, "content-type": "application/json"}, data)


@dataclass(frozen=True)
class Upstream:
    """A server that takes a key, or none. A cloud that needs more overrides the methods."""

    dialect: str
    url: str
    url_variable: str
    variable: str
    """The name of the credential."""
    key: str = field(repr=False)
    """Empty for a self-hosted server, and where a cloud's library has the credential."""
    catalogue: str
    """The provider's id in the genai-prices package."""

    @property
    def subscription(self) -> bool:
        return self.variable == SUBSCRIPTION

    @property
    def charges(self) -> bool:
        return bool(self.key)

    @property
    def host(self) -> str:
        """For messages. The rest of a URL can hold a secret."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    def post(self, path: str, query: str, headers: Mapping[str, str], body: Mapping[str, object]) -> Post:
        """A request of the dialect's, in the form that this server takes."""
        return Post.of(self.url + path.removeprefix(DIALECTS[self.dialect].version) + query, headers, body)

    async def authorize(self, post: Post) -> dict[str, str]:
        """The headers that carry the credential."""
        if not self.key:
            return {}
        if self.variable in _KEY_HEADERS:
            return {_KEY_HEADERS[self.variable]: self.key}
        return {"authorization": f"Bearer {self.key}"}

    def decode(self, content_type: str, chunks: AsyncIterator[bytes]) -> tuple[str, AsyncIterator[bytes]]:
        """An answer of this server's, in the dialect's own form."""
        return content_type, chunks

    def placeholders(self, gateway_url: str) -> dict[str, str]:
        """The variables that send the dialect's clients to the gateway."""
        dialect = DIALECTS[self.dialect]
        is_the_clients_own = self.variable in PROVIDERS[self.dialect].credentials
        variable = self.variable if is_the_clients_own else dialect.key_variable
        return {variable: _PLACEHOLDER, f"{self.dialect.upper()}_BASE_URL": gateway_url + dialect.version}


def find_upstream(settings: Settings, dialect: str, model: str | None = None) -> Upstream | None:
    """The server of `model`, by default the run's, or else that of the dialect's own maker.

    None when the host has neither a key nor a server of its own for it.
    """
    model = model or settings.model or ""
    name = _provider_for(dialect, model)
    if name in CLOUDS:
        cloud = importlib.import_module(f"chalk_gateway.models.clouds.{name}")
        upstream: Upstream = cloud.find(dialect, split_model(model)[1])
        return upstream
    provider = PROVIDERS[name]
    url_variable = f"{name.upper()}_BASE_URL"
    url = None
    if name in DIALECTS:  # Only these two have a setting.
        url = getattr(settings, url_variable.lower())
    url = checked_url(url or os.environ.get(url_variable, ""), url_variable) or provider.url
    variable, key = first_key(provider.credentials)
    if not key and url == provider.url:
        return None
    return Upstream(dialect, url, url_variable, variable or _usual_variable(name), key, provider.catalogue)


def require_credentials(settings: Settings, dialect: str, model: str | None = None) -> Upstream:
    """As `find_upstream`, or a `UsageError` that names the missing key."""
    upstream = find_upstream(settings, dialect, model)
    if upstream:
        check_model_settings(settings)
        return upstream
    name = _provider_for(dialect, model or settings.model or "")
    names = " or ".join(dict.fromkeys((_usual_variable(name), *PROVIDERS[name].credentials)))
    raise UsageError(f"There is no {name} key. Set {names}, or {name.upper()}_BASE_URL for a server of your own.")


def describe_credential(settings: Settings, dialect: str, model: str | None = None) -> str:
    """What pays for the calls, such as "ANTHROPIC_API_KEY (an API key) at api.anthropic.com". It holds no secret."""
    upstream = require_credentials(settings, dialect, model)
    if not upstream.charges:
        return f"no key at {upstream.host}"
    if not upstream.key:
        return f"{upstream.variable} at {upstream.host}"
    kind = "a subscription" if upstream.subscription else "an API key"
    text = f"{upstream.variable} ({kind}) at {upstream.host}"
    provider = PROVIDERS.get(_provider_for(dialect, model or settings.model or ""))
    others = [name for name in provider.credentials if name != upstream.variable] if provider else []
    unused = [name for name in others if os.environ.get(name, "").strip()]
    if unused:
        return f"{text}, in place of {' and '.join(unused)}"
    return text


def asks_for_tokens(settings: Settings, upstream: Upstream) -> bool:
    """Whether the student's calls ask for token ids. Hosted APIs have none, so `auto` asks only the user's server."""
    if settings.record_tokens == "auto":
        return upstream.url_variable == "OPENAI_BASE_URL" and upstream.url != PROVIDERS["openai"].url
    return bool(settings.record_tokens)


def first_key(variables: Sequence[str]) -> tuple[str, str]:
    """The first of the variables that is set, and its value. Both are empty if none is."""
    for variable in variables:
        key = os.environ.get(variable, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise UsageError(f"{variable} holds a character that no key has. Set it again.")
        if key:
            return variable, key
    return "", ""


def checked_url(url: str, variable: str) -> str:
    """`url` with no slash at its end. It may be empty."""
    url = url.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.query
    except ValueError:
        valid = False
    if url and not valid:
        raise UsageError(f"{variable}, or a setting that replaces it, must be a URL like https://host/path.")
    return url


def _provider_for(dialect: str, model: str) -> str:
    if dialect not in DIALECTS:
        raise unknown("model provider", dialect, DIALECTS)
    provider = provider_of(model)
    if provider and split_model(model)[0] == dialect:
        return provider
    return dialect


def _usual_variable(provider: str) -> str:
    return f"{provider.upper()}_API_KEY"
