"""Works out which version of a file a command saw, when the user changes it under an overlay. Every call may block.

An overlay shows the live disk. A file that is as it was at the start, at the moment when the command's first write to
it is noticed, is the base, whatever happens to it later. A census tells "as it was" for a file with newer times.
"""

import os
import stat
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from lsp_server.drafts import checkout
from lsp_server.drafts.files import File, read_file
from lsp_server.protocol import limits
from lsp_server.sandbox import disk
from lsp_server.sandbox.layers import Layers
from lsp_server.sandbox.strategy import Base, is_opaque, is_too_deep

_CENSUS_FILES = 20_000
_CENSUS_BYTES = 256 * limits.MIB
_CENSUS_SLICE_SECONDS = 0.01
_MOST_QUESTIONS = 200  # to git, about files that came back

_Version = tuple[str, int]  # a digest and a mode


@lru_cache(maxsize=4)
def _last_read(root: Path) -> dict[str, tuple[int, _Version]]:
    """Each file's signature and version, which spares later censuses of any agent the reading."""
    return {}


class SeenVersions:
    def __init__(self, layers: Layers, upper: Path) -> None:
        self._layers, self._root, self._upper, self._known = layers, layers.root, upper, _last_read(layers.root)
        self._first: dict[str, Base] = {}  # each written file, as it was when that was noticed
        self._came_back: set[str] = set()  # of those, the ones with newer times on the bytes of the start
        self._removals: set[str] = set()
        self._room = limits.COMMAND_CHANGED_BYTES
        self._questions = _MOST_QUESTIONS
        # As they were at the start:
        self._inodes = {"": self._root.stat().st_ino}
        self._names: dict[str, frozenset[str]] = {}
        self._versions: dict[str, _Version] = {}
        self._census = self._take_census()

    def observe(self, ended: Callable[[], bool]) -> None:
        """Called now and then while the command runs."""
        for path in self._written():
            if ended() or self._room < 0 or len(self._first) > 2 * limits.COMMAND_CHANGED_FILES:
                break
            if path not in self._first and self._layers.shows_disk(path) and not self._layers.outputs.has(path):
                with suppress(OSError):
                    self._first[path] = base = self._look(path)
                    self._room -= len(base.file.data) if base.file else 0
        deadline = time.monotonic() + _CENSUS_SLICE_SECONDS
        for _ in self._census:
            if ended() or time.monotonic() > deadline:
                break

    def base(self, path: str, new: File | None) -> Base:
        base = self._first.get(path) or self._look(path)
        if base.is_known and not (base.file and new and path in self._came_back):
            return base
        if new and self._versions.get(path) == _version(new):
            return Base(new)  # the command only touched it
        if not new and self._was_absent(path):
            return Base(None)  # the user has added it to a folder that the command removed
        if base.is_known and base.file and new and not self._saw_another(path, base.file, new):
            return base
        return Base(base.file, is_known=False)

    def files(self) -> list[str]:
        return [path for path, base in self._first.items() if base.file]

    def _written(self) -> Iterator[str]:
        folders = [""]
        for folder in folders:
            for entry in disk.listing(self._upper / folder):
                path = disk.join(folder, entry.name)
                if not entry.is_dir(follow_symlinks=False):
                    yield path
                    is_removed = not (entry.is_file(follow_symlinks=False) or entry.is_symlink())
                elif is_too_deep(path) or self._layers.outputs.has(path, True):
                    continue
                else:
                    folders.append(path)
                    is_removed = is_opaque(entry.path)
                if is_removed and path not in self._removals:
                    self._removals.add(path)
                    yield from self._files_below(path)

    def _files_below(self, top: str) -> Iterator[str]:
        folders = [top] if disk.is_folder(self._root / top) else []
        for folder in folders:
            for entry in () if self._layers.outputs.has(folder, True) else disk.listing(self._root / folder):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(disk.join(folder, entry.name))
                else:
                    yield disk.join(folder, entry.name)

    def _look(self, path: str) -> Base:
        """Its times are asked for after it is read, so that a save in between counts too."""
        file = self._layers.read(path)
        status = disk.status_of(self._root / path)
        if self._is_old(status) and self._is_same_folder(path.rpartition("/")[0]):
            return Base(file)
        if file and self._versions.get(path) == _version(file):
            self._came_back.add(path)
            return Base(file)
        return Base(file, is_known=not file and self._was_absent(path))

    def _is_old(self, status: os.stat_result | None) -> bool:
        return status is not None and status.st_ctime_ns <= self._layers.started_ns

    def _is_same_folder(self, folder: str) -> bool:
        """A rename changes the time of both a folder and its parent, and leaves the times of the files in it."""
        status = disk.status_of(self._root / folder)
        if not status or folder in self._inodes:
            return status is not None and status.st_ino == self._inodes[folder]
        parent = folder.rpartition("/")[0]
        stayed = self._is_old(status) or self._is_old(disk.status_of(self._root / parent))
        return stayed and self._is_same_folder(parent)

    def _was_absent(self, path: str) -> bool:
        """Whether there surely was no file at the start."""
        if path in self._inodes:
            return True
        while path:
            folder, _, name = path.rpartition("/")
            if folder in self._names:
                return name not in self._names[folder]
            if self._is_old(disk.status_of(self._root / folder)) and self._is_same_folder(folder):
                return not disk.status_of(self._root / path)
            path = folder
        return False

    def _saw_another(self, path: str, base: File, new: File) -> bool:
        """Between a stash and its pop, or a switch and the switch back, a command reads a committed version."""
        if not (located := checkout.locate(self._root / path)):
            return False
        self._questions -= 1
        others = (checkout.blob(located[0], f"{commit}:{located[1]}") for commit in ("HEAD", "HEAD@{1}"))
        distance = _distance(base.data, new.data)
        return self._questions < 0 or any(data is not None and _distance(data, new.data) < distance for data in others)

    def _take_census(self) -> Iterator[None]:
        """A step at a time: first the names in each folder, then the files. What has changed by then stays unknown."""
        folders, files = [""], []
        for folder in folders:
            entries, status = disk.listing(self._root / folder), disk.status_of(self._root / folder)
            if not (status and self._is_same_folder(folder)):
                continue
            self._inodes[folder] = status.st_ino
            if self._is_old(status):
                self._names[folder] = frozenset(entry.name for entry in entries)
            for entry in entries:
                path = disk.join(folder, entry.name)
                if not entry.is_dir(follow_symlinks=False):
                    files.append(path)
                elif len(folders) < _CENSUS_FILES and not self._layers.outputs.has(path, True):
                    folders.append(path)
            del files[_CENSUS_FILES:]
            yield
        room = _CENSUS_BYTES
        for path in files:
            if room > 0 and not self._layers.outputs.has(path):
                with suppress(OSError):
                    room -= self._note_version(path)
            yield

    def _note_version(self, path: str) -> int:
        """Returns how many bytes it read."""
        status, size = (self._root / path).lstat(), 0
        signature, version = self._known.get(path, (None, None))
        if signature != disk.signature(status) and not stat.S_ISDIR(status.st_mode):
            file = read_file(self._root / path)
            status, version, size = (self._root / path).lstat(), _version(file) if file else None, status.st_size
        if version and self._is_old(status) and self._is_same_folder(path.rpartition("/")[0]):
            self._known[path], self._versions[path] = (disk.signature(status), version), version
        return size


def _version(file: File) -> _Version:
    return file.digest, file.mode


def _distance(first: bytes, second: bytes) -> int:
    lines = Counter(first.splitlines())
    lines.subtract(second.splitlines())
    return sum(map(abs, lines.values()))
