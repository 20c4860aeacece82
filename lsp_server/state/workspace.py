"""One client's workspace folders and open documents."""

from collections.abc import Sequence
from pathlib import Path

import anyio
from anyio import to_thread
from attrs import evolve

from lsp_server.drafts.buffers import Buffer, Buffers, Saved
from lsp_server.drafts.encodings import could_show
from lsp_server.drafts.files import File, read_file
from lsp_server.drafts.view import UserView, as_saved
from lsp_server.protocol.errors import BadParams, InvalidState
from lsp_server.protocol.uris import path_of
from lsp_server.state.events import Events, FileChanged, FileRenamed, FileSaved

_CLOSED_KEPT = 50  # documents whose last change may yet turn out to have been a discard


class Workspace:
    """The front end reports to it one change at a time, and awaits each before the next."""

    def __init__(self) -> None:
        self.buffers = Buffers()
        self.events = Events()
        self.folders: dict[Path, str] = {}  # each real path, with its URI as the editor spells it
        self._twins: dict[Path, dict[str, Buffer]] = {}  # links let one file be open under several URIs
        self._paths: dict[str, Path] = {}
        self._previous: dict[str, Buffer] = {}  # each document before its latest change
        self._closed: dict[str, Buffer] = {}  # VS Code may send a document's last change after its close
        self._reading = anyio.CapacityLimiter(1)  # its own, so that busy tools never hold up typing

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

    def path(self, uri: str) -> Path | None:
        """Of an open document."""
        return self._paths.get(uri)

    async def opened(self, buffer: Buffer) -> None:
        if path := self._paths.get(buffer.uri) or await self._real(buffer.uri):
            buffer = buffer.renewed(await self._as_saved(path, buffer))
            self._paths[buffer.uri] = path
            self._previous.pop(buffer.uri, None)
            self._closed.pop(buffer.uri, None)
            self._twins.setdefault(path, {})[buffer.uri] = buffer
            shown = self.buffers.open.get(path)
            if shown is None or shown.uri == buffer.uri or buffer.saved is None:
                self._put(path, buffer)

    async def typed(self, uri: str, text: str, version: int) -> None:
        if closed := self._closed.get(uri):
            self._previous[uri], self._closed[uri] = closed, evolve(closed, text=text, version=version)
            self.buffers.end_session(closed.session, self._closed[uri])
            return
        path = self._paths[uri]
        before = self._previous[uri] = self._twins[path][uri]
        buffer = evolve(before, text=text, version=version, outdated=False)
        # A reload looks like typing. Telling them apart takes a read, so it is done only where it matters.
        if before.outdated or (before.saved and not before.saved.file.is_utf8):
            now = await self._as_saved(path, buffer)
            if now and (before.saved is None or now.file != before.saved.file):
                buffer = evolve(buffer, saved=now)
        self._put(path, buffer)

    async def saved(self, uri: str) -> None:
        if buffer := self.document(uri):
            saved = await self._as_saved(self._paths[uri], buffer)
            self.buffers.end_session(buffer.session, None)
            self._put(self._paths[uri], buffer.renewed(saved))
        await self.written([uri])

    async def written(self, uris: Sequence[str]) -> None:
        """By anyone, on disk."""
        for path in await to_thread.run_sync(list, filter(None, map(path_of, uris)), limiter=self._reading):
            self._changed_on_disk(path)
            self.events.publish(FileSaved(path))

    async def discarded(self, uri: str) -> None:
        """The latest change threw unsaved text away, as "Don't Save" does before it closes the document."""
        path, buffer = self._paths.get(uri) or await self._real(uri), self.document(uri)
        if path and (lost := self._previous.pop(uri, None)):
            saved = await self._as_saved(path, buffer) if buffer else None
            self.buffers.end_session(lost.session, lost)
            if buffer:
                self._put(path, buffer.renewed(saved))
            else:
                self.events.publish(FileChanged(path))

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
            self.events.publish(FileChanged(path))
        elif self.buffers.open[path].uri == uri:
            self._put(path, next(iter(self._twins[path].values())))

    def changed_by_us(self, path: Path, *, under_buffer: bool) -> None:
        """Not every editor watches files, or reloads a buffer at once."""
        if under_buffer and (buffer := self.buffers.open.get(path)):
            self._put(path, evolve(buffer, outdated=True))
        self._changed_on_disk(path)

    def renamed(self, old: Path, new: Path) -> None:
        self.events.publish(FileRenamed(old, new))
        self._changed_on_disk(old)
        self._changed_on_disk(new)

    def _changed_on_disk(self, path: Path) -> None:
        if ".git" not in path.parts:
            self.events.publish(FileChanged(path))

    def _put(self, path: Path, buffer: Buffer) -> None:
        self._twins[path][buffer.uri] = buffer
        self.buffers.put(path, buffer)
        self.events.publish(FileChanged(path))

    async def _real(self, uri: str) -> Path | None:
        return await to_thread.run_sync(path_of, uri, limiter=self._reading)

    async def _as_saved(self, path: Path, buffer: Buffer) -> Saved | None:
        """Reads again if we wrote the file meanwhile."""
        while True:
            shown = self.buffers.open.get(path)
            saved = await to_thread.run_sync(_as_it_is_saved, path, buffer, limiter=self._reading)
            if self.buffers.open.get(path) is shown:
                return saved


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
