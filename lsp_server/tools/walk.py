"""Folders as a draft shows them: the disk, what commands left, then buffers and drafts. Every call may block."""

import math
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from lsp_server.drafts.draft import Artifacts, Draft
from lsp_server.drafts.ignore import IgnoreRules
from lsp_server.drafts.view import UserView, View
from lsp_server.sandbox.layers import buffers_of

Kind = Literal["file", "folder", "link", "special"]

_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def scan(folder: Path) -> dict[str, Kind]:
    """Pipes, sockets and devices are left out."""
    entries: dict[str, Kind] = {}
    try:
        with os.scandir(folder) as found:
            for entry in found:
                if entry.is_file(follow_symlinks=False):
                    entries[entry.name] = "file"
                elif entry.is_symlink():
                    entries[entry.name] = "link"
                elif entry.is_dir():
                    entries[entry.name] = "folder"
    except OSError:
        pass  # not on disk, or not ours to read
    return entries


def kind_on_disk(path: Path) -> Kind | None:
    try:
        return _KINDS.get(stat.S_IFMT(path.lstat().st_mode), "special")
    except (FileNotFoundError, NotADirectoryError):
        return None


def artifacts_of(view: View) -> list[Artifacts]:
    """Of the view and its ancestors, lowest first."""
    if not isinstance(view, Draft):
        return []
    return artifacts_of(view.parent) + ([view.artifacts] if view.artifacts else [])


def view_beside(view: View, folder: Path) -> UserView:
    """Another folder, with the unsaved text of the same editor."""
    return UserView(folder, buffers_of(view))


class DraftTree:
    """A view's folders at one moment."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.overlay = view.overlay()
        self.rules = IgnoreRules(view, searching=True)
        self.artifacts = artifacts_of(view)
        self._over: dict[str, dict[str, Kind | None]] = {}  # by folder; None is a deletion
        self._thinned: set[str] = set()  # folders with a deletion somewhere below
        for path, file in self.overlay.items():
            folder, _, name = path.rpartition("/")
            if file is None:
                self._over.setdefault(folder, {}).setdefault(name, None)
            else:
                self._over.setdefault(folder, {})[name] = "link" if file.is_link else "file"
            while folder:
                if file is None:
                    self._thinned.add(folder)
                folder, _, name = folder.rpartition("/")
                if file is not None:
                    self._over.setdefault(folder, {})[name] = "folder"

    def kind(self, path: str) -> Kind | None:
        folder, _, name = path.rpartition("/")
        if name in self._over.get(folder, ()):
            return self._over[folder][name]
        if path in self._thinned and not self.entries(path):
            return None
        for layer in reversed(self.artifacts if path else ()):
            if real := layer.locate(path):
                return kind_on_disk(real)
            if layer.hides(path):
                return None
        return kind_on_disk(self.view.root / path)

    def entries(self, folder: str) -> dict[str, Kind]:
        """Ignored ones too. A folder whose files were all deleted is gone."""
        entries = {} if folder in self.overlay else scan(self.view.root / folder)
        for layer in self.artifacts:
            entries = {name: kind for name, kind in entries.items() if not layer.hides(join(folder, name))}
            if real := layer.locate(folder):
                entries |= scan(real)
        for name, kind in self._over.get(folder, {}).items():
            if kind:
                entries[name] = kind
            else:
                entries.pop(name, None)
        if folder and folder not in self._thinned:
            return entries
        emptied = (name for name, kind in entries.items() if kind == "folder" and join(folder, name) in self._thinned)
        for name in [name for name in emptied if not self.entries(join(folder, name))]:
            del entries[name]
        return entries

    def shown(self, folder: str, *, ignored_too: bool) -> list[tuple[str, Kind]]:
        """Paths, in the order of a sorted list of all files."""
        entries = sorted(
            self.entries(folder).items(), key=lambda entry: entry[0] + ("/" if entry[1] == "folder" else "")
        )
        paths = [(join(folder, name), kind) for name, kind in entries]
        return [(path, kind) for path, kind in paths if ignored_too or not self.rules.ignores(path, kind == "folder")]

    def walk(self, folder: str, depth: float = math.inf) -> Iterator[tuple[str, Kind]]:
        """Folders included, links not followed. Whoever names an ignored folder gets all that is in it."""
        ignored_too = self.rules.matches(folder, True)
        deepest = depth + folder.count("/") - (not folder)
        ahead = self.shown(folder, ignored_too=ignored_too)[::-1]
        while ahead:
            path, kind = ahead.pop()
            yield path, kind
            if kind == "folder" and path.count("/") < deepest:
                ahead += reversed(self.shown(path, ignored_too=ignored_too))


def files_in(draft: Draft, folder: str = "") -> Iterator[str]:
    """The plain files below `folder` that are not ignored, in order, relative to the workspace folder."""
    return (path for path, kind in DraftTree(draft).walk(folder) if kind == "file")
