"""Keeps the status page's file, or its buffer, up to date, and never over what the user has typed there."""

import asyncio
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from anyio import to_thread

from lsp_server.drafts.buffers import Buffer
from lsp_server.drafts.files import File, read_file
from lsp_server.drafts.positions import text_edits
from lsp_server.drafts.writing import write_file
from lsp_server.frontends.lsp.stock.page_text import MESSAGE_FIELD
from lsp_server.proposals.edits import document_edit, empty_edit, workspace_edit
from lsp_server.proposals.late_typing import await_pause, take_back_misplaced
from lsp_server.protocol.text import bare_lines, split_lines
from lsp_server.state.editor import Editor
from lsp_server.state.workspace import Workspace

_OWNER_ONLY = 0o100600
_ABANDONED_SECONDS = 7 * 24 * 3600
_SHOW_SECONDS = 1.5
_POLL_SECONDS = 0.02


class PageFile:
    """Each process has its own, so that two windows do not write over each other."""

    def __init__(self, state_folder: Path, workspace: Workspace, editor: Editor) -> None:
        self.path = Path(os.path.realpath(state_folder)) / "pages" / str(os.getpid()) / "subagents.md"
        self._workspace = workspace
        self._editor = editor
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
        if (buffer := self.buffer) is None:
            return await to_thread.run_sync(self._write, text)
        capabilities = self._editor.capabilities
        if buffer.text == text or not capabilities.applies_edits or self.typed():
            return None
        if buffer.version == 0 and not (capabilities.reports_failures or capabilities.reports_at_pause):
            await self._send(buffer, empty_edit(buffer.uri, 0))
        buffers = self._workspace.buffers
        if await await_pause(self._editor, buffers, self.path) and (buffer := self.buffer):
            edits = await to_thread.run_sync(text_edits, buffer.text, text, capabilities.encoding)
            if edits and buffer is self.buffer and not self.typed():
                await self._send(buffer, document_edit(buffer.uri, buffer.version, edits))
                await take_back_misplaced(self._editor, buffers, self.path, buffer, edits)
        return None

    def remove(self) -> None:
        shutil.rmtree(self.path.parent, ignore_errors=True)

    async def _send(self, buffer: Buffer, part: dict[str, object]) -> None:
        """Returns once the buffer has moved on, so that the same edit is not sent twice."""
        edit = workspace_edit([part], versioned=self._editor.capabilities.versions_edits)
        if await self._editor.apply_edit("", edit) is None:
            with suppress(TimeoutError):
                async with asyncio.timeout(_SHOW_SECONDS):
                    while self.buffer is buffer:
                        await asyncio.sleep(_POLL_SECONDS)

    def _write(self, text: str) -> None:
        pages = self.path.parent.parent
        for folder in (pages.parent, pages):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        for folder in pages.iterdir():  # of processes that were killed
            with suppress(OSError):
                if folder.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    shutil.rmtree(folder)
        write_file(self.path, File(text.encode(), _OWNER_ONLY), replacing=read_file(self.path))
