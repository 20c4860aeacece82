"""Shows a draft as a copy of the workspace, which is brought up to date before each command."""

import stat
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lsp_server.drafts import checkout
from lsp_server.drafts.files import File, read_file
from lsp_server.sandbox import disk
from lsp_server.sandbox.copy_plan import CopyPlan, Loan, Wanted
from lsp_server.sandbox.layers import Layers
from lsp_server.sandbox.redirects import Redirects
from lsp_server.sandbox.stamps import Stamps
from lsp_server.sandbox.strategy import Base, Mount, Writes, is_too_deep

_LENT = "lent"


class _Copied(NamedTuple):
    source: Hashable
    copy: int
    content: tuple[str, int] | None = None  # of a file that could be proposed: git's name for it, and its mode


def copy_of(root: Path, folder: Path, loan: Loan) -> Path:
    return folder / f"copy-{loan}" / root.name  # tools name things after the project's folder


class CopyStrategy:
    def __init__(self, folder: Path, stamps: Stamps, loan: Loan) -> None:
        self.redirects: Redirects | None = None  # unless the copy is mounted
        self._folder, self._stamps, self._loan = folder, stamps, loan
        self._plan = CopyPlan(folder, loan)
        self._files: dict[str, _Copied] = {}
        self._folders: set[str] = set()
        self._stale: set[str] = set()  # what the last command wrote or removed
        self._tree = self._root = folder
        self._is_known = False  # whether `_files` and `_folders` describe the copy

    def prepare(self, layers: Layers, *, writable: bool) -> Mount:
        if self._loan == "mount" and not writable and layers.is_plain_disk:
            return Mount(layers.root, [layers.root], False)
        self._root, self._tree = layers.root, copy_of(layers.root, self._folder, self._loan)
        if not (self._is_known and disk.is_folder(self._tree)):
            disk.remove(self._tree.parent)
            self._tree.mkdir(parents=True)
            self._files, self._folders = {}, set()
        self._is_known = False
        lent = self._update(layers)
        self._is_known = not writable
        if self._loan == "omit":
            return Mount(layers.root, [self._tree], writable, omitted=list(lent))
        return Mount(layers.root, [self._tree], writable, lent={layers.root / path: lent[path] for path in lent})

    def _update(self, layers: Layers) -> dict[str, Path]:
        files: dict[str, _Copied] = {}
        folders, lent = set(), {}
        for wanted in self._plan.wanted(layers):
            path, entry, _, is_lent = wanted
            if is_lent:
                lent[path] = Path(entry.real)
            if is_lent and self._loan == "omit":
                continue
            if entry.is_folder and not (is_lent and self._loan == "link"):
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

    def _copy(self, layers: Layers, wanted: Wanted) -> _Copied | None:
        path, entry, status, is_lent = wanted
        source = disk.signature(status) if status else entry.file or _LENT
        if (known := self._files.get(path)) and known.source == source:
            return known
        place, content = f"{self._tree}/{path}", None
        if known or path in self._folders:
            disk.remove(Path(place))
        if entry.file:
            self._stamps.write(layers, path, entry.file, Path(place))
        elif is_lent and self._loan == "mount":
            Path(place).touch()
        elif is_lent:
            Path(place).symlink_to(entry.real, entry.is_folder)
        elif status and (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            with suppress(FileNotFoundError, PermissionError):  # just deleted, or not ours to read
                disk.clone(entry.real, place, status)
            with suppress(OSError):
                content = None if entry.is_artifact or layers.outputs.has(path) else _content(read_file(Path(place)))
        if self.redirects and not is_lent:
            self._turn(layers, self.redirects, path, Path(place))
        copy = disk.status_of(place)
        return _Copied(source, disk.signature(copy), content) if copy else None

    def _turn(self, layers: Layers, redirects: Redirects, path: str, place: Path) -> None:
        if not (place.is_symlink() or redirects.may_point(path, layers.is_in_git_folder(path))):
            return
        if (file := read_file(place)) and (turned := redirects.turned(layers.root / path, file)) != file:
            place.unlink()
            disk.write(place, turned)

    def observe(self, ended: Callable[[], bool]) -> None:
        """Nothing changes under a copy."""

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
                    if not (known := self._files.get(path)) or known.copy != disk.signature(now):
                        writes.files[path] = Path(entry.path)
                        if self.redirects and entry.is_symlink():
                            self.redirects.turn_back(Path(entry.path))
        missing = (self._files.keys() - files) | self._folders.difference(folders)
        writes.removed = [path for path in missing if missing.isdisjoint(disk.folders_above(path))]
        writes.shown = [path for path in self._files.keys() - files if self._files[path].content]
        touched = {path.rpartition("/")[0] for path in writes.removed}.union(set(folders) - self._folders)
        writes.folders = sorted(touched - {"", *(path.rpartition("/")[0] for path in writes.files)})
        self._stale = missing | writes.files.keys()
        self._folders = set(folders[1:])
        return writes

    def base(self, path: str, new: File | None) -> Base:
        """The copy is overwritten by now, so its bytes must be found elsewhere."""
        if not (copied := self._files.get(path)):
            return Base(None)
        now = read_file(self._root / path)
        status = disk.status_of(self._root / path)
        if status and disk.signature(status) == copied.source:
            return Base(now)
        if not copied.content:
            return Base(now, is_known=False)
        name, mode = copied.content
        data = next((file.data for file in (now, new) if file and checkout.blob_name(file.data) == name), None)
        if data is None and (located := checkout.locate(self._root / path)):
            data = checkout.blob(located[0], name)
        return Base(now, is_known=False) if data is None else Base(File(data, mode))

    def clear(self, writes: Writes) -> None:
        for place in writes.files.values():
            disk.remove(place)
        self._files = {path: copied for path, copied in self._files.items() if path not in self._stale}
        self._is_known = True


def _content(file: File | None) -> tuple[str, int] | None:
    return (checkout.blob_name(file.data), file.mode) if file else None
