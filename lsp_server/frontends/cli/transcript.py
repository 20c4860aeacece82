"""An agent's stored events, for reading."""

import json
from collections.abc import Iterator, Sequence

from lsp_server.frontends.cli.screen import Line, labelled, quoted
from lsp_server.protocol.types import Event
from lsp_server.protocol.visible import counted, one_line

_RESULT_LINES = 3
_RESULT_WIDTH = 160
_DECISIONS = {"approve": "approved", "approveAlways": "approved for the whole task", "deny": "denied"}


def transcript_lines(events: Sequence[Event], *, full: bool) -> Iterator[Line]:
    results = {event.call_id: event for event in events if event.kind == "toolResult"}
    answered = {event.approval_id for event in events if event.decision}
    for event in events:
        match event.kind:
            case "message" if event.text.strip():
                yield [("To the agent" if event.role == "user" else "From the agent", "bold")]
                yield from quoted(event.text)
            case "toolCall":
                yield [("→ ", "cyan"), one_line(event.text, _RESULT_WIDTH)]
                if full and event.arguments:
                    yield from quoted(json.dumps(event.arguments, ensure_ascii=False))
                if result := results.get(event.call_id):
                    yield from _result(result, full=full)
            case "approval" if event.decision or event.approval_id not in answered:
                yield [("? ", "yellow"), event.text, (f" ({_DECISIONS.get(event.decision or '', 'no answer')})", "dim")]
            case "notice":
                yield from labelled("note", "red" if event.is_error else "yellow", event.text)


def _result(result: Event, *, full: bool) -> Iterator[Line]:
    lines = result.text.rstrip().split("\n")
    shown = lines if full else [one_line(line, _RESULT_WIDTH) for line in lines[:_RESULT_LINES]]
    yield from quoted("\n".join(shown), "red" if result.is_error else "dim")
    if more := len(lines) - len(shown):
        yield [(f"  … {counted(more, 'more line')}", "dim")]
