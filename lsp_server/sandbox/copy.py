"""Shows a draft as a copy of the workspace, which is brought up to date before each command."""

import os
import stat
from collections.abc import Hashable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from anyio import from_thread

from lsp_server.protocol import limits
from lsp_server.sandbox import disk
from lsp_server.sandbox.layers import Entry, Layers
from lsp_server.sandbox.stage import Mount, Writes, is_too_deep
from lsp_server.sandbox.stamps import Stamps

# An ignored file or folder up to this size is copied, so that a command can write caches and small builds there.
COPIED_ENTRIES = 2000
COPIED_BYTES = 32 * limits.MIB

_MOST_LOANS = 500  # each is a mount, and bubblewrap takes only so many options
_LENT = "lent"


class _Copied(NamedTuple):
    source: Hashable
    copy: int


class _Wanted(NamedTuple):
    path: str
    entry: Entry
    status: os.stat_result | None  # of a file that is to be copied
    is_lent: bool


class CopyStage:
    """Large ignored files and folders are lent instead: mounted read-only if `mounts`, else linked."""

    def __init__(self, folder: Path, stamps: Stamps, *, mounts: bool) -> None:
        self._base = folder / ("copy" if mounts else "linked")
        self._stamps = stamps
        self._mounts = mounts
        self._files: dict[str, _Copied] = {}
        self._folders: set[str] = set()
        self._large: dict[str, bool] = {}
        self._tree = self._base
        self._is_known = False  # whether `_files` and `_folders` describe the copy

    def prepare(self, layers: Layers, *, writable: bool) -> Mount:
        if self._mounts and not writable and layers.is_plain_disk:
            return Mount(layers.root, [layers.root], False)
        self._tree = self._base / layers.root.name  # tools name things after the project's folder
        if not (self._is_known and disk.is_folder(self._tree)):
            disk.remove(self._base)
            self._tree.mkdir(parents=True)
            self._files, self._folders = {}, set()
        self._is_known = False
        lent = self._update(layers)
        self._is_known = not writable
        return Mount(layers.root, [self._tree], writable, lent=lent)

    def _update(self, layers: Layers) -> list[Path]:
        files: dict[str, _Copied] = {}
        folders, lent = set(), []
        for wanted in self._wanted(layers):
            path, entry, _, is_lent = wanted
            if is_lent:
                lent.append(Path(entry.real))
            if entry.is_folder and (self._mounts or not is_lent):
                folders.add(path)
                if path not in self._folders:
                    disk.make_folder(self._tree, path)
            elif copied := self._copy(layers, wanted):
                files[path] = copied
        for path in (self._files.keys() | self._folders) - files.keys() - folders:
            if place := disk.inside(self._tree, path):
                disk.remove(place)
        self._files, self._folders = files, folders
        return lent

    def _wanted(self, layers: Layers) -> Iterator[_Wanted]:
        """Each entry after its folder."""
        folders, loans = [("", False)], 0
        for folder, in_large in folders:
            from_thread.check_cancelled()
            for name, entry in layers.entries(folder).items():
                path, status = disk.join(folder, name), None
                if entry.is_folder:
                    large = in_large or self._is_large(layers, path)
                    lend = large and not layers.differs_from_disk(path) and loans < _MOST_LOANS
                    folders += [] if lend else [(path, large)]
                else:
                    status = None if entry.file else disk.status_of(entry.real)
                    large = bool(status and status.st_size > COPIED_BYTES) and not entry.is_artifact
                    lend = large and layers.rules.ignores(path) and loans < _MOST_LOANS
                loans += lend and self._mounts
                yield _Wanted(path, entry, None if lend else status, lend)

    def _is_large(self, layers: Layers, path: str) -> bool:
        """Of .git only the large parts are lent, so that the index and the branches are the copy's own."""
        folder, _, name = path.rpartition("/")
        if name == ".git" or not layers.rules.ignores(path, True):
            return False
        if layers.rules.ignores(folder, True) and folder.rpartition("/")[2] != ".git":
            return False  # it was measured with the folder above
        if path not in self._large:
            self._large[path] = _exceeds_budget(layers.root / path)
        return self._large[path]

    def _copy(self, layers: Layers, wanted: _Wanted) -> _Copied | None:
        path, entry, status, is_lent = wanted
        source = _signature(status) if status else entry.file or _LENT
        if (known := self._files.get(path)) and known.source == source:
            return known
        place = f"{self._tree}/{path}"
        if known or path in self._folders:
            disk.remove(Path(place))
        if entry.file:
            self._stamps.write(layers, path, entry.file, Path(place))
        elif is_lent and self._mounts:
            Path(place).touch()
        elif is_lent:
            Path(place).symlink_to(entry.real, entry.is_folder)
        elif status and (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            with suppress(FileNotFoundError, PermissionError):  # just deleted, or not ours to read
                disk.clone(entry.real, place, status)
        copy = disk.status_of(place)
        return _Copied(source, _signature(copy)) if copy else None

    def writes(self) -> Writes:
        writes, folders, files = Writes(), [""], set()
        for folder in folders if disk.is_folder(self._tree) else ():
            for entry in disk.open_up(self._tree / folder):
                path = disk.join(folder, entry.name)
                if entry.is_dir(follow_symlinks=False) and path not in self._folders and is_too_deep(path):
                    writes.too_deep.append(path)
                    disk.remove(Path(entry.path))
                elif entry.is_dir(follow_symlinks=False):
                    folders.append(path)
                elif (entry.is_file(follow_symlinks=False) or entry.is_symlink()) and (
                    now := disk.status_of(entry.path)
                ):
                    files.add(path)
                    if not (known := self._files.get(path)) or known.copy != _signature(now):
                        writes.files[path] = Path(entry.path)
        missing = (self._files.keys() - files) | self._folders.difference(folders)
        writes.removed = [path for path in missing if missing.isdisjoint(disk.folders_above(path))]
        writes.rewritten = writes.files.keys() & self._files.keys()
        touched = {path.rpartition("/")[0] for path in writes.removed}.union(set(folders) - self._folders)
        writes.folders = sorted(touched - {"", *(path.rpartition("/")[0] for path in writes.files)})
        for path in missing | writes.rewritten:
            self._files.pop(path, None)
        self._folders = set(folders[1:])
        return writes

    def clear(self, writes: Writes) -> None:
        for place in writes.files.values():
            disk.remove(place)
        self._is_known = True


def _signature(status: os.stat_result) -> int:
    return hash((status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def _exceeds_budget(top: Path) -> bool:
    entries, size, folders = 0, 0, [str(top)]
    for folder in folders:
        for entry in disk.listing(folder):
            entries += 1
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.path)
            elif status := disk.status_of(entry.path):
                size += status.st_size
            if entries > COPIED_ENTRIES or size > COPIED_BYTES:
                return True
    return False
