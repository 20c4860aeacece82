"""Finds where a deleted file went, among the files that are kept but never proposed. Every call may block."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath

from lsp_server.drafts.files import File, read_file
from lsp_server.drafts.view import View
from lsp_server.protocol import limits
from lsp_server.sandbox import disk
from lsp_server.sandbox.outputs import is_installed

_BUILT = re.compile(r"(^|/)(_?build|dist|out|target|bin|obj|lib|public|_?site|www|coverage|\.next|\.nuxt|\.output)/")
_PACKED = re.compile(r"\.(gz|bz2|xz|zst|lz4|lzma|br|Z|zip|7z|gpg|age|enc)$")
_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tbz2|txz|tar\.\w+)$")
_MOST_COMPARED = 200
_MOST_MEMBERS = 20_000


class Destinations:
    """The kept files at one moment. When in doubt it names one, since that only withholds a deletion."""

    def __init__(self, kept: Path) -> None:
        self._kept = kept
        self._by_name: dict[str, list[str]] = {}
        self._by_size: dict[int, list[str]] = {}
        folders = [""]
        for folder in folders:
            installed = is_installed(f"{folder}/")
            for entry in disk.listing(kept / folder):
                path = disk.join(folder, entry.name)
                if entry.is_dir(follow_symlinks=False):
                    folders += [path] if entry.name != ".git" else []
                    continue
                for name in {entry.name, _PACKED.sub("", entry.name)}:
                    self._by_name.setdefault(name, []).append(path)
                if not installed and (status := disk.status_of(entry.path)):
                    self._by_size.setdefault(status.st_size, []).append(path)

    def of(self, path: str, file: File, view: View) -> str | None:
        name = path.rpartition("/")[2]
        same_size = self._by_size.get(len(file.data), ()) if file.data else ()
        for each in (*self._by_name.get(name, ()), *(each for each in same_size if self._data(each) == file.data)):
            if each != path and not self._is_product(each, path, file, view):
                return each
        return self._members.get(name) or next(self._edited_copies(file), None)

    def _is_product(self, copy: str, path: str, file: File, view: View) -> bool:
        """An installer's file, or one of a build's copies of a folder whose other files stay."""
        if is_installed(copy):
            return not self._has_its_time(copy, view.root / path)
        if not _BUILT.search(copy):
            return False
        moved = self._has_its_time(copy, view.root / path)
        if not (moved or _PACKED.search(copy) or _resembles(file.data, self._data(copy))):
            return True
        for ours, theirs in zip(PurePosixPath(copy).parents[:-1], PurePosixPath(path).parents, strict=False):
            for entry in islice(disk.listing(self._kept / ours), _MOST_COMPARED):
                if (source := (theirs / entry.name).as_posix()) != path and _stays(view, source):
                    # A move keeps a file's time. That tells it from a build, unless the build keeps times too.
                    return not moved or self._has_its_time(f"{ours}/{entry.name}", view.root / source)
            if ours.name != theirs.name:
                break
        return False

    def _has_its_time(self, copy: str, original: Path) -> bool:
        ours, theirs = disk.status_of(self._kept / copy), disk.status_of(original)
        return bool(ours and theirs and (ours.st_mtime_ns, ours.st_size) == (theirs.st_mtime_ns, theirs.st_size))

    def _edited_copies(self, file: File) -> Iterator[str]:
        size = len(file.data)
        near = (path for other, path in self._placed if size / 2 <= other <= size * 2)
        return (path for path in islice(near, _MOST_COMPARED) if _resembles(file.data, self._data(path)))

    @cached_property
    def _placed(self) -> list[tuple[int, str]]:
        """What no build or installer is likely to have made, with its size."""
        return [(size, path) for size, paths in self._by_size.items() for path in paths if not _BUILT.search(path)]

    @cached_property
    def _members(self) -> dict[str, str]:
        """The archive that holds a file of each name."""
        archives = (path for _, path in self._placed if _ARCHIVE.search(path))
        return {name.rpartition("/")[2]: path for path in archives for name in _names_in(self._kept / path)}

    def _data(self, path: str) -> bytes:
        with suppress(OSError):
            if file := read_file(self._kept / path):
                return file.data
        return b""


def _stays(view: View, path: str) -> bool:
    try:
        return view.read(path) is not None
    except OSError:
        return True


def _resembles(original: bytes, other: bytes) -> bool:
    """Whether most of the original is there, line for line."""
    if original == other:
        return True
    lines, others = ({line.strip() for line in data.splitlines()} for data in (original, other))
    return 2 * sum(map(len, lines & others)) > sum(map(len, lines))


def _names_in(archive: Path) -> list[str]:
    import tarfile
    import zipfile

    names: list[str] = []
    with suppress(Exception):  # each format and each compression has errors of its own
        if not stat.S_ISREG(os.lstat(archive).st_mode):
            return []
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                return zipped.namelist()
        with tarfile.open(archive) as tarred:
            for member in islice(tarred, _MOST_MEMBERS):
                names.append(member.name)
                if member.offset_data + member.size > limits.COMMAND_CHANGED_BYTES:
                    break
    return names
