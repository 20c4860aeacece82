"""Keeps the workspace in step with the editor. pygls's own copy splits lines where LSP does not."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from attrs import frozen

from lsp_server.drafts.buffers import Buffer
from lsp_server.drafts.positions import Encoding, replaced
from lsp_server.protocol.codec import from_json
from lsp_server.protocol.methods import DiscardParams
from lsp_server.protocol.types import Range
from lsp_server.state.workspace import Workspace, path_of


@frozen
class _Document:
    uri: str
    version: int | None = None
    text: str = ""


@frozen
class _Change:
    text: str
    range: Range | None = None


@frozen
class _Rename:
    old_uri: str
    new_uri: str


@frozen
class _Params:
    text_document: _Document
    content_changes: tuple[_Change, ...] = ()


class Documents:
    def __init__(self, workspace: Workspace, encoding: Encoding) -> None:
        self.on_save: list[Callable[[Path], None]] = []
        self._workspace = workspace
        self._encoding: Encoding = encoding

    @property
    def notifications(self) -> dict[str, Callable[[Any], None]]:
        return {
            "textDocument/didOpen": self._opened,
            "textDocument/didChange": self._changed,
            "textDocument/didClose": lambda params: self._workspace.closed(_document(params).uri),
            "textDocument/didSave": self._saved,
            "editor/didDiscard": lambda params: self._workspace.discarded(from_json(params, DiscardParams).uri),
            "workspace/didRenameFiles": self._renamed,
            "workspace/didChangeWatchedFiles": self._watched,
        }

    def _opened(self, params: Any) -> None:
        document = _document(params)
        self._workspace.opened(Buffer(document.uri, document.text, document.version or 0))

    def _changed(self, given: Any) -> None:
        params = from_json(given, _Params)
        if buffer := self._workspace.latest(params.text_document.uri):
            text, version = buffer.text, params.text_document.version
            for change in params.content_changes:
                text = replaced(text, change.range, change.text, self._encoding) if change.range else change.text
            self._workspace.typed(buffer.uri, text, buffer.version + 1 if version is None else version)

    def _saved(self, params: Any) -> None:
        self._workspace.saved(uri := _document(params).uri)
        self._on_disk(uri)

    def _renamed(self, params: Any) -> None:
        for file in params["files"]:
            rename = from_json(file, _Rename)
            if (old := path_of(rename.old_uri)) and (new := path_of(rename.new_uri)):
                self._workspace.renamed(old, new)

    def _watched(self, params: Any) -> None:
        for change in params["changes"]:
            self._on_disk(from_json(change, _Document).uri)

    def _on_disk(self, uri: str) -> None:
        if path := path_of(uri):
            self._workspace.changed_on_disk(path)
            for listener in self.on_save:
                listener(path)


def _document(params: Any) -> _Document:
    return from_json(params, _Params).text_document
