"""Makes one sound message of what a stream delivered, or says why it cannot."""

import json
import math
import re
import secrets
from typing import Any

from lsp_server.models.api_formats.exchange import Exchange, RawCall
from lsp_server.models.faults import Transient
from lsp_server.models.messages import ContextOverflow, Message, ModelError, Reasoning, Request, ToolCall
from lsp_server.models.text_calls import recover_calls
from lsp_server.protocol.limits import NESTING_DEPTH

_SHORTEST_LOOP = 600  # characters
_CUT_OFF = "the reply reached the output limit before they ended; do this in smaller steps"


def finished_message(exchange: Exchange, request: Request, who: str, window: int) -> Message:
    text, raw_calls = _without_thoughts(well_formed("".join(exchange.pieces))), exchange.calls
    if exchange.ending is None:
        raise Transient(f"{who} ended its stream before the reply was complete.", "stream")
    if exchange.ending == "refused":
        raise ModelError(f"{who} refused to answer: its content filter stopped the reply. Reword the task.")
    is_cut = exchange.ending == "length"
    if exchange.ending == "overflow" or (is_cut and exchange.counts.input + exchange.counts.output >= window - 1):
        raise ContextOverflow(f"{who} ran out of context window within its reply.")
    if request.tools and not raw_calls:
        text, raw_calls = recover_calls(text, request.tools)
    if is_cut and not raw_calls:
        raise Transient(f"{who} cut the reply off at the output limit. Raise the model's max_tokens.", "cutOff")
    if not (raw_calls or text.strip()):
        raise Transient(f"{who} sent an empty reply.", "empty")

    taken = {call.id for message in request.messages for call in message.calls} if raw_calls else set()
    calls = tuple(_checked(raw, taken, is_cut and raw is raw_calls[-1]) for raw in raw_calls)
    reasoning = Reasoning(exchange.target.origin, tuple(exchange.reasoning)) if exchange.reasoning else None
    return Message("assistant", text, calls, reasoning=reasoning)


def is_looping(text: str, request: Request) -> bool:
    """Whether its second half is one passage, four times or more, which it has not copied from the request."""
    half = text[len(text) // 2 :]
    period = half.find(half[: len(half) * 3 // 4], 1)
    if len(half) < _SHORTEST_LOOP or period < 0 or half[period:] != half[:-period]:
        return False
    return not any(half[: len(half) // 2] in message.text for message in request.messages)


def _without_thoughts(text: str) -> str:
    """Some servers leave the model's thinking at the head of the text. A call that it only ponders must not run."""
    return text.partition("</think>")[2].lstrip() if text.lstrip().startswith("<think>") else text


def _checked(raw: RawCall, taken: set[str], is_cut: bool) -> ToolCall:
    call_id = well_formed(str(raw.id))
    while not call_id or call_id in taken:
        call_id = secrets.token_hex(5)[:9]  # Mistral takes exactly nine letters and digits
    taken.add(call_id)
    name = re.sub(r"[^A-Za-z0-9_-]", "_", str(raw.name).strip()[:128]) or "unnamed"  # others cannot be sent back
    try:
        return ToolCall(call_id, name, parse_arguments(raw.arguments or ("{" if is_cut else "")))
    except ValueError as error:
        return ToolCall(call_id, name, {}, fault=_CUT_OFF if is_cut else str(error))


def well_formed(text: str) -> str:
    """Joins surrogate pairs that arrived in halves, and replaces lone ones, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def parse_arguments(text: str) -> dict[str, Any]:
    """Raises ValueError, with words for the model."""
    try:
        value = json.loads(text.strip() or "{}", strict=False)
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
