"""An external agent's state folders. Every call may block.

Such a folder also holds settings, hooks and plugins, which the user's own sessions run unconfined. So the agent is
shown a stand-in, from which only its login and its sessions come back.
"""

import os
import shutil
import sqlite3
import stat
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from attrs import Factory, define, frozen

from lsp_server.protocol import limits
from lsp_server.sandbox import disk

_DATABASES = ("*.sqlite", "*.sqlite3", "*.db")
# These belong to the sessions that run now, and the agent makes its own.
_SCRATCH = ("tmp", ".tmp", "ide", "*lock", "*locks", "shell?snapshots", "session-env", "*-wal", "*-shm", "*-journal")
_MOST_COPIED_ENTRIES, _MOST_COPIED_BYTES = 300, 64 * limits.MIB


@frozen
class StateFolder:
    """The patterns match names at its top, in lower case."""

    path: Path
    kept: tuple[str, ...]
    never_kept: tuple[str, ...] = ()
    sealed_below: tuple[str, ...] = ()  # paths inside what is kept
    extra: Mapping[str, Path] = Factory(dict)  # files from elsewhere, of which it finds a copy here
    named_by: str | None = None  # a variable that makes it look for those here

    def keeps(self, name: str) -> bool:
        return _matches(name, self.kept) and not _matches(name, (*self.never_kept, *_SCRATCH, *_DATABASES))


class Bind(NamedTuple):
    source: Path
    place: Path
    writable: bool


@define
class Layout:
    """All paths are real. A sandbox that cannot mount lets it write the places, but for the sealed paths."""

    binds: list[Bind] = Factory(list)
    sealed: list[Path] = Factory(list)


class OwnState:
    def __init__(self, folders: Sequence[StateFolder] = (), readable: Sequence[Path] = ()) -> None:
        self.folders = folders
        self.readable = readable
        self._laid: list[tuple[StateFolder, Path]] = []
        self._stamps: dict[Path, tuple[int, ...]] = {}

    def lay_out(self, scratch: Path, root: Path) -> Layout:
        """A folder in the workspace, `root`, is part of the draft and needs no stand-in."""
        disk.remove(scratch)
        layout = Layout()
        for number, folder in enumerate(each for each in self.folders if not each.path.is_relative_to(root)):
            stand_in = scratch / str(number)
            for made in (folder.path, stand_in):
                made.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._laid.append((folder, stand_in))
            layout.binds.append(Bind(stand_in, folder.path, True))
            layout.sealed += [folder.path / name for name in folder.never_kept if "*" not in name]
            below = [found.resolve() for pattern in folder.sealed_below for found in folder.path.glob(pattern)]
            layout.binds += [Bind(path, path, False) for path in below if path.exists()]
            layout.sealed += below
            for name, real in ({each.name: each for each in folder.path.iterdir()} | dict(folder.extra)).items():
                if not _matches(name, _SCRATCH):
                    with suppress(OSError, sqlite3.Error):  # it goes on without what cannot be read
                        self._show(real, stand_in / name, folder.keeps(name), layout)
        return layout

    def variables(self) -> dict[str, str]:
        """For an agent that is shown the stand-ins."""
        return {folder.named_by: str(folder.path) for folder, _ in self._laid if folder.named_by}

    def keep(self) -> None:
        """Once the agent has ended: brings back what it made or replaced, of all that may come back."""
        while self._laid:
            folder, stand_in = self._laid.pop()
            try:
                for entry in stand_in.iterdir():
                    if folder.keeps(entry.name):
                        self._bring_back(folder, entry, Path(entry.name))
            finally:
                disk.remove(stand_in)

    def _show(self, real: Path, shown: Path, is_kept: bool, layout: Layout) -> None:
        target, is_database = real.resolve(), _matches(real.name, _DATABASES)
        if not (is_kept or is_database):
            layout.sealed.append(target)
        if real.is_dir():
            if real.is_symlink():
                shown.symlink_to(target)
            if is_kept or real.is_symlink() or not _is_small(real):
                layout.binds.append(Bind(target, target, is_kept))
            else:
                shutil.copytree(real, shown, symlinks=True)
        elif real.is_file() and is_kept:
            try:
                shown.hardlink_to(target)  # so that other sessions have a renewed login at once
            except OSError:
                shutil.copy2(real, shown)
            self._stamps[shown] = _stamp(shown)
        elif real.is_file() and real.stat().st_size <= _MOST_COPIED_BYTES:
            (_copy_database if is_database else shutil.copy2)(real, shown)

    def _bring_back(self, folder: StateFolder, entry: Path, name: Path) -> None:
        """Never a link, through which a later session would write somewhere else."""
        real, mode = folder.path / name, entry.lstat().st_mode
        real = real.resolve() if entry in self._stamps else real  # the user's own link, perhaps
        if real.is_symlink() or any(map(name.match, folder.sealed_below)):
            return
        if stat.S_ISDIR(mode):
            real.mkdir(mode=0o700, exist_ok=True)
            for each in entry.iterdir():
                self._bring_back(folder, each, name / each.name)
        elif stat.S_ISREG(mode) and self._stamps.get(entry) != _stamp(entry) and not _is_same(real, entry):
            _replace(real, entry)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.lstat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _is_same(real: Path, shown: Path) -> bool:
    return real.exists() and real.samefile(shown)


def _is_small(folder: Path) -> bool:
    size = 0
    for count, path in enumerate(folder.rglob("*")):
        status = path.lstat()
        size += status.st_size
        is_special = stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
        if is_special or count >= _MOST_COPIED_ENTRIES or size > _MOST_COPIED_BYTES:
            return False
    return True


def _copy_database(real: Path, copy: Path) -> None:
    """Another session may be writing it. Shared without its log, it would be corrupted."""
    with closing(sqlite3.connect(f"{real.as_uri()}?mode=ro", timeout=1, uri=True)) as source:
        source.execute("PRAGMA schema_version")  # fails on a lock, for which `backup` would wait for ever
        with closing(sqlite3.connect(copy)) as target:
            source.backup(target)


def _replace(real: Path, source: Path) -> None:
    descriptor, name = tempfile.mkstemp(dir=real.parent)
    try:
        with os.fdopen(descriptor, "wb") as target, source.open("rb") as content:
            shutil.copyfileobj(content, target)
        Path(name).replace(real)
    finally:
        Path(name).unlink(missing_ok=True)
