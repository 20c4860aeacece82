"""One conversation type for every wire format, and what the loop expects of a model."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, Protocol

from attrs import field, frozen

from lsp_server.config.settings import ToolCalls
from lsp_server.protocol.types import NO_USAGE, Usage

_BYTES_PER_TOKEN = 3  # prose has about four and code a little over three; a Chinese character is three bytes
_FRAMING = 8  # the tokens around a message, a call or a tool
_IMAGE_TOKENS = 2_500  # providers scale a picture down, and charge a few hundred to a few thousand
_DIGITS = b"0123456789"  # many tokenizers spend a token on each


@frozen
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema


@frozen
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]
    fault: str | None = None  # why the arguments did not parse; they are then empty, and so never replayed

    @cached_property
    def arguments_text(self) -> str:
        """As JSON, written once, since every later round sends it again."""
        return json.dumps(self.arguments, ensure_ascii=False)


@frozen
class Reasoning:
    """Opaque items that go back only to the wire format and model that made them."""

    origin: str
    items: tuple[dict[str, Any], ...]


@frozen
class Image:
    media_type: str
    data: str = field(repr=False)  # in base64

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


@frozen
class Message:
    role: Literal["user", "assistant", "tool"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    is_error: bool = False
    reasoning: Reasoning | None = None
    images: tuple[Image, ...] = ()  # of a user's message or a tool's result


@frozen
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    effort: str | None = None
    cache_key: str | None = None
    retry: bool = True  # after a passing fault


@frozen
class Reply:
    message: Message
    usage: Usage  # with that of attempts which failed
    prompt_tokens: int  # of the one attempt that gave the message


class ModelError(Exception):
    """A request failed for good. The message tells the user what to do."""

    usage = NO_USAGE  # what its attempts used all the same
    is_refusal = False  # the provider will not take this request, and might take it for another model


class ContextOverflow(ModelError):
    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message)
        self.window = window


class Observer(Protocol):
    """Hears of a request while it is under way."""

    def text(self, delta: str) -> None: ...

    def waiting(self, why: str | None) -> None:
        """The request waits, for a retry, a cooldown or a silent provider; None when it goes on."""

    def restarted(self, why: str) -> None:
        """The text so far is dropped."""


class Model(Protocol):
    @property
    def context_window(self) -> int: ...

    @property
    def tool_calls(self) -> ToolCalls: ...

    @property
    def sees_images(self) -> bool:
        """It turns false if the provider says so. A model that does not see gets a note for each picture."""

    @property
    def prefers_patch(self) -> bool:
        """Whether it was trained to edit with `apply_patch`."""

    async def complete(self, request: Request, observer: Observer) -> Reply:
        """One whole reply, after any retries. Raises ModelError, and never returns an empty or cut-off one."""


class Host(Protocol):
    """Whoever a model is opened for: it answers before a large download, and hears of slow steps."""

    async def confirm(self, title: str, detail: str) -> bool: ...

    def progress(self, text: str | None) -> None:
        """None when the step is over."""


def estimate_tokens(system: str, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> int:
    """Errs high for prose and code. Dense text, such as base64, can count for more."""
    texts = [system, *(message.text for message in messages)]
    texts += (call.name + call.arguments_text for each in messages for call in each.calls)
    if tools:
        texts.append(json.dumps([[tool.name, tool.description, tool.parameters] for tool in tools]))
    data = b"".join(text.encode(errors="replace") for text in texts)
    digits = len(data) - len(data.translate(None, _DIGITS))
    images = _IMAGE_TOKENS * sum(len(message.images) for message in messages)
    return images + digits + (len(data) - digits) // _BYTES_PER_TOKEN + _FRAMING * (len(texts) + len(tools))
