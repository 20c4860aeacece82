"""What goes into a copy of the workspace, and what is too large for it. Every call may block."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from anyio import from_thread

from lsp_server.drafts.files import File
from lsp_server.protocol import limits
from lsp_server.sandbox import disk
from lsp_server.sandbox.layers import Entry, Layers

# An ignored file or folder up to this size is copied, so that a command can write caches and small builds there.
COPIED_ENTRIES = 2000
COPIED_BYTES = 32 * limits.MIB

# Without a sandbox nothing can be lent, since a command would write the originals.
UNCONFINED_ENTRIES = 200_000
UNCONFINED_BYTES = 2048 * limits.MIB

_MOST_LOANS = 500  # each is a mount, and bubblewrap takes only so many options
_BORROWED = "objects-real"  # as deep as `objects`, whose own alternates may be relative

# What becomes of something large: it is mounted read-only, linked where the sandbox guards the original, or left out.
Loan = Literal["mount", "link", "omit"]


class Wanted(NamedTuple):
    path: str
    entry: Entry
    status: os.stat_result | None = None  # of a file that is to be copied
    is_lent: bool = False


class _Size(NamedTuple):
    entries: int
    bytes: int


class CopyPlan:
    def __init__(self, folder: Path, loan: Loan) -> None:
        self._folder, self._loan = folder, loan
        self._large: dict[str, bool] = {}
        self._taken = 0

    def wanted(self, layers: Layers) -> Iterator[Wanted]:
        """Each entry after its folder."""
        folders, loans = [("", False)], 0
        for folder, in_large in folders:
            from_thread.check_cancelled()
            for name, entry in layers.entries(folder).items():
                path, status = disk.join(folder, name), None
                if not entry.is_folder:
                    status = None if entry.file else disk.status_of(entry.real)
                    lend = bool(
                        status and not entry.is_artifact and self._is_large_file(layers, path, status, in_large)
                    )
                elif self._is_large_object_store(layers, path):
                    yield from self._borrowed(layers, path)
                    continue
                else:
                    large = in_large or self._is_large_folder(layers, path)
                    lend = large and not layers.differs_from_disk(path) and self._can_do_without(layers, path)
                lend = lend and loans < _MOST_LOANS
                loans += lend and self._loan == "mount"
                folders += [(path, large)] if entry.is_folder and not lend else []
                yield Wanted(path, entry, None if lend else status, lend)

    def _is_large_file(self, layers: Layers, path: str, status: os.stat_result, in_large: bool) -> bool:
        if self._loan == "omit" and in_large:
            return layers.outputs.has(path)
        if status.st_size <= COPIED_BYTES or not layers.outputs.has(path) or layers.is_in_git_folder(path):
            return False
        if path not in self._large:
            counted = layers.outputs.has_most_of(path.rpartition("/")[0])
            self._large[path] = self._loan != "omit" or not (counted or self._takes(_Size(1, status.st_size)))
        return self._large[path]

    def _is_large_folder(self, layers: Layers, path: str) -> bool:
        """Git's index and branches are always the copy's own."""
        if path not in self._large:
            if layers.is_in_git_folder(path):
                is_measured = path.rpartition("/")[2] == "lfs" and "refs" not in path.split("/")
            else:  # what lies in an ignored folder was measured with that
                is_measured = layers.outputs.has_most_of(path) and not layers.outputs.has_most_of(
                    path.rpartition("/")[0]
                )
            if not is_measured:
                return False
            if self._loan == "omit":
                self._large[path] = not self._takes(_size(layers.root / path, self._room()))
            else:
                self._large[path] = _is_past_budget(layers.root / path)
        return self._large[path]

    def _room(self) -> _Size:
        return _Size(UNCONFINED_ENTRIES, min(UNCONFINED_BYTES - self._taken, shutil.disk_usage(self._folder).free // 2))

    def _takes(self, size: _Size) -> bool:
        fits = not _exceeds(size, self._room())
        self._taken += size.bytes if fits else 0
        return fits

    def _can_do_without(self, layers: Layers, folder: str) -> bool:
        """A folder with a tracked file is opened, unless that would copy too many of its other files."""
        if layers.outputs.has(folder, True):
            return True
        return self._loan != "omit" and _is_past_budget(layers.root / folder, deep=False)

    def _is_large_object_store(self, layers: Layers, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        if name != "objects" or not layers.is_in_git_folder(path) or not layers.shows_disk(f"{path}/info/alternates"):
            return False
        if path not in self._large:
            self._large[path] = (layers.root / folder / "HEAD").exists() and _is_past_budget(layers.root / path)
        return self._large[path]

    def _borrowed(self, layers: Layers, store: str) -> Iterator[Wanted]:
        """A store of the draft's own, with the real one as its alternate, which git only ever reads."""
        real = str(layers.root / store)
        if self._loan == "mount":
            yield Wanted(disk.join(store.rpartition("/")[0], _BORROWED), Entry(True, real), is_lent=True)
        yield from (Wanted(folder, Entry(True)) for folder in (store, f"{store}/info", f"{store}/pack"))
        alternate = f"../{_BORROWED}" if self._loan == "mount" else real
        yield Wanted(f"{store}/info/alternates", Entry(False, file=File(os.fsencode(f"{alternate}\n"))))
        folders = [store]
        for folder in folders:
            for name, entry in layers.entries(folder).items():
                if entry.is_artifact:
                    folders += [f"{folder}/{name}"] if entry.is_folder else []
                    yield Wanted(f"{folder}/{name}", entry, None if entry.is_folder else disk.status_of(entry.real))


def _is_past_budget(folder: Path, *, deep: bool = True) -> bool:
    budget = _Size(COPIED_ENTRIES, COPIED_BYTES)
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
