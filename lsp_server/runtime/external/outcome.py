"""What the rest of the server sees of an external agent."""

from typing import Protocol, Unpack

from attrs import frozen

from lsp_server.models.messages import Message
from lsp_server.protocol.types import EventKind, Usage
from lsp_server.state.agent import EventFields


class Emit(Protocol):
    def __call__(self, kind: EventKind, text: str, **fields: Unpack[EventFields]) -> object: ...


class ExternalFailure(Exception):
    """The message tells the user what to do."""


@frozen
class ExternalResult:
    text: str
    usage: Usage
    message: Message  # the text again, with the session that a follow-up resumes if it gets this in `earlier`
