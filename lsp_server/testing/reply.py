"""What the scripted model answers to one request, faults included."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
Event = Json | str | bytes  # of a stream


@dataclass
class Reply:
    text: str = ""  # with an error status, the error's message
    calls: Sequence[tuple[str, Json | str]] = ()  # (tool, arguments); a string goes out as it is
    reasoning: str = ""
    usage: tuple[int, int] = (100, 10)
    cache: tuple[int, int] = (0, 0)  # of the input tokens, those read from the cache and those written to it
    status: int = 200
    headers: Json = field(default_factory=dict)
    error: Json = field(default_factory=dict)  # more fields of the error, such as `code`
    # After the first piece of text: "drop" hangs up, "stall" falls silent, "end" ends the body, "error" sends `error`.
    # "length" sends everything, and reports that the output limit was reached.
    fault: str | None = None
    chunks: int = 1  # the text comes in this many pieces
    delay: float = 0  # seconds between events
    call_id: str | None = None  # one id for every call, as some servers send
    events: Sequence[Event] | None = None  # sent in place of all the above

    def pieces(self) -> list[str]:
        size = max(1, -(-len(self.text) // self.chunks))
        return [self.text[start : start + size] for start in range(0, len(self.text), size)]
