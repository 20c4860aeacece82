"""The workspace folders and their open documents."""

import os
from collections import Counter
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from lsp_server.drafts.buffers import Buffer, Buffers
from lsp_server.drafts.files import read_file
from lsp_server.drafts.view import UserView, as_saved
from lsp_server.protocol.errors import BadParams, WrongMoment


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
        self.changes: Counter[Path] = Counter()  # how often each folder is known to have changed
        self._twins: dict[Path, dict[str, Buffer]] = {}  # links let one file be open under several URIs
        self._paths: dict[str, Path] = {}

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
            raise WrongMoment("noFolder", "No workspace folder is open. Open a folder first.")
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

    def opened(self, buffer: Buffer) -> None:
        if path := self._paths.get(buffer.uri) or path_of(buffer.uri):
            self._paths[buffer.uri] = path
            self._twins.setdefault(path, {})[buffer.uri] = buffer
            shown = self.buffers.open.get(path)
            unsaved = _is_unsaved(path, buffer)
            if unsaved:
                self._count(path)
            if unsaved or shown is None or shown.uri == buffer.uri:
                self.buffers.put(path, buffer)

    def typed(self, buffer: Buffer) -> None:
        path = self._paths[buffer.uri]
        if self._twins[path][buffer.uri].text != buffer.text:
            self._count(path)
        self._twins[path][buffer.uri] = buffer
        self.buffers.put(path, buffer)

    def closed(self, uri: str) -> None:
        if (path := self._paths.pop(uri, None)) is None:
            return
        if _is_unsaved(path, self._twins[path].pop(uri)):
            self._count(path)
        if not self._twins[path]:
            del self._twins[path]
            self.buffers.remove(path)
        elif self.buffers.open[path].uri == uri:
            self.buffers.put(path, next(iter(self._twins[path].values())))

    def changed_on_disk(self, path: Path) -> None:
        if ".git" not in path.parts:
            if path not in self.buffers.open:
                self._count(path)
            self.buffers.announce(path)

    def _count(self, path: Path) -> None:
        self.changes.update(folder for folder in self.folders if path.is_relative_to(folder))


def _is_unsaved(path: Path, buffer: Buffer) -> bool:
    try:
        on_disk = read_file(path)
    except OSError:
        return False
    return as_saved(buffer, on_disk) != on_disk
