"""The providers that a model's name can start with, and the API that each of them speaks."""

import re
from dataclasses import dataclass

SUBSCRIPTION = "CLAUDE_CODE_OAUTH_TOKEN"


@dataclass(frozen=True)
class Dialect:
    key_variable: str
    """Where this API's clients usually look for a key."""
    version: str
    """The part of every path that this API's clients keep in the base URL."""


@dataclass(frozen=True)
class Provider:
    dialect: str
    url: str
    credentials: tuple[str, ...]
    """In the order in which the provider's own CLI prefers them."""
    catalogue: str
    """Its id in the genai-prices package."""


DIALECTS = {"anthropic": Dialect("ANTHROPIC_API_KEY", ""), "openai": Dialect("OPENAI_API_KEY", "/v1")}

PROVIDERS = {
    "anthropic": Provider(
        "anthropic",
        "https://api.anthropic.com",
        ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", SUBSCRIPTION),
        "anthropic",
    ),
    "openai": Provider("openai", "https://api.openai.com/v1", ("OPENAI_API_KEY",), "openai"),
    "deepseek": Provider("openai", "https://api.deepseek.com/v1", ("DEEPSEEK_API_KEY",), "deepseek"),
    "gemini": Provider(
        "openai",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "google",
    ),
    "mistral": Provider("openai", "https://api.mistral.ai/v1", ("MISTRAL_API_KEY",), "mistral"),
    "openrouter": Provider("openai", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), "openrouter"),
    "xai": Provider("openai", "https://api.x.ai/v1", ("XAI_API_KEY",), "x-ai"),
}

CLOUDS = ("azure", "bedrock", "vertex")
"""These serve Claude in Anthropic's dialect, and other models in OpenAI's. Each has a module in `clouds`."""

# The ARN of a Bedrock inference profile does not name its model.
_CLAUDE = re.compile(r"claude|^arn:", re.IGNORECASE)


def provider_of(model: str) -> str | None:
    """The provider that `PROVIDER/NAME` names, if any."""
    provider, _, name = model.partition("/")
    provider = provider.lower()
    if name and (provider in PROVIDERS or provider in CLOUDS):
        return provider
    return None


def split_model(model: str) -> tuple[str | None, str]:
    """The dialect in which `PROVIDER/NAME` is served, if it names a provider, and the name that its API knows."""
    provider = provider_of(model)
    if provider is None:
        return None, model
    name = model.partition("/")[2]
    if provider in PROVIDERS:
        return PROVIDERS[provider].dialect, name
    if _CLAUDE.search(name):
        return "anthropic", name
    return "openai", name
