"""What a model's tokens cost: from the setting `prices`, or else from the genai-prices catalogue."""

import fnmatch
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from chalk.sdk import Settings, UsageError
from chalk_gateway.models.upstreams import Upstream

TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_CACHE_WRITE = 1.25
_US_ONLY = 1.1


@dataclass(frozen=True)
class TokenUsage:
    """By one pass of a model."""

    input_tokens: int = 0
    """Cached ones included."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    long_write_tokens: int = 0
    """Those of the writes that are kept for an hour or more."""
    web_searches: int = 0
    model: str | None = None
    """Where the provider called on a further one, such as an advisor."""


Price = Callable[[TokenUsage, Mapping[str, str]], float]
"""Dollars, from what was used and from facts such as the service tier."""


def free(*_: object) -> float:
    return 0.0


def find_price(settings: Settings, upstream: Upstream, model: str, answered_by: str | None = None) -> Price | None:
    """A provider can fall back on another model, `answered_by`, and charge for that one."""
    for pattern in sorted(settings.prices, key=lambda pattern: (pattern != model, -len(pattern))):
        if pattern == model or fnmatch.fnmatchcase(model, pattern):
            return _from_settings(settings.prices[pattern])
    if not upstream.charges:
        return free
    listed = functools.partial(_from_catalogue, upstream.catalogue, upstream.url)
    # Bedrock answers with a shorter name, which leaves out the region that sets the price.
    if answered_by and answered_by not in model:
        return listed(answered_by) or listed(model)
    return listed(model) or listed(model.removeprefix("google/"))  # Vertex has Gemini's names start so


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


def covers(price: Price, name: str, value: str) -> bool:
    """Whether a price has rates for something that costs more than usual."""
    sample = TokenUsage(1000, 1000)
    return price is free or price(sample, {name: value}) > price(sample, {})


def _with_surcharges(listed: Price) -> Price:
    """Both providers charge twice the input rate for a long-lived cache, and Anthropic more for inference in the US."""

    def price(used: TokenUsage, facts: Mapping[str, str]) -> float:
        others = {name: fact for name, fact in facts.items() if name != "inference_geo"}
        dollars = listed(replace(used, cache_write_tokens=used.cache_write_tokens - used.long_write_tokens), others)
        if used.long_write_tokens:  # charged once so far, as plain input, whose rate depends on the prompt's length
            dollars += listed(TokenUsage(used.input_tokens), others) * used.long_write_tokens / used.input_tokens
        if facts.get("inference_geo") == "us":
            dollars *= _US_ONLY
        return dollars

    return price


def _from_settings(given: Mapping[str, float]) -> Price:
    rates = {"cache_read": given["input"], "cache_write": given["input"] * _CACHE_WRITE, **given}

    def price(used: TokenUsage, _: Mapping[str, str]) -> float:
        cached = {"cache_read": used.cache_read_tokens, "cache_write": used.cache_write_tokens}
        counts = {"input": used.input_tokens - sum(cached.values()), "output": used.output_tokens, **cached}
        return sum(count * rates[kind] for kind, count in counts.items()) / 1e6

    return _with_surcharges(price) if any(rates.values()) else free


@functools.lru_cache(256)
def _from_catalogue(provider: str, url: str, model: str) -> Price | None:
    from genai_prices import Usage, calc_price

    try:
        found = calc_price(Usage(), model, provider_api_url=url)
    except LookupError:
        try:  # a company's proxy passes on the provider's models at the provider's prices
            found = calc_price(Usage(), model, provider_id=provider)
        except LookupError:
            return None

    def price(used: TokenUsage, facts: Mapping[str, str]) -> float:
        usage = Usage(**{name: getattr(used, name) for name in (*TOKENS, "web_searches")})
        return float(found.model.calc_price(usage, found.provider, price_context=facts).total_price)

    # The catalogue also lists models for which it has no token prices.
    if not price(TokenUsage(1000, 1000), {}) and not model.endswith(":free"):
        return None
    return _with_surcharges(price)
