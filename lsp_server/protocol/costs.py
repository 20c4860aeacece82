"""Money in words, the same in every front end."""

from lsp_server.protocol.types import NO_USAGE, Usage


def dollars(amount: float) -> str:
    """An amount above zero never reads as zero."""
    if amount == 0 or amount >= 0.1:
        return f"${amount:,.2f}"
    return f"${amount:.4f}" if amount >= 0.0001 else "<$0.0001"


def cost_in_words(usage: Usage) -> str:
    """Empty while nothing is spent."""
    if usage == NO_USAGE:
        return ""
    if usage.cost_usd is not None:
        return dollars(usage.cost_usd)
    return f"{dollars(usage.known_cost_usd)} + unknown" if usage.known_cost_usd else "cost unknown"
