"""What the wire formats have in common."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Literal

from attrs import define, frozen

from lsp_server.models.costs import TokenCounts
from lsp_server.models.messages import Message, Request, ToolCall

Json = dict[str, Any]
Ending = Literal["complete", "length", "overflow", "refused"]
CACHE_MARK = {"cache_control": {"type": "ephemeral"}}


@frozen
class Target:
    """The model that a request is written for."""

    name: str
    origin: str  # marks the reasoning that it made
    vendor: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    sees_images: bool = False
    marks_cache: bool = False  # Claude caches only what is marked, also behind a gateway that speaks OpenAI's formats
    signs_calls: bool = False

    def reasoning_in(self, message: Message) -> tuple[Json, ...]:
        reasoning = message.reasoning
        return reasoning.items if reasoning and reasoning.origin == self.origin else ()

    def in_order(self, message: Message) -> Iterator[Json | str | ToolCall]:
        """A reply's reasoning, text and calls, each where it stood. A provider refuses reasoning that has moved."""
        characters = calls = 0
        for placed in self.reasoning_in(message):
            if (text := message.text[characters : placed["characters"]]).strip():
                yield text
            yield from message.calls[calls : placed["calls"]]
            characters, calls = placed["characters"], placed["calls"]
            yield placed["item"]
        if (text := message.text[characters:]).strip():
            yield text
        yield from message.calls[calls:]


@define
class RawCall:
    id: str = ""
    name: str = ""
    arguments: str = ""


class Exchange(ABC):
    """One request in one wire format, and its reply as far as it has arrived."""

    path: str

    def __init__(self, target: Target) -> None:
        self.target = target
        self.pieces: list[str] = []
        self.calls: list[RawCall] = []
        self.reasoning: list[Json] = []
        self.counts = TokenCounts()
        self.ending: Ending | None = None  # None until the provider says that the reply is over

    @abstractmethod
    def body(self, request: Request) -> Json:
        """What stays the same from round to round comes first."""

    @abstractmethod
    def read(self, event: Json) -> None:
        """Raises StreamError for an error event."""

    def done(self) -> None:
        """Some servers give no reason for the end, only the marker `[DONE]`."""
        self.ending = self.ending or "complete"

    def add_text(self, piece: str | None) -> None:
        if piece:
            self.pieces.append(piece)

    def place(self, item: Json, pieces: int | None = None) -> None:
        """Keeps a reasoning item for `in_order`: after the text so far, or after that many pieces of it."""
        characters = sum(map(len, self.pieces[:pieces]))
        self.reasoning.append({"characters": characters, "calls": len(self.calls), "item": item})


def as_text(arguments: Any) -> str:
    """Some servers send a call's arguments as an object."""
    return arguments if isinstance(arguments, str) else "" if arguments is None else json.dumps(arguments)


def without_none(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
