"""Keeps the status page's file, or its buffer, up to date, and never over what the user has typed there."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from anyio import to_thread

from lsp_server.client import Buffer
from lsp_server.client.api import Api
from lsp_server.frontends.lsp.stock.page_text import MESSAGE_FIELD
from lsp_server.protocol.text import bare_lines, split_lines

_ABANDONED_SECONDS = 7 * 24 * 3600


class PageFile:
    """Each process has its own, so that two windows do not write over each other."""

    def __init__(self, api: Api) -> None:
        self.path = Path(os.path.realpath(api.settings.dirs.state)) / "pages" / str(os.getpid()) / "subagents.md"
        self._api, self._workspace = api, api.workspace
        self._ours: set[int] = set()  # the hash of every line that was ever written, since the user may undo
        self._released: set[str] = set()

    @property
    def buffer(self) -> Buffer | None:
        return self._workspace.buffers.open.get(self.path)

    @property
    def lines(self) -> list[str]:
        return bare_lines(split_lines(self.buffer.text)) if self.buffer else []

    def typed(self) -> dict[int, str]:
        """The user's text, by line."""
        lines = self.lines
        self._released.intersection_update(lines)  # once a line is gone, the same words are a new message
        kept = ((number, line) for number, line in enumerate(lines) if line not in self._released)
        foreign = ((number, line) for number, line in kept if hash(line.rstrip()) not in self._ours)
        return {number: text for number, line in foreign if (text := line.removeprefix(MESSAGE_FIELD).strip())}

    def release(self, lines: list[str]) -> None:
        """Lets the next update replace these lines."""
        self._released.update(lines)

    async def put(self, text: str) -> None:
        self._ours.update(hash(line.rstrip()) for line in text.split("\n"))
        if self.buffer is None:
            await to_thread.run_sync(self._make_room)
        await self._api.documents.put(self.path, text, self.typed)

    def remove(self) -> None:
        shutil.rmtree(self.path.parent, ignore_errors=True)

    def _make_room(self) -> None:
        pages = self.path.parent.parent
        for folder in (pages.parent, pages):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        for folder in pages.iterdir():  # of processes that were killed
            with suppress(OSError):
                if folder.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    shutil.rmtree(folder)
