"""What a draft shows as a command starts: files held in memory, over artifacts, over the disk. Every call may block."""

import os
import stat
import time
from collections.abc import Iterable, Set
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lsp_server.drafts.buffers import Buffers
from lsp_server.drafts.draft import Draft
from lsp_server.drafts.files import File, read_file
from lsp_server.drafts.ignore import IgnoreRules
from lsp_server.drafts.view import UserView, View
from lsp_server.sandbox import disk
from lsp_server.sandbox.artifacts import ArtifactFolder
from lsp_server.sandbox.outputs import Outputs


class Entry(NamedTuple):
    is_folder: bool
    real: str = ""  # empty for what is held in memory
    file: File | None = None
    is_artifact: bool = False


class _Layer(NamedTuple):
    base: Path
    hidden: Set[str]
    is_artifact: bool


def artifact_folders(view: View) -> list[ArtifactFolder]:
    """Of the draft and its ancestors, lowest first."""
    if not isinstance(view, Draft):
        return []
    return artifact_folders(view.parent) + ([view.artifacts] if isinstance(view.artifacts, ArtifactFolder) else [])


def buffers_of(view: View) -> Buffers:
    while isinstance(view, Draft):
        view = view.parent
    return view.buffers if isinstance(view, UserView) else Buffers()


class Layers:
    """Also a View."""

    def __init__(self, draft: Draft, *, is_git_folder: bool = False) -> None:
        self.is_git_folder = is_git_folder
        self.own_changes = draft.changes
        self._scope = draft.scope
        self._buffers = buffers_of(draft)
        self.started_ns = time.time_ns()
        self.root = draft.root
        self.artifacts: list[ArtifactFolder] = []  # lowest first
        self.files: dict[str, File | None] = {}
        self.proposed: set[str] = set()  # by any draft: a command's write to one counts, even if it is ignored
        self.pinned: set[str] = set()
        self._gather(draft)
        used = [_Layer(each.kept, each.hidden, True) for each in reversed(self.artifacts) if each.layers]
        self._stack = [*used, _Layer(self.root, frozenset(), False)]
        self._merged = {"": self._stack}
        self._over: dict[str, dict[str, Entry]] = {}
        self._gone: dict[str, bool] = {}
        self.thinned = {above for path, file in self.files.items() if not file for above in disk.folders_above(path)}
        for path, file in self.files.items():
            if file:
                self._index(path, Entry(False, file=file))
        self.outputs = self.outputs_in(self)

    def outputs_in(self, view: View) -> Outputs:
        return Outputs(None if self.is_git_folder else IgnoreRules(view), self._scope)

    def is_in_git_folder(self, path: str) -> bool:
        return self.is_git_folder or ".git" in path.split("/")

    def shows_disk(self, path: str) -> bool:
        """Whether no buffer, draft or artifact has a say about this file."""
        return path not in self.files and not any(each.locate(path) or each.hides(path) for each in self.artifacts)

    def _gather(self, view: View) -> None:
        if not isinstance(view, Draft):
            self.files = view.overlay()
            return
        self._gather(view.parent)
        if isinstance(own := view.artifacts, ArtifactFolder):
            self.artifacts.append(own)
            self.files = {path: file for path, file in self.files.items() if not (own.locate(path) or own.hides(path))}
        changes = view.changes
        self.files |= {path: change.new for path, change in changes.items()}
        self.proposed.update(changes)

    def _index(self, path: str, entry: Entry) -> None:
        while path:
            path, _, name = path.rpartition("/")
            siblings = self._over.setdefault(path, {})
            siblings[name] = siblings.get(name, entry) if not entry.is_folder else entry
            entry = Entry(True)

    def hold(self, paths: Iterable[str]) -> set[str]:
        """Takes files from the disk into memory, and returns those that it took."""
        taken = set()
        for path in paths:
            entry = None if path in self.files else self.entry(path)
            if entry and not (entry.is_folder or entry.is_artifact or self.outputs.has(path)):
                with suppress(OSError):
                    if file := read_file(Path(entry.real)):
                        self.files[path] = file
                        self._index(path, Entry(False, file=file))
                        taken.add(path)
        return taken

    def pin_open_files(self) -> None:
        """Holds saved buffers still too, so that a save during the command leaves their base known."""
        files = self._buffers.open
        self.pinned = self.hold(real.relative_to(self.root).as_posix() for real in files if self.root in real.parents)

    @property
    def is_plain_disk(self) -> bool:
        return not self.files and len(self._stack) == 1

    def folders_apart(self) -> set[str]:
        """Those that may differ from the disk's, and those above."""
        return {"", *self._over, *self.thinned, *(folder for each in self.artifacts for folder in each.folders())}

    def differs_from_disk(self, folder: str) -> bool:
        if folder in self._over or folder in self.thinned:
            return True
        return any(each.locate(folder) or disk.is_folder(each.removed / folder) for each in self.artifacts)

    def below(self, path: str) -> Entry | None:
        """The entry without the files held in memory."""
        for layer in self._layers_of(path.rpartition("/")[0]):
            if status := disk.status_of(layer.base / path):
                return Entry(stat.S_ISDIR(status.st_mode), str(layer.base / path), None, layer.is_artifact)
            if path in layer.hidden:
                break
        return None

    def entry(self, path: str) -> Entry | None:
        folder, _, name = path.rpartition("/")
        if held := self._over.get(folder, {}).get(name):
            return held
        covered = any(self.files.get(above) and above not in self._over for above in disk.folders_above(path))
        return None if covered else self._unless_deleted(path, self.below(path))

    def entries(self, folder: str) -> dict[str, Entry]:
        found: dict[str, Entry] = {}
        for layer in reversed(self._layers_of(folder)):
            if layer.hidden:
                found = {name: entry for name, entry in found.items() if disk.join(folder, name) not in layer.hidden}
            there = not layer.is_artifact or disk.inside(layer.base, folder)
            for item in disk.listing(layer.base / folder) if there else ():
                found[item.name] = Entry(item.is_dir(follow_symlinks=False), item.path, None, layer.is_artifact)
        if not folder or folder in self.thinned:
            found = {name: each for name, each in found.items() if self._unless_deleted(disk.join(folder, name), each)}
        return found | self._over.get(folder, {})

    def _layers_of(self, folder: str) -> list[_Layer]:
        """Those that have a say in this folder, highest first."""
        for path in () if folder in self._merged else reversed([folder, *disk.folders_above(folder)]):
            if path not in self._merged:
                self._merged[path] = merged = []
                for layer in self._merged[path.rpartition("/")[0]]:
                    status = disk.status_of(layer.base / path)
                    if status and not stat.S_ISDIR(status.st_mode):
                        break
                    if status or layer.hidden:
                        merged.append(layer)
                    if path in layer.hidden:
                        break
        return self._merged[folder]

    def _unless_deleted(self, path: str, entry: Entry | None) -> Entry | None:
        if entry and entry.is_folder:
            return None if path in self.thinned and self._is_empty(path) else entry
        return None if path in self.files else entry

    def _is_empty(self, folder: str) -> bool:
        """As for the file tools, a folder goes with its last file, unless a command left it standing."""
        if folder not in self._gone:
            standing = folder in self._over or any(each.locate(folder) for each in self.artifacts)
            self._gone[folder] = not standing and all(
                entry.is_folder and self._is_empty(disk.join(folder, name))
                for name, entry in self.entries(folder).items()
            )
        return self._gone[folder]

    def read(self, path: str) -> File | None:
        entry = self.entry(path)
        return None if entry is None or entry.is_folder else entry.file or read_file(Path(entry.real))

    def link_target(self, path: str) -> str | None:
        file = self.read(path)
        return os.fsdecode(file.data) if file and file.is_link else None

    def overlay(self) -> dict[str, File | None]:
        return self.files
