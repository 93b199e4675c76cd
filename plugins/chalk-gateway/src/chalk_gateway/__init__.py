"""The only way out of a sandbox: metered model calls, telemetry and the hosts in `allow`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chalk_gateway.judge import model_judge
    from chalk_gateway.models.failures import Refusal, UsageLimit
    from chalk_gateway.models.prices import require_price
    from chalk_gateway.models.upstreams import require_credentials, split_model
    from chalk_gateway.service import Gateway

# Every command imports this package, and so does a sandbox that has a model judge.
_HOMES = {
    "Gateway": "service",
    "Refusal": "models.failures",
    "UsageLimit": "models.failures",
    "model_judge": "judge",
    "require_credentials": "models.upstreams",
    "require_price": "models.prices",
    "split_model": "models.upstreams",
}

__all__ = ["Gateway", "Refusal", "UsageLimit", "model_judge", "require_credentials", "require_price", "split_model"]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
