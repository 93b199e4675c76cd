"""What a model's tokens cost: from the setting `prices`, or else from the genai-prices catalogue."""

import fnmatch
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from chalk.sdk import Settings, UsageError
from chalk_gateway.models.upstreams import Upstream


@dataclass
class Tokens:
    input_tokens: int = 0
    """Cached ones included."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


Price = Callable[[Tokens, Mapping[str, int], Mapping[str, str]], float]
"""Dollars, from the tokens, other units such as web searches, and facts such as the service tier."""


def free(*_: object) -> float:
    return 0.0


def find_price(settings: Settings, upstream: Upstream, model: str, answered_by: str | None = None) -> Price | None:
    """A provider can fall back on another model, `answered_by`, and charge for that one."""
    for pattern in sorted(settings.prices, key=lambda pattern: (pattern != model, -len(pattern))):
        if pattern == model or fnmatch.fnmatchcase(model, pattern):
            return _from_settings(settings.prices[pattern])
    if not upstream.key:
        return free
    listed = functools.partial(_from_catalogue, upstream.dialect, upstream.url)
    return listed(answered_by or model) or listed(model)


def require_price(settings: Settings, upstream: Upstream, model: str, budget: float) -> Price | None:
    """The model's price. It may be unknown only where there is no budget to keep."""
    price = find_price(settings, upstream, model)
    if price is None and math.isfinite(budget):
        raise UsageError(
            f"The model {model!r} has no known price, so the budget cannot be kept. Check its name, or give its "
            f'dollars for a million tokens in chalk.toml: prices."{model}" = {{ input = 3, output = 15 }} '
            f"(0 for a server of your own)."
        )
    return price


def _from_settings(rates: Mapping[str, float]) -> Price:
    def price(tokens: Tokens, *_: object) -> float:
        cached = {"cache_read": tokens.cache_read_tokens, "cache_write": tokens.cache_write_tokens}
        counts = {"input": tokens.input_tokens - sum(cached.values()), "output": tokens.output_tokens, **cached}
        return sum(count * rates.get(kind, rates["input"]) for kind, count in counts.items()) / 1e6

    return price if any(rates.values()) else free


@functools.lru_cache(256)
def _from_catalogue(dialect: str, url: str, model: str) -> Price | None:
    from genai_prices import Usage, calc_price

    try:
        found = calc_price(Usage(), model, provider_api_url=url)
    except LookupError:
        try:  # a company's proxy passes on the provider's models at the provider's prices
            found = calc_price(Usage(), model, provider_id=dialect)
        except LookupError:
            return None

    def price(tokens: Tokens, units: Mapping[str, int], facts: Mapping[str, str]) -> float:
        usage = Usage(**vars(tokens), **units)
        return float(found.model.calc_price(usage, found.provider, price_context=facts).total_price)

    # The catalogue also lists models for which it has no token prices.
    return price if price(Tokens(1000, 1000), {}, {}) or model.endswith(":free") else None
