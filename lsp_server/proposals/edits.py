"""Turns a file's way from what it is to what it should be into edits."""

from collections.abc import Iterator

from lsp_server.drafts.encodings import as_in_buffer
from lsp_server.drafts.file_merge import FileMerge
from lsp_server.drafts.text_edits import text_edits
from lsp_server.protocol.edits import CreateFile, DeleteFile, EditText, FileEdit, TextEdit
from lsp_server.protocol.positions import Encoding
from lsp_server.protocol.text import BOM, line_ends, readable, usual_line_end, with_line_ends


def file_edits(step: FileMerge, uri: str, encoding: Encoding) -> Iterator[FileEdit]:
    if step.plan.target is None:
        yield DeleteFile(uri)
    elif step.current is None:
        yield CreateFile(uri)
    if edits := edits_of(step, encoding):
        yield EditText(uri, step.buffer.version if step.buffer else None, edits)


def edits_of(step: FileMerge, encoding: Encoding) -> list[TextEdit]:
    current, target, buffer = step.current, step.plan.target, step.buffer
    if not (target and target.is_text) or (current and not current.is_text):
        return []
    old, new = readable(current.text) if current else "", readable(target.text)
    if buffer and current and not current.is_utf8:
        new = as_in_buffer(target.text, buffer) or new
    if buffer and buffer.text != old:
        # The editor shows the file with line ends of its own, or with its BOM.
        if line_ends(buffer.text) != line_ends(old):
            new = with_line_ends(new, usual_line_end(buffer.text) or "\n")
        old, new = buffer.text, (BOM if buffer.text.startswith(BOM) else "") + new
    return text_edits(old, new, encoding)
