"""Edits a buffer whose version does not count the typing that its editor has yet to send, as in Eglot."""

from collections.abc import Sequence
from pathlib import Path

from anyio import to_thread

from lsp_server.drafts.buffers import Buffer
from lsp_server.drafts.misplaced import without_misplaced
from lsp_server.drafts.text_edits import text_edits
from lsp_server.proposals.buffer_watch import watching
from lsp_server.protocol.edits import EditText, FileEdit, TextEdit
from lsp_server.protocol.types import Position, Range
from lsp_server.state.client import Client

PAUSE_SECONDS = 60  # for the user to stop typing

_START, _SECOND = Position(0, 0), Position(0, 1)
_TRIES = 3


async def await_pause(client: Client, path: Path) -> bool:
    """Returns as the editor has just sent all typing. Silence proves nothing, so it is given a change to report."""
    if not (client.editor.capabilities.reports_at_pause and (buffer := client.workspace.buffers.open.get(path))):
        return True
    there_and_back = TextEdit(Range(_START, _START), " "), TextEdit(Range(_START, _SECOND), "")
    return await _changes(client, path, [EditText(buffer.uri, None, [each]) for each in there_and_back])


async def take_back_misplaced(
    client: Client, path: Path, before: Buffer, edits: Sequence[TextEdit], tries: int = _TRIES
) -> bool:
    """Whether these edits, which were for `before`, had landed in the wrong place and are gone again."""
    encoding, now = client.editor.capabilities.encoding, client.workspace.buffers.open.get(path)
    if not (tries and client.editor.capabilities.may_misplace and now and now.text != before.text):
        return False
    if (mended := await to_thread.run_sync(without_misplaced, before.text, edits, now.text, encoding)) is None:
        return False
    if client.workspace.buffers.open.get(path) is not now:
        return await take_back_misplaced(client, path, before, edits, tries - 1)
    back = text_edits(now.text, mended, encoding)
    if not await _changes(client, path, [EditText(now.uri, now.version, back)]):
        return await take_back_misplaced(client, path, before, edits, tries - 1)
    if await take_back_misplaced(client, path, now, back, tries - 1):  # typing has moved this edit too
        return await take_back_misplaced(client, path, before, edits, tries - 1)
    return True


async def _changes(client: Client, path: Path, parts: Sequence[FileEdit]) -> bool:
    """Whether the editor takes the edit, and then reports the buffer."""
    before = client.workspace.buffers.open.get(path)
    with watching(client, [path]) as watch:
        answer = watch.send("", parts)
        if not await watch.until(lambda: answer.has_come, PAUSE_SECONDS) or answer.refusal:
            return False
        return await watch.until(lambda: client.workspace.buffers.open.get(path) != before, PAUSE_SECONDS)
