"""The workspace folders and their open documents."""

import os
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from attrs import evolve

from lsp_server.drafts.buffers import Buffer, Buffers, Saved
from lsp_server.drafts.encodings import could_show
from lsp_server.drafts.files import File, read_file
from lsp_server.drafts.view import UserView, as_saved
from lsp_server.protocol.errors import BadParams, InvalidState

_CLOSED_KEPT = 50  # documents whose last change may yet turn out to have been a discard


def path_of(uri: str) -> Path | None:
    """The real path, or None for what is no file."""
    try:
        parts = urlsplit(uri)
        path = os.fsdecode(unquote_to_bytes(parts.path))
        if parts.scheme != "file" or not path:
            return None
        if parts.netloc not in ("", "localhost"):
            path = f"//{parts.netloc}{path}"
        elif os.name == "nt":
            path = path.removeprefix("/")
        return Path(os.path.realpath(path))
    except ValueError:
        return None


class Workspace:
    def __init__(self) -> None:
        self.buffers = Buffers()
        self.folders: dict[Path, str] = {}  # each real path, with its URI as the editor spells it
        self._twins: dict[Path, dict[str, Buffer]] = {}  # links let one file be open under several URIs
        self._paths: dict[str, Path] = {}
        self._previous: dict[str, Buffer] = {}  # each document before its latest change
        self._closed: dict[str, Buffer] = {}  # VS Code may send a document's last change after its close
        self.on_rename: list[Callable[[Path, Path], None]] = []

    def add_folder(self, uri: str) -> None:
        if path := path_of(uri):
            self.folders[path] = uri

    def remove_folder(self, uri: str) -> None:
        self.folders = {path: known for path, known in self.folders.items() if path != path_of(uri)}

    def folder(self, uri: str | None = None, *, holding: str | None = None) -> Path:
        if uri is not None:
            if (path := path_of(uri)) is None or path not in self.folders:
                known = ", ".join(self.folders.values()) or "none"
                raise BadParams("unknownFolder", f"{uri:.300} is not a workspaceFolder. Open folders: {known}.")
            return path
        if not self.folders:
            raise InvalidState("noFolder", "No workspace folder is open. Open a folder first.")
        file = path_of(holding) if holding else None
        return (self.folder_around(file) if file else None) or next(iter(self.folders))

    def folder_around(self, path: Path) -> Path | None:
        """The nearest, where folders nest."""
        around = [folder for folder in self.folders if path.is_relative_to(folder)]
        return max(around, key=lambda folder: len(folder.parts), default=None)

    def view(self, folder: Path) -> UserView:
        return UserView(folder, self.buffers)

    def uri_of(self, folder: Path, path: str = "") -> str:
        """Under the editor's name for the folder, or it would open the file a second time."""
        if buffer := self.buffers.open.get(folder / path):
            return buffer.uri
        base = self.folders.get(folder, folder.as_uri())
        return base.rstrip("/") + (folder / path).as_uri().removeprefix(folder.as_uri().rstrip("/")) if path else base

    def document(self, uri: str) -> Buffer | None:
        path = self._paths.get(uri)
        return self._twins[path][uri] if path else None

    def latest(self, uri: str) -> Buffer | None:
        """Also of a document that has just been closed."""
        return self.document(uri) or self._closed.get(uri)

    def opened(self, buffer: Buffer) -> None:
        if path := self._paths.get(buffer.uri) or path_of(buffer.uri):
            buffer = buffer.renewed(_as_it_is_saved(path, buffer))
            self._paths[buffer.uri] = path
            self._previous.pop(buffer.uri, None)
            self._closed.pop(buffer.uri, None)
            self._twins.setdefault(path, {})[buffer.uri] = buffer
            shown = self.buffers.open.get(path)
            if shown is None or shown.uri == buffer.uri or buffer.saved is None:
                self.buffers.put(path, buffer)

    def typed(self, uri: str, text: str, version: int) -> None:
        if closed := self._closed.get(uri):
            self._previous[uri], self._closed[uri] = closed, evolve(closed, text=text, version=version)
            self.buffers.end_session(closed.session, self._closed[uri])
            return
        path = self._paths[uri]
        before = self._previous[uri] = self._twins[path][uri]
        buffer = evolve(before, text=text, version=version, outdated=False)
        # A reload looks like typing. Telling them apart takes a read, so it is done only where it matters.
        if before.outdated or (before.saved and not before.saved.file.is_utf8):
            now = _as_it_is_saved(path, buffer)
            if now and (before.saved is None or now.file != before.saved.file):
                buffer = evolve(buffer, saved=now)
        self._put(path, buffer)

    def saved(self, uri: str) -> None:
        if buffer := self.document(uri):
            path = self._paths[uri]
            self.buffers.end_session(buffer.session, None)
            self._put(path, buffer.renewed(_as_it_is_saved(path, buffer)))

    def discarded(self, uri: str) -> None:
        """The latest change threw unsaved text away, as "Don't Save" does before it closes the document."""
        if lost := self._previous.pop(uri, None):
            self.buffers.end_session(lost.session, lost)
            if buffer := self.document(uri):
                self._put(self._paths[uri], buffer.renewed(_as_it_is_saved(self._paths[uri], buffer)))
            elif path := path_of(uri):
                self.buffers.announce(path)

    def closed(self, uri: str) -> None:
        if (path := self._paths.pop(uri, None)) is None:
            return
        buffer = self._twins[path].pop(uri)
        self.buffers.end_session(buffer.session, buffer)
        self._closed[uri] = buffer
        for old in list(self._closed)[:-_CLOSED_KEPT]:
            del self._closed[old]
            self._previous.pop(old, None)
        if not self._twins[path]:
            del self._twins[path]
            self.buffers.remove(path)
        elif self.buffers.open[path].uri == uri:
            self.buffers.put(path, next(iter(self._twins[path].values())))

    def changed_on_disk(self, path: Path) -> None:
        if ".git" not in path.parts:
            self.buffers.announce(path)

    def changed_by_us(self, path: Path, *, under_buffer: bool) -> None:
        """Not every editor watches files, or reloads a buffer at once."""
        if under_buffer and (buffer := self.buffers.open.get(path)):
            self._put(path, evolve(buffer, outdated=True))
        self.changed_on_disk(path)

    def renamed(self, old: Path, new: Path) -> None:
        for listener in self.on_rename:
            listener(old, new)
        self.changed_on_disk(old)
        self.changed_on_disk(new)

    def _put(self, path: Path, buffer: Buffer) -> None:
        self._twins[path][buffer.uri] = buffer
        self.buffers.put(path, buffer)


def _on_disk(path: Path) -> File | None:
    try:
        return read_file(path)
    except OSError:
        return None


def _as_it_is_saved(path: Path, buffer: Buffer) -> Saved | None:
    """None unless the buffer's text is that of the file."""
    if (file := _on_disk(path)) is None:
        return None
    plain = Buffer(buffer.uri, buffer.text, buffer.version)
    is_same = as_saved(plain, file) == file if file.is_utf8 else could_show(buffer.text, file)
    return Saved(buffer.text, file) if is_same else None
