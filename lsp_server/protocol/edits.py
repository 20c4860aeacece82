"""What an editor is asked to do to its files, and the `WorkspaceEdit` that says so."""

from collections.abc import Sequence
from typing import Any

from attrs import frozen

from lsp_server.protocol.codec import to_json
from lsp_server.protocol.types import Position, Range


@frozen
class TextEdit:
    range: Range
    new_text: str


@frozen
class EditText:
    uri: str
    version: int | None
    edits: Sequence[TextEdit]


@frozen
class CreateFile:
    uri: str


@frozen
class DeleteFile:
    uri: str


@frozen
class RenameFile:
    old_uri: str
    new_uri: str


FileEdit = EditText | CreateFile | DeleteFile | RenameFile


def empty_edit(uri: str, version: int) -> EditText:
    """Changes nothing, but makes an editor send the typing that it holds back, under a version that it does check."""
    return EditText(uri, version, [TextEdit(Range(Position(0, 0), Position(0, 0)), "")])


def workspace_edit(edits: Sequence[FileEdit], *, versioned: bool = True) -> dict[str, Any]:
    changes = [_document_change(edit) for edit in edits]
    if versioned:
        return {"documentChanges": changes}
    return {"changes": {change["textDocument"]["uri"]: change["edits"] for change in changes}}


def _document_change(edit: FileEdit) -> dict[str, Any]:
    match edit:
        case EditText(uri, version, edits):
            return {"textDocument": {"uri": uri, "version": version}, "edits": [to_json(each) for each in edits]}
        case CreateFile(uri):  # without the option, Neovim and Helix empty a file that has appeared meanwhile
            return {"kind": "create", "uri": uri, "options": {"ignoreIfExists": True}}
        case DeleteFile(uri):
            return {"kind": "delete", "uri": uri, "options": {"ignoreIfNotExists": True}}
        case RenameFile(old_uri, new_uri):
            return {"kind": "rename", "oldUri": old_uri, "newUri": new_uri}
