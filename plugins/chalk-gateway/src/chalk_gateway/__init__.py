"""The only way out of a sandbox: metered model calls, telemetry and the hosts in `allow`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chalk_gateway.judge import model_judge
    from chalk_gateway.models.apis import needs_responses_api
    from chalk_gateway.models.endings import AnswerEnding, read_ending
    from chalk_gateway.models.failures import ModelCallError, UsageLimit
    from chalk_gateway.models.prices import require_price
    from chalk_gateway.models.providers import split_model
    from chalk_gateway.models.upstreams import asks_for_tokens, describe_credential, require_credentials
    from chalk_gateway.service import Gateway

# Every command imports this package, and so does a sandbox that has a model judge.
_HOMES = {
    "AnswerEnding": "models.endings",
    "Gateway": "service",
    "ModelCallError": "models.failures",
    "UsageLimit": "models.failures",
    "asks_for_tokens": "models.upstreams",
    "describe_credential": "models.upstreams",
    "model_judge": "judge",
    "needs_responses_api": "models.apis",
    "read_ending": "models.endings",
    "require_credentials": "models.upstreams",
    "require_price": "models.prices",
    "split_model": "models.providers",
}

__all__ = [
    "AnswerEnding",
    "Gateway",
    "ModelCallError",
    "UsageLimit",
    "asks_for_tokens",
    "describe_credential",
    "model_judge",
    "needs_responses_api",
    "read_ending",
    "require_credentials",
    "require_price",
    "split_model",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
