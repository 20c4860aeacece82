"""Keeps the workspace in step with the editor. pygls's own copy splits lines where LSP does not."""

from collections.abc import Awaitable, Callable
from typing import Any

from attrs import frozen

from lsp_server.client import Buffer, Workspace
from lsp_server.protocol.codec import from_json
from lsp_server.protocol.methods import DiscardParams
from lsp_server.protocol.positions import Encoding, replaced
from lsp_server.protocol.types import Range
from lsp_server.protocol.uris import path_of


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


@frozen
class _Renames:
    files: tuple[_Rename, ...]


@frozen
class _Watched:
    changes: tuple[_Document, ...]


class Documents:
    def __init__(self, workspace: Workspace, encoding: Encoding) -> None:
        self._workspace = workspace
        self._encoding: Encoding = encoding

    @property
    def notifications(self) -> dict[str, Callable[[Any], Awaitable[None]]]:
        return {
            "textDocument/didOpen": self._opened,
            "textDocument/didChange": self._changed,
            "textDocument/didClose": self._closed,
            "textDocument/didSave": lambda params: self._workspace.saved(_document(params).uri),
            "editor/didDiscard": lambda params: self._workspace.discarded(from_json(params, DiscardParams).uri),
            "workspace/didRenameFiles": self._renamed,
            "workspace/didChangeWatchedFiles": self._watched,
        }

    async def _opened(self, params: Any) -> None:
        document = _document(params)
        await self._workspace.opened(Buffer(document.uri, document.text, document.version or 0))

    async def _changed(self, given: Any) -> None:
        params = from_json(given, _Params)
        if buffer := self._workspace.latest(params.text_document.uri):
            text, version = buffer.text, params.text_document.version
            for change in params.content_changes:
                text = replaced(text, change.range, change.text, self._encoding) if change.range else change.text
            await self._workspace.typed(buffer.uri, text, buffer.version + 1 if version is None else version)

    async def _closed(self, params: Any) -> None:
        self._workspace.closed(_document(params).uri)

    async def _renamed(self, params: Any) -> None:
        for rename in from_json(params, _Renames).files:
            if (old := path_of(rename.old_uri)) and (new := path_of(rename.new_uri)):
                self._workspace.renamed(old, new)

    async def _watched(self, params: Any) -> None:
        await self._workspace.written([change.uri for change in from_json(params, _Watched).changes])


def _document(params: Any) -> _Document:
    return from_json(params, _Params).text_document
