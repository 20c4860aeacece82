"""Writes a document that belongs to a front end, such as the status page, and never over the user's typing."""

from collections.abc import Callable
from pathlib import Path

from anyio import to_thread

from lsp_server.drafts.buffers import Buffer
from lsp_server.drafts.files import File, read_file
from lsp_server.drafts.text_edits import text_edits
from lsp_server.drafts.writing import write_file
from lsp_server.proposals.buffer_watch import watching
from lsp_server.proposals.late_typing import PAUSE_SECONDS, await_pause, take_back_misplaced
from lsp_server.protocol.edits import EditText, empty_edit
from lsp_server.state.client import Client

_OWNER_ONLY = 0o100600
_SHOW_SECONDS = 1.5


class DocumentsApi:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._buffers = client.workspace.buffers

    async def put(self, path: Path, text: str, has_typing: Callable[[], object]) -> None:
        """Into its buffer if it is open, and else onto the disk."""
        capabilities = self._client.editor.capabilities
        if (buffer := self._buffers.open.get(path)) is None:
            await to_thread.run_sync(
                lambda: write_file(path, File(text.encode(), _OWNER_ONLY), replacing=read_file(path))
            )
        elif buffer.text != text and capabilities.applies_edits and not has_typing():
            if buffer.version == 0 and not (capabilities.reports_failures or capabilities.reports_at_pause):
                await self._send(path, buffer, empty_edit(buffer.uri, 0))
            if await await_pause(self._client, path) and (buffer := self._buffers.open.get(path)):
                edits = await to_thread.run_sync(text_edits, buffer.text, text, capabilities.encoding)
                if edits and buffer is self._buffers.open.get(path) and not has_typing():
                    await self._send(path, buffer, EditText(buffer.uri, buffer.version, edits))
                    await take_back_misplaced(self._client, path, buffer, edits)

    async def _send(self, path: Path, buffer: Buffer, edit: EditText) -> None:
        """Returns once the buffer has moved on, so that the same edit is not sent twice."""
        with watching(self._client, [path]) as watch:
            answer = watch.send("", [edit])
            if await watch.until(lambda: answer.has_come, PAUSE_SECONDS) and answer.refusal is None:
                await watch.until(lambda: self._buffers.open.get(path) is not buffer, _SHOW_SECONDS)
