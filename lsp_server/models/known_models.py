"""What is known of a model by its name: its window and price from genai-prices, and what it was trained on."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING

from attrs import frozen

from lsp_server.config.settings import Provider
from lsp_server.models.costs import Tariff, TokenCounts
from lsp_server.models.providers import is_self_hosted

if TYPE_CHECKING:
    from genai_prices import types

_START = r"(?i)(?:^|[/.])"  # a gateway puts the maker's name in front
_CLOSED = re.compile(rf"{_START}(claude-|gpt-\d|o\d|gemini-|grok-)")
_SEES = re.compile(
    rf"{_START}(claude-(?!2|instant|3-5-haiku)|gpt-(4o|4\.[15]|4-turbo|[5-9])(?!.*(audio|realtime|spark))"
    r"|o[13](?!-mini|-preview)\b|o4-mini|gemini-|grok-[4-9]|pixtral|llava|.*[-_](vl|vision)\b)"
)
_PATCHES = re.compile(rf"{_START}(gpt-(4\.1|[5-9]|oss)|codex-|o[34]\b)")
_RESERVES_REPLY = re.compile(r"(?i)gpt-[5-9]")
_RESERVED = 128_000  # from GPT-5 on, this much of a window is for the reply, and a prompt cannot have it


@frozen
class Listing:
    context_window: int | None = None
    tariff: Tariff | None = None


def sees_images(name: str) -> bool:
    return bool(_SEES.search(name))


def prefers_patch(name: str) -> bool:
    return bool(_PATCHES.search(name))


def is_claude(name: str) -> bool:
    return "claude-" in name.lower()


def needs_signatures(name: str) -> bool:
    """Gemini refuses an unsigned call from its version 3 on."""
    return bool(re.search(r"(?i)gemini-(?![12]\.)", name))


def may_be_listed(provider: Provider, name: str) -> bool:
    """On the user's own server, open weights have whatever window it gives them. A closed model is behind a gateway."""
    return not is_self_hosted(provider) or bool(_CLOSED.search(name))


def listing_of(provider: Provider, name: str) -> Listing:
    """From the library's bundled data. The first call imports that, and so belongs in a thread."""
    # Only the address says who sends the bill. The name is enough for the window.
    here, makers = _find(name, url=provider.base_url), _find(name)
    routed = _find(name, "openrouter") or (makers and _find(f"{makers[0].id}/{name}", "openrouter"))
    window = next((found[1].context_window for found in (here, makers, routed) if found and found[1].context_window), 0)
    if _RESERVES_REPLY.search(name) and window > 2 * _RESERVED:
        window -= _RESERVED
    return Listing(window or None, _ListedPrice(*here) if here else None)


def _find(
    name: str, provider_id: str | None = None, url: str | None = None
) -> "tuple[types.Provider, types.ModelInfo] | None":
    from genai_prices.data_snapshot import get_snapshot

    with suppress(LookupError):
        return get_snapshot().find_provider_model(name, None, provider_id, url)
    return None


@frozen
class _ListedPrice:
    _provider: "types.Provider"
    _model: "types.ModelInfo"

    def __call__(self, counts: TokenCounts) -> float | None:
        from genai_prices import Usage

        usage = Usage(
            input_tokens=counts.input,
            output_tokens=counts.output,
            cache_read_tokens=counts.cache_read,
            cache_write_tokens=counts.cache_written,
        )
        priced = self._model.calc_price(usage, self._provider)
        # The library gives zero for a model that it lists without rates.
        has_rates = priced.model_price.input_mtok is not None and priced.model_price.output_mtok is not None
        return float(priced.total_price) if has_rates else None
