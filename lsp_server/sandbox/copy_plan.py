"""What goes into a copy of the workspace, and what is too large for it. Every call may block."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from lsp_server.drafts.files import File
from lsp_server.protocol import limits
from lsp_server.sandbox import disk
from lsp_server.sandbox.layers import Entry, Layers
from lsp_server.sandbox.outputs import is_installed

# Ignored files and folders are copied, so that commands can write in them: each up to so many entries, and all
# together up to so many bytes, or half of the free space.
COPIED_ENTRIES = 200_000
COPIED_BYTES = 2048 * limits.MIB
_SMALL_ENTRIES, _SMALL_BYTES = 2000, 32 * limits.MIB
_MOST_LOANS = 500  # each is a mount, and bubblewrap takes only so many options
_BORROWED = "objects-real"  # as deep as `objects`, whose own alternates may be relative

# What becomes of something large: it is mounted read-only, linked where the sandbox guards the original, or left out.
Loan = Literal["mount", "link", "omit"]


class Wanted(NamedTuple):
    name: str
    entry: Entry
    status: os.stat_result | None = None  # of a file that is to be copied
    loan: Loan | None = None


class _Size(NamedTuple):
    entries: int
    bytes: int


class CopyPlan:
    def __init__(self, loan: Loan, *, lends_gladly: bool = False) -> None:
        self._loan = loan
        self._most = _Size(_SMALL_ENTRIES, _SMALL_BYTES) if lends_gladly else None
        self._large: dict[str, bool] = {}
        self._stores: set[str] = set()  # of git's objects, which are borrowed
        self._lent: set[str] = set()
        self._taken = 0

    def wanted(self, layers: Layers, folder: str, copy: Path) -> Iterator[Wanted]:
        """What belongs directly in one folder. Ask for its parent first."""
        above = (folder, *disk.folders_above(folder))
        if store := next((each for each in above if each in self._stores), None):
            yield from self._borrowed(layers, store, folder)
            return
        in_large = any(map(self._large.get, above))
        for name, entry in layers.entries(folder).items():
            path, status = disk.join(folder, name), None
            if not entry.is_folder:
                status = None if entry.file else disk.status_of(entry.real)
                may_be_large = status and not entry.is_artifact and (in_large or status.st_size > _SMALL_BYTES)
                lend = bool(status and may_be_large and self._is_large_file(layers, path, status, in_large, copy))
            elif self._is_large_object_store(layers, path):
                if self._loan == "mount":
                    yield Wanted(_BORROWED, Entry(True, str(layers.root / path)), loan="mount")
                lend = False
            else:
                large = in_large or self._is_large_folder(layers, path, copy)
                lend = large and not layers.differs_from_disk(path) and self._can_do_without(layers, path)
            loan = self._loan_of(path, entry) if lend else None
            yield Wanted(name, entry, None if loan else status, loan)

    def _loan_of(self, path: str, entry: Entry) -> Loan | None:
        """A build's folder is of no use read-only, and the build makes it again."""
        is_cache = Path(entry.real, "CACHEDIR.TAG").exists() and not is_installed(f"{path}/")
        if is_cache or self._loan != "mount":
            return "omit" if is_cache else self._loan
        if len(self._lent) < _MOST_LOANS:
            self._lent.add(path)
        return "mount" if path in self._lent else None

    def _is_large_file(self, layers: Layers, path: str, status: os.stat_result, in_large: bool, copy: Path) -> bool:
        if self._loan == "omit" and in_large:
            return layers.outputs.has(path)
        if status.st_size <= _SMALL_BYTES or not layers.outputs.has(path) or layers.is_in_git_folder(path):
            return False
        if path not in self._large:
            counted = layers.outputs.has_most_of(path.rpartition("/")[0])
            self._large[path] = in_large or not (counted or self._takes(_Size(1, status.st_size), copy))
        return self._large[path]

    def _is_large_folder(self, layers: Layers, path: str, copy: Path) -> bool:
        """Git's index and branches are always the copy's own."""
        if path not in self._large:
            above, _, name = path.rpartition("/")
            if layers.is_in_git_folder(path):
                is_measured = name == "lfs" and "refs" not in path.split("/")
            else:  # what lies in an ignored folder was measured with that
                is_measured = layers.outputs.has_most_of(path) and not layers.outputs.has_most_of(above)
            if not is_measured:
                return False
            self._large[path] = not self._takes(_size(layers.root / path, self._room(copy)), copy)
        return self._large[path]

    def _room(self, copy: Path) -> _Size:
        room = _Size(COPIED_ENTRIES, min(COPIED_BYTES - self._taken, shutil.disk_usage(copy).free // 2))
        return _Size(*map(min, room, self._most or room))

    def _takes(self, size: _Size, copy: Path) -> bool:
        fits = not _exceeds(size, self._room(copy))
        self._taken += size.bytes if fits else 0
        return fits

    def _can_do_without(self, layers: Layers, folder: str) -> bool:
        """A folder with a tracked file is opened, unless that would copy too many of its other files."""
        if layers.outputs.has(folder, True):
            return True
        return self._loan != "omit" and _is_past_budget(layers.root / folder, deep=False)

    def _is_large_object_store(self, layers: Layers, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        if name != "objects" or not layers.is_in_git_folder(path):
            return False
        may_borrow = layers.shows_disk(f"{path}/info/alternates") and (layers.root / folder / "HEAD").exists()
        if not may_borrow:
            self._stores.discard(path)
        elif path not in self._stores and _is_past_budget(layers.root / path):
            self._stores.add(path)
        return path in self._stores

    def _borrowed(self, layers: Layers, store: str, folder: str) -> Iterator[Wanted]:
        """A store of the draft's own, with the real one as its alternate, which git only ever reads."""
        own = {name: entry for name, entry in layers.entries(folder).items() if entry.is_artifact}
        if folder == store:
            own = {"info": Entry(True), "pack": Entry(True)} | own
        elif folder == f"{store}/info":
            alternate = f"../{_BORROWED}" if self._loan == "mount" else layers.root / store
            own["alternates"] = Entry(False, file=File(os.fsencode(f"{alternate}\n")))
        for name, entry in own.items():
            yield Wanted(name, entry, None if entry.is_folder or entry.file else disk.status_of(entry.real))


def _is_past_budget(folder: Path, *, deep: bool = True) -> bool:
    budget = _Size(_SMALL_ENTRIES, _SMALL_BYTES)
    return _exceeds(_size(folder, budget, deep=deep), budget)


def _exceeds(size: _Size, budget: _Size) -> bool:
    return size.entries > budget.entries or size.bytes > budget.bytes


def _size(top: Path, budget: _Size, *, deep: bool = True) -> _Size:
    """It stops counting once past the budget."""
    entries, size, folders = 0, 0, [str(top)]
    for folder in folders:
        for entry in disk.listing(folder):
            entries += 1
            if entry.is_dir(follow_symlinks=False):
                folders += [entry.path] if deep else []
            elif status := disk.status_of(entry.path):
                size += status.st_size
            if _exceeds(_Size(entries, size), budget):
                return _Size(entries, size)
    return _Size(entries, size)
