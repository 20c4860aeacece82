"""The editor's open documents, by real path."""

from collections.abc import Callable, Mapping
from pathlib import Path

from attrs import frozen


@frozen
class Buffer:
    uri: str
    text: str
    version: int


class Buffers:
    """Changed on the event loop only. Threads may read it, since a change replaces the whole mapping."""

    def __init__(self) -> None:
        self.open: Mapping[Path, Buffer] = {}
        self.listeners: list[Callable[[Path], None]] = []

    def put(self, path: Path, buffer: Buffer) -> None:
        self.open = {**self.open, path: buffer}
        self.announce(path)

    def remove(self, path: Path) -> None:
        self.open = {known: buffer for known, buffer in self.open.items() if known != path}
        self.announce(path)

    def announce(self, path: Path) -> None:
        """Also for a file that changed on disk."""
        for listener in list(self.listeners):
            listener(path)
