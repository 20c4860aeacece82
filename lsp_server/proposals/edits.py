"""Turns a file's way from what it is to what it should be into the parts of a `WorkspaceEdit`."""

from collections.abc import Sequence
from typing import Any

from lsp_server.drafts.encodings import as_in_buffer
from lsp_server.drafts.file_merge import FileMerge
from lsp_server.drafts.positions import Encoding, TextEdit, text_edits
from lsp_server.protocol.codec import to_json
from lsp_server.protocol.text import BOM, line_ends, readable, usual_line_end, with_line_ends
from lsp_server.protocol.types import Position, Range

Operation = dict[str, Any]


def operations(step: FileMerge, uri: str, encoding: Encoding) -> list[Operation]:
    if step.plan.target is None:
        return [{"kind": "delete", "uri": uri, "options": {"ignoreIfNotExists": True}}]
    # Without `ignoreIfExists`, Neovim and Helix empty a file that has appeared meanwhile.
    created = [] if step.current else [{"kind": "create", "uri": uri, "options": {"ignoreIfExists": True}}]
    edits = edits_of(step, encoding)
    return created + ([document_edit(uri, step.buffer.version if step.buffer else None, edits)] if edits else [])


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
        old, new = buffer.text, BOM * buffer.text.startswith(BOM) + new
    return text_edits(old, new, encoding)


def rename_operation(old_uri: str, new_uri: str) -> Operation:
    return {"kind": "rename", "oldUri": old_uri, "newUri": new_uri}


def document_edit(uri: str, version: int | None, edits: Sequence[TextEdit]) -> Operation:
    return {"textDocument": {"uri": uri, "version": version}, "edits": [to_json(edit) for edit in edits]}


def empty_edit(uri: str, version: int) -> Operation:
    """Changes nothing, but makes an editor send the typing that it holds back, under a version that it does check."""
    return document_edit(uri, version, [TextEdit(Range(Position(0, 0), Position(0, 0)), "")])


def workspace_edit(parts: Sequence[Operation], *, versioned: bool = True) -> dict[str, Any]:
    if versioned:
        return {"documentChanges": list(parts)}
    return {"changes": {part["textDocument"]["uri"]: part["edits"] for part in parts}}
