"""Finds the secret files in and around a workspace, and reads their values. Every call may block."""

import codecs
import os
import stat
import sys
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lsp_server.config.folders import UserDirs
from lsp_server.drafts.secret_values import Secret, in_secret_file, in_settings
from lsp_server.drafts.secrets import is_secret
from lsp_server.protocol import limits
from lsp_server.protocol.text import with_line_ends

_LIBRARIES = frozenset({".git", ".hg", ".svn", ".jj", "node_modules", "site-packages", "__pycache__"})
_MARKS_OF_A_CACHE = frozenset({"pyvenv.cfg", "CACHEDIR.TAG", "conda-meta"})
# macOS asks the user before a program may list one of these.
_NO_PROJECTS = {"AppData", "Library", "Movies", "Music", "Pictures"}
_NO_PROJECTS |= {"Desktop", "Documents", "Downloads"} if sys.platform == "darwin" else set()

_WORKSPACE_FOLDERS, _NEARBY_FOLDERS, _NEARBY_DEPTH = 100_000, 10_000, 4
_FOLDERS_ALWAYS_CHECKED, _FOLDERS_CHECKED_A_SECOND = 500, 5000
_SETTINGS_BYTES = 256 * 1024  # a larger file is some program's log or cache
_CLOCK_TICK_NS = 20_000_000  # a second change within one tick leaves the time of the first


class _Listing(NamedTuple):
    changed: int | None
    files: list[str]
    folders: list[str]


class _Finder:
    """Lists a folder again only when it has changed, and looks at a large tree only every few seconds."""

    def __init__(self, top: Path, nearby: bool) -> None:
        self._top, self._nearby = str(top), nearby
        self._listings: dict[str, _Listing] = {}
        self._found: list[Path] = []
        self._due = 0.0
        self._lock = threading.Lock()

    def files(self) -> list[Path]:
        with self._lock:
            if time.monotonic() >= self._due:
                self._walk()
                count = len(self._listings)
                self._due = time.monotonic() + (count > _FOLDERS_ALWAYS_CHECKED) * count / _FOLDERS_CHECKED_A_SECOND
            return self._found

    def _walk(self) -> None:
        listings, ahead = {}, [(self._top, 0)]
        for folder, depth in ahead:
            with suppress(OSError):
                listing = listings[folder] = self._listing(folder)
                if not (self._nearby and depth == _NEARBY_DEPTH):
                    room = (_NEARBY_FOLDERS if self._nearby else _WORKSPACE_FOLDERS) - len(ahead)
                    ahead += [(below, depth + 1) for below in listing.folders[:room]]
        self._listings = listings
        self._found = [Path(file) for listing in listings.values() for file in listing.files]

    def _listing(self, folder: str) -> _Listing:
        changed = os.stat(folder).st_mtime_ns  # noqa: PTH116 (a Path for each would double the time)
        if (known := self._listings.get(folder)) and known.changed == changed:
            return known
        listing = _Listing(changed if abs(time.time_ns() - changed) > _CLOCK_TICK_NS else None, [], [])
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name in _MARKS_OF_A_CACHE and folder != self._top:
                    return _Listing(listing.changed, [], [])
                if not entry.is_dir(follow_symlinks=False):
                    listing.files.extend([entry.path] if is_secret(entry.name) else [])
                elif self._enters(entry.name):
                    listing.folders.append(entry.path)
        return listing

    def _enters(self, name: str) -> bool:
        return name not in _LIBRARIES and not (self._nearby and (name.startswith(".") or name in _NO_PROJECTS))


_finder = lru_cache(maxsize=64)(_Finder)


def own_files(root: Path) -> list[Path]:
    """At any depth of the workspace, in ignored folders too, but not among installed libraries."""
    return _finder(root, False).files()


def nearby_files(root: Path, environ: Mapping[str, str]) -> list[Path]:
    """Where other projects usually are: beside the workspace, and in the home folder. The nearest come first."""
    tops = dict.fromkeys([root.parent, UserDirs.of(environ).user.resolve()])
    found = (file for top in tops if not _is_shared(top) for file in _finder(top, True).files())
    return [file for file in dict.fromkeys(found) if not file.is_relative_to(root)]


def foreign_files(root: Path, environ: Mapping[str, str]) -> list[Path]:
    """The real paths of the nearby files that hold a secret, and that this project's programs have no use for."""
    if not (found := [file for file in nearby_files(root, environ) if secrets_of(file)]):
        return []
    home = UserDirs.of(environ).user.resolve()
    above = (folder for folder in (root, *root.parents) if folder != home and os.path.lexists(folder / ".git"))
    project, linked = next(above, root), {file.resolve() for file in own_files(root) if file.is_symlink()}
    real = (file.resolve() for file in found if not root.is_relative_to(file.parent))  # dotenv looks upwards
    return [file for file in real if not file.is_relative_to(project) and file not in linked]


def secrets_of(file: Path) -> frozenset[Secret]:
    """Empty for what cannot be read. In a file without a secret file's name, only what is named as a secret counts."""
    try:
        status = file.stat()
    except OSError:
        return frozenset()
    if not stat.S_ISREG(status.st_mode) or (status.st_size > _SETTINGS_BYTES and not is_secret(file.name)):
        return frozenset()
    is_settled = abs(time.time_ns() - status.st_ctime_ns) > _CLOCK_TICK_NS
    return _read(file, status.st_size, status.st_mtime_ns, status.st_ctime_ns if is_settled else time.time_ns())


@lru_cache(maxsize=4096)
def _read(file: Path, *_version: int) -> frozenset[Secret]:
    text = text_of(file)
    return secrets_in(file.name, text) if "\0" not in text else frozenset()


def secrets_in(name: str, text: str) -> frozenset[Secret]:
    read = in_secret_file if is_secret(name) else in_settings
    return read(with_line_ends(text, "\n"))


def text_of(file: Path) -> str:
    """PowerShell saves UTF-16. Empty for what cannot be read."""
    try:
        if not file.is_file():
            return ""
        with file.open("rb") as stream:
            data = stream.read(limits.FILE_BYTES)
    except OSError:
        return ""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", "replace")


def files_among(paths: Iterable[Path]) -> list[Path]:
    """Those that are files, and the files directly in those that are folders."""
    found: list[Path] = []
    for path in paths:
        with suppress(OSError):
            found += path.iterdir() if stat.S_ISDIR(path.stat().st_mode) else [path]
    return found


def _is_shared(folder: Path) -> bool:
    """The top of the disk, or a folder like /tmp."""
    try:
        return folder == folder.parent or bool(folder.stat().st_mode & stat.S_ISVTX)
    except OSError:
        return True
