"""The editor's open documents, by real path."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path

from attrs import evolve, field, frozen

from lsp_server.drafts.files import File

_ENDINGS_KEPT = 500
_sessions = count(1)


@frozen
class Saved:
    """A buffer's text at a moment when it stood for this file on disk."""

    text: str
    file: File


@frozen
class Buffer:
    uri: str
    text: str
    version: int
    saved: Saved | None = field(default=None, eq=False)
    outdated: bool = field(default=False, eq=False)  # we changed the file under it, and the editor has not reloaded
    session: int = field(factory=_sessions.__next__, eq=False)  # lasts until it is saved or discarded

    @property
    def is_unchanged(self) -> bool:
        """Surely so. One that the editor has reloaded may hold nothing unsaved either."""
        return self.outdated or (self.saved is not None and self.saved.text == self.text)

    def renewed(self, saved: Saved | None) -> "Buffer":
        return evolve(self, saved=saved, outdated=False, session=next(_sessions))


class Buffers:
    """Changed on the event loop only. Threads may read it, since a change replaces the whole mapping."""

    def __init__(self) -> None:
        self.open: Mapping[Path, Buffer] = {}
        self.ended: dict[int, Buffer | None] = {}  # by session: what was discarded, or None if it was saved

    def put(self, path: Path, buffer: Buffer) -> None:
        self.open = {**self.open, path: buffer}

    def remove(self, path: Path) -> None:
        self.open = {known: buffer for known, buffer in self.open.items() if known != path}

    def end_session(self, session: int, discarded: Buffer | None) -> None:
        self.ended[session] = discarded
        if len(self.ended) > _ENDINGS_KEPT:
            del self.ended[next(iter(self.ended))]
