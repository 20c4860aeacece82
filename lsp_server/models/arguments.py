"""Reads a tool call's arguments, so that what is kept can be stored and sent back to any provider."""

import json
import math
from typing import Any

from lsp_server.protocol.limits import NESTING_DEPTH


def well_formed(text: str) -> str:
    """Joins surrogate pairs that arrived in halves, and replaces lone ones, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def parse_arguments(text: str) -> dict[str, Any]:
    """Raises ValueError, with words for the model."""
    try:
        value = json.loads(text.strip() or "{}", strict=False)
        if isinstance(value, str):  # encoded twice
            value = json.loads(value, strict=False)
    except RecursionError:
        raise ValueError(f"they nest deeper than {NESTING_DEPTH} levels") from None
    except ValueError as error:
        raise ValueError(f"they are not valid JSON ({error})") from None
    if not isinstance(value, dict):
        raise ValueError("they are not a JSON object")
    return dict(_storable(value, NESTING_DEPTH))


def _storable(value: Any, levels: int) -> Any:
    if levels < 0:
        raise ValueError(f"they nest deeper than {NESTING_DEPTH} levels")
    match value:
        case str():
            return well_formed(value)
        case dict():
            return {well_formed(key): _storable(item, levels - 1) for key, item in value.items()}
        case list():
            return [_storable(item, levels - 1) for item in value]
        case float() if not math.isfinite(value):
            raise ValueError("they hold a number that is not finite")
    return value
