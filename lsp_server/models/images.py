"""Rearranges a thread's pictures for a provider that does not take them where they are."""

from collections.abc import Iterator, Sequence

from attrs import evolve

from lsp_server.models.messages import Image, Message
from lsp_server.protocol.visible import counted


def with_note(message: Message, why: str) -> Message:
    """The model must not believe that it has seen them."""
    note = f"[{counted(len(message.images), 'image')} left out here: {why}.]"
    return evolve(message, text=f"{message.text}\n\n{note}".lstrip(), images=())


def after_results(messages: Sequence[Message]) -> Iterator[Message]:
    """A result in Chat Completions holds only text, and nothing may come between the results of one reply."""
    held: list[Image] = []
    for place, message in enumerate(messages):
        if message.role == "tool" and message.images:
            numbers = ", ".join(str(len(held) + n + 1) for n in range(len(message.images)))
            held += message.images
            yield evolve(message, text=f"{message.text}\n[See image {numbers} after the results.]", images=())
        else:
            yield message
        if held and (place + 1 == len(messages) or messages[place + 1].role != "tool"):
            yield Message("user", "The images that the tools returned, in order:", images=tuple(held))
            held = []
