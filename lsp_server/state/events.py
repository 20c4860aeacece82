"""One client's stream of events, which its watchers and its front end follow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from attrs import frozen

from lsp_server.protocol.types import Agent


@frozen
class FileChanged:
    """In a buffer or on disk."""

    path: Path


@frozen
class FileSaved:
    path: Path


@frozen
class FileRenamed:
    old: Path
    new: Path


@frozen
class AgentTouched:
    """One that has ended or has a proposal has changed. This comes at once, so that no keystroke slips by."""

    id: str


@frozen
class AgentStored:
    agent: Agent


ClientEvent = FileChanged | FileSaved | FileRenamed | AgentTouched | AgentStored


class Events:
    """Subscribers are called at once and in order, so nothing queues up. They only take note."""

    def __init__(self) -> None:
        self._subscribers: tuple[Callable[[ClientEvent], None], ...] = ()

    def publish(self, event: ClientEvent) -> None:
        for subscriber in self._subscribers:
            subscriber(event)

    @contextmanager
    def subscribed(self, subscriber: Callable[[ClientEvent], None]) -> Iterator[None]:
        self._subscribers = (*self._subscribers, subscriber)
        try:
            yield
        finally:
            self._subscribers = tuple(each for each in self._subscribers if each is not subscriber)
