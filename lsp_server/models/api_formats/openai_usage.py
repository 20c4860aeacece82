"""Reads `usage` as Chat Completions and Responses spell it, with the compatible servers' variations."""

import math

from lsp_server.models.api_formats.exchange import Json
from lsp_server.models.costs import TokenCounts


def counts_in(usage: Json, read: str, written: str) -> TokenCounts:
    """`read` and `written` are the format's names for the tokens in and out."""
    details = usage.get(f"{read}_details") or {}
    tokens_in = int(usage.get(read) or 0)
    # Gemini and xAI count their thinking in the total alone, and bill it as output.
    unnamed = int(usage.get("total_tokens") or 0) - tokens_in if tokens_in else 0
    cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens")
    stored = details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens")
    tokens_out = max(int(usage.get(written) or 0), unnamed)
    return TokenCounts(tokens_in, tokens_out, int(cached or 0), int(stored or 0), _bill(usage))


def _bill(usage: Json) -> float | None:
    """Only in OpenRouter's form, since another server's `cost` may be in any unit."""
    if not isinstance(details := usage.get("cost_details"), dict):
        return None
    # With the user's own key, `cost` is only OpenRouter's fee.
    parts = [usage.get("cost"), details.get("upstream_inference_cost") if usage.get("is_byok") else 0]
    amounts = [part for part in parts if isinstance(part, int | float) and 0 <= part < math.inf]
    return float(sum(amounts)) if amounts == parts else None
