"""Sorts what a command wrote into the draft's changes and its artifacts. Every call may block."""

import os
import stat
from pathlib import Path

from attrs import frozen

from lsp_server.drafts.draft import Change, Draft
from lsp_server.drafts.files import File, read_file
from lsp_server.drafts.ignore import IgnoreRules
from lsp_server.drafts.view import link_on_disk
from lsp_server.protocol import limits
from lsp_server.sandbox import disk
from lsp_server.sandbox.artifacts import ArtifactFolder
from lsp_server.sandbox.layers import Entry, Layers
from lsp_server.sandbox.stage import Writes


@frozen
class Collected:
    changed: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    too_large: tuple[str, ...] = ()
    too_deep: tuple[str, ...] = ()


@frozen
class _After:
    """The view once the command has ended, for the ignore files that it wrote."""

    root: Path
    layers: Layers
    files: dict[str, Path]
    removed: frozenset[str]

    def read(self, path: str) -> File | None:
        if path in self.files:
            return read_file(self.files[path])
        return self.layers.read(path) if self.removed.isdisjoint([path, *disk.folders_above(path)]) else None

    def link_target(self, path: str) -> str | None:
        return link_on_disk(self.files[path]) if path in self.files else self.layers.link_target(path)

    def overlay(self) -> dict[str, File | None]:
        return self.layers.overlay()


class Collector:
    def __init__(self, draft: Draft, layers: Layers, artifacts: ArtifactFolder, writes: Writes) -> None:
        self._draft, self._layers, self._artifacts, self._writes = draft, layers, artifacts, writes
        self._rules_after = IgnoreRules(_After(layers.root, layers, writes.files, frozenset(writes.removed)))
        self._above_proposed = {folder for path in layers.proposed for folder in disk.folders_above(path)}
        self._room = limits.COMMAND_CHANGED_BYTES
        self._changes: dict[str, Change] = {}
        self._too_large: list[str] = []
        self._kept: list[str] = []
        self._dropped: list[str] = []
        self._hidden: list[str] = []

    def collect(self) -> Collected:
        """Decides everything against the layers as they were, and only then changes them."""
        for path in self._writes.removed:
            self._remove(path)
        for path in sorted(self._writes.files, key=lambda path: path.count("/")):  # a flood of files lies deep
            self._write(path)
        self._draft.change_many(self._changes)
        for path in (*self._dropped, *self._changes):
            self._artifacts.discard(path)
        for path in self._hidden:
            self._artifacts.hide(path)
        for path in self._writes.folders:
            self._artifacts.keep_folder(path)
        for path in self._kept:
            self._artifacts.keep(path, self._writes.files[path])
        changed = sorted(self._changes)
        withheld = (path for path in changed if path in self._draft.changes and not self._draft.scope.allows(path))
        return Collected(tuple(changed), tuple(withheld), tuple(sorted(self._too_large)), tuple(self._writes.too_deep))

    def _remove(self, top: str) -> None:
        entry = self._layers.entry(top)
        ahead = [(top, entry)] if entry else []
        for path, entry in ahead:
            counts = path in (self._above_proposed if entry.is_folder else self._layers.proposed)
            if not counts and self._layers.rules.ignores(path, entry.is_folder):
                self._hide(path)
            elif entry.is_folder:
                self._dropped.append(path)
                ahead += [(disk.join(path, name), each) for name, each in self._layers.entries(path).items()]
            elif path in self._writes.files:
                continue
            elif entry.is_artifact or not self._change(path, entry, None):
                self._hide(path)

    def _hide(self, path: str) -> None:
        self._dropped.append(path)
        own = self._artifacts
        others = [each for each in self._layers.artifacts if each is not own]
        below = disk.status_of(self._layers.root / path) or any(each.locate(path) for each in others)
        if below or not own.locate(path):
            self._hidden.append(path)

    def _write(self, path: str) -> None:
        entry = self._layers.entry(path)
        if entry and entry.is_folder:
            self._remove(path)
            entry = None
        # A new ignore rule does not swallow an edit to one of the user's files.
        counts = path in self._layers.proposed or (
            entry and not entry.is_artifact and not self._layers.rules.ignores(path)
        )
        if (not counts and self._rules_after.ignores(path)) or not self._change(path, entry, self._writes.files[path]):
            self._kept.append(path)

    def _change(self, path: str, entry: Entry | None, written: Path | None) -> bool:
        """False if it is past a limit, or cannot be read."""
        try:
            full = self._room < 0 or len(self._changes) >= limits.COMMAND_CHANGED_FILES
            if not full or path in self._layers.proposed:
                new = _read_own(written) if written else None
                base = self._layers.read(path) if entry else None
                if base != new or (entry and entry.is_artifact):
                    self._changes[path] = Change(base, new, self._base_moved(path, entry))
                    self._room -= sum(len(file.data) for file in (base, new) if file)
                return True
        except OSError:
            pass
        self._too_large.append(path)
        return False

    def _base_moved(self, path: str, entry: Entry | None) -> bool:
        """Asked after the base was read, so that a save in between counts too."""
        if path in self._layers.files or (entry and entry.is_artifact):
            return False
        if entry:
            status = disk.status_of(entry.real)
        elif path in self._writes.rewritten or self._draft.seen.get(path):  # perhaps deleted meanwhile
            places = (self._layers.root / folder for folder in (*disk.folders_above(path), ""))
            status = next(filter(None, map(disk.status_of, places)), None)
        else:
            return False
        return status is None or max(status.st_ctime_ns, _windows_change_ns(status)) > self._layers.started_ns


def _windows_change_ns(status: os.stat_result) -> int:
    """There, ctime is the time of creation."""
    return status.st_mtime_ns if os.name == "nt" else 0


def _read_own(written: Path) -> File | None:
    try:
        return read_file(written)
    except PermissionError:
        mode = written.lstat().st_mode
        written.chmod(stat.S_IMODE(mode) | stat.S_IRUSR)
        return File(written.read_bytes(), mode)
