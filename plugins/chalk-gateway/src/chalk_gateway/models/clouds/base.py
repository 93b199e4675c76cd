"""What the three clouds share."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from chalk.sdk import UsageError
from chalk_gateway.models.failures import ModelCallError
from chalk_gateway.models.upstreams import Post, Upstream

Signer = Callable[[Post], dict[str, str]]
"""Gives the headers that authorize a request. It may block, to renew a token."""

_MODEL_ALIASES = ("HAIKU", "SONNET", "OPUS")


@dataclass(frozen=True)
class Cloud(Upstream):
    model: str
    signer: Signer | None = field(repr=False)
    """None where there is a key."""

    @property
    def charges(self) -> bool:
        return True

    async def authorize(self, post: Post) -> dict[str, str]:
        if self.signer is None:
            return await super().authorize(post)
        try:
            return await asyncio.to_thread(self.signer, post)
        except Exception as error:  # each library has errors of its own
            raise ModelCallError(None, f"Renewing {self.variable} failed: {error}", outside=True) from None

    def placeholders(self, gateway_url: str) -> dict[str, str]:
        env = super().placeholders(gateway_url)
        if self.dialect == "anthropic":
            # Claude Code takes the gateway for Anthropic, whose betas and model names a cloud does not have.
            env["CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"] = "1"
            env |= {f"ANTHROPIC_DEFAULT_{alias}_MODEL": self.model for alias in _MODEL_ALIASES}
        return env


@contextlib.contextmanager
def signing_in(extra: str, advice: str) -> Iterator[None]:
    """Turn a missing library or credential into a `UsageError`."""
    try:
        yield
    except ImportError:
        raise UsageError(f"This model needs its cloud's library. Install chalk-gateway[{extra}].") from None
    except UsageError:
        raise
    except Exception as error:  # each library has errors of its own
        cause = " ".join(str(error).split())[:300]
        raise UsageError(f"There are no usable {extra} credentials. {advice} The library said: {cause}") from None


def variables(*prefixes: str) -> tuple[tuple[str, str], ...]:
    """The variables that a library reads. A sign-in is kept for as long as these stay the same."""
    return tuple(sorted(item for item in os.environ.items() if item[0].startswith(prefixes)))
