"""Edits a buffer whose version does not count the typing that its editor has yet to send, as in Eglot."""

from collections.abc import Sequence
from pathlib import Path

from anyio import to_thread

from lsp_server.drafts.buffers import Buffer, Buffers
from lsp_server.drafts.misplaced import without_misplaced
from lsp_server.drafts.positions import TextEdit, text_edits
from lsp_server.proposals.buffer_watch import watching
from lsp_server.proposals.edits import Operation, document_edit, workspace_edit
from lsp_server.protocol.types import Position, Range
from lsp_server.state.editor import Editor

PAUSE_SECONDS = 60  # for the user to stop typing

_START, _SECOND = Position(0, 0), Position(0, 1)
_TRIES = 3


async def await_pause(editor: Editor, buffers: Buffers, path: Path) -> bool:
    """Returns as the editor has just sent all typing. Silence proves nothing, so it is given a change to report."""
    if not (editor.capabilities.reports_at_pause and (buffer := buffers.open.get(path))):
        return True
    there_and_back = TextEdit(Range(_START, _START), " "), TextEdit(Range(_START, _SECOND), "")
    return await _changes(editor, buffers, path, [document_edit(buffer.uri, None, [each]) for each in there_and_back])


async def take_back_misplaced(
    editor: Editor, buffers: Buffers, path: Path, before: Buffer, edits: Sequence[TextEdit], tries: int = _TRIES
) -> bool:
    """Whether these edits, which were for `before`, had landed in the wrong place and are gone again."""
    encoding, now = editor.capabilities.encoding, buffers.open.get(path)
    if not (tries and editor.capabilities.may_misplace and now and now.text != before.text):
        return False
    if (mended := await to_thread.run_sync(without_misplaced, before.text, edits, now.text, encoding)) is None:
        return False
    if buffers.open.get(path) is not now:
        return await take_back_misplaced(editor, buffers, path, before, edits, tries - 1)
    back = text_edits(now.text, mended, encoding)
    if not await _changes(editor, buffers, path, [document_edit(now.uri, now.version, back)]):
        return await take_back_misplaced(editor, buffers, path, before, edits, tries - 1)
    if await take_back_misplaced(editor, buffers, path, now, back, tries - 1):  # typing has moved this edit too
        return await take_back_misplaced(editor, buffers, path, before, edits, tries - 1)
    return True


async def _changes(editor: Editor, buffers: Buffers, path: Path, parts: Sequence[Operation]) -> bool:
    """Whether the editor takes the edit, and then reports the buffer."""
    before = buffers.open.get(path)
    with watching(buffers, [path]) as watch:
        answer = editor.apply_edit("", workspace_edit(parts, versioned=editor.capabilities.versions_edits))
        answer.add_done_callback(lambda _: watch.stirred.set())
        if not await watch.until(answer.done, PAUSE_SECONDS) or answer.result():
            return False
        return await watch.until(lambda: buffers.open.get(path) != before, PAUSE_SECONDS)
