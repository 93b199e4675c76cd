"""Azure OpenAI and Microsoft Foundry, with a key or with Entra ID through azure-identity."""

import functools
import os

from chalk.sdk import UsageError
from chalk_gateway.models.clouds.base import Cloud, Signer, signing_in, variables
from chalk_gateway.models.upstreams import checked_url, first_key

_SCOPES = {"anthropic": "https://ai.azure.com/.default", "openai": "https://cognitiveservices.azure.com/.default"}
_KEYS = {"anthropic": ("ANTHROPIC_FOUNDRY_API_KEY",), "openai": ("AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY")}


def find(dialect: str, model: str) -> Cloud:
    if dialect == "anthropic":
        url_variable, url = _foundry_url()
    else:
        url_variable, url = _openai_url()
    variable, key = first_key(_KEYS[dialect])
    signer = None if key else _sign_in(dialect, variables("AZURE_"))
    return Cloud(dialect, url, url_variable, variable or "the Entra ID sign-in", key, "azure", model, signer)


def _openai_url() -> tuple[str, str]:
    variable = "AZURE_OPENAI_ENDPOINT"
    url = checked_url(os.environ.get(variable, ""), variable)
    if not url:
        raise UsageError(f"An azure/ model needs {variable}, such as https://NAME.openai.azure.com.")
    return variable, url.removesuffix("/v1").removesuffix("/openai") + "/openai/v1"


def _foundry_url() -> tuple[str, str]:
    variable = "ANTHROPIC_FOUNDRY_BASE_URL"
    url = os.environ.get(variable, "").strip()
    resource = os.environ.get("ANTHROPIC_FOUNDRY_RESOURCE", "").strip()
    if not url and not resource:
        raise UsageError(f"Claude on Azure needs ANTHROPIC_FOUNDRY_RESOURCE or {variable}.")
    return variable, checked_url(url or f"https://{resource}.services.ai.azure.com/anthropic", variable)


@functools.lru_cache(4)
def _sign_in(dialect: str, _variables: object) -> Signer:
    with signing_in("azure", f"Set {_KEYS[dialect][-1]}, or run `az login`."):
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider

        token = get_bearer_token_provider(DefaultAzureCredential(), _SCOPES[dialect])
        token()
    return lambda _: {"authorization": f"Bearer {token()}"}
