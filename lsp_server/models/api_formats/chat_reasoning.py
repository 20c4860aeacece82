"""The reasoning that Chat Completions servers stream in fields of their own, and want back in the same fields."""

from collections.abc import Iterable

from lsp_server.models.api_formats.exchange import Json

# What Google documents for a call that Gemini did not make, or whose signature is lost.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_GROWING = ("text", "summary", "signature")


def collect(items: list[Json], delta: Json) -> None:
    for field in ("reasoning_content", "reasoning", "reasoning_details", "extra_content"):
        if not (piece := delta.get(field)):
            continue
        if (item := next((item for item in items if field in item and "call" not in item), None)) is None:
            items.append(item := {field: type(piece)()})
        if isinstance(piece, list):
            for fragment in piece:
                _merge(item[field], fragment)
        elif isinstance(piece, dict):
            item[field] |= piece
        else:
            item[field] += piece


def _merge(blocks: list[Json], fragment: Json) -> None:
    """OpenRouter streams a block in fragments, the signature last. That is valid only beside the whole text."""
    last = blocks[-1] if blocks else {}
    is_same = fragment.get("type") in ("reasoning.text", "reasoning.summary") and all(
        None in (last.get(key), fragment.get(key)) or last[key] == fragment[key] for key in ("index", "id")
    )
    if not is_same or last.get("type") != fragment["type"] or (last.get("signature") and fragment.get("text")):
        blocks.append(dict(fragment))
        return
    for key, value in fragment.items():
        if key in _GROWING and value:
            last[key] = (last.get(key) or "") + value
        elif last.get(key) is None:
            last[key] = value


def hand_back(written: Json, items: Iterable[Json], *, signs_calls: bool) -> None:
    calls = written.get("tool_calls", ())
    for item in items:
        if "call" not in item:
            written |= item
        elif item["call"] < len(calls):
            calls[item["call"]]["extra_content"] = item["extra_content"]
    # Of parallel calls only the first is signed. OpenRouter keeps the signature among its details.
    if signs_calls and calls and "reasoning_details" not in written:
        calls[0].setdefault("extra_content", _UNSIGNED)
