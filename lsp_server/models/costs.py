"""What a request used, and what that costs."""

from collections.abc import Callable

from attrs import evolve, frozen

from lsp_server.config.settings import Price
from lsp_server.protocol.types import Usage

FREE = Price(0, 0)
_CACHE_WRITE = 1.25  # times the price of input, at Anthropic and at OpenAI


@frozen
class TokenCounts:
    input: int = 0  # with those read from a cache and written to it
    output: int = 0
    cache_read: int = 0
    cache_written: int = 0
    billed_usd: float | None = None  # where the provider says what it charged


Tariff = Callable[[TokenCounts], float | None]


@frozen
class Pricing:
    """The user's price comes first, then the provider's own bill, then the library's price."""

    price: Price | None = None
    listed: Tariff | None = None

    def usage(self, counts: TokenCounts) -> Usage:
        counts = _consistent(counts)
        return Usage.of(counts.input, counts.output, counts.cache_read, self._cost(counts))

    def _cost(self, counts: TokenCounts) -> float | None:
        if price := self.price:
            cached = price.input if price.cached_input is None else price.cached_input
            fresh = counts.input - counts.cache_read + counts.cache_written * (_CACHE_WRITE - 1)
            return (fresh * price.input + counts.cache_read * cached + counts.output * price.output) / 1e6
        if counts.billed_usd is not None:
            return counts.billed_usd
        return self.listed(counts) if self.listed else None


def _consistent(counts: TokenCounts) -> TokenCounts:
    """Whatever a server reports, no part is negative or larger than its whole."""
    whole = max(counts.input, 0)
    read = min(max(counts.cache_read, 0), whole)
    written = min(max(counts.cache_written, 0), whole - read)
    return evolve(counts, input=whole, output=max(counts.output, 0), cache_read=read, cache_written=written)
