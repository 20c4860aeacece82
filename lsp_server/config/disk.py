"""Reads files and remembers their stamps, so that a result is reused only while they are unchanged."""

import os
import stat
import time
from collections import deque
from collections.abc import Mapping
from pathlib import Path

from lsp_server.config.faults import Unreadable
from lsp_server.protocol import limits

_SECOND = 10**9
_CLOCK_TICK = 20 * 10**6

Stamp = tuple[int, ...] | None


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)  # noqa: PTH116 (several times cheaper than through Path, and every spawn repeats it)
    except (OSError, ValueError):
        return None


def _stamp(status: os.stat_result | None) -> Stamp:
    return status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _check_size(size: int) -> None:
    if size > limits.CONFIG_FILE_BYTES:
        raise Unreadable(f"the file is larger than the limit of {limits.CONFIG_FILE_BYTES // limits.MIB} MiB")


def as_saved(text: str) -> str:
    """An editor's text, as it would be read back from a file."""
    _check_size(len(text))
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


class Disk:
    """One pass over the files that a result depends on."""

    def __init__(self, unsaved: Mapping[Path, str] | None = None) -> None:
        self._unsaved = unsaved or {}
        self._stamps: dict[str, Stamp] = {}
        self._present: dict[str, bool] = {}
        self._settled = True
        self._bytes = 0

    def unchanged(self) -> bool:
        return (
            self._settled
            and all(_stamp(_status(path)) == stamp for path, stamp in self._stamps.items())
            and all((_status(path) is not None) == present for path, present in self._present.items())
        )

    def exists(self, path: Path) -> bool:
        return self._present.setdefault(str(path), _status(str(path)) is not None)

    def read(self, path: Path) -> str | None:
        """None if there is no such file."""
        if path in self._unsaved:
            return as_saved(self._unsaved[path])
        status = self._watch(path)
        if status is None:
            if os.path.islink(path):  # noqa: PTH114 (Path.is_symlink raises where permission is lacking)
                raise Unreadable("the link leads to no file")
            return None
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("this is not a regular file")
        _check_size(status.st_size)
        self._bytes += status.st_size
        if self._bytes > limits.ROLE_FILES_BYTES:
            raise Unreadable(f"the files together pass the limit of {limits.ROLE_FILES_BYTES // limits.MIB} MiB")
        try:
            with path.open("rb") as file:
                return as_saved(file.read(limits.CONFIG_FILE_BYTES).decode())
        except UnicodeDecodeError as error:
            legible = as_saved(error.object.decode("ascii", "ignore").replace("\0", ""))
            raise Unreadable("the file is not UTF-8 text; save it as UTF-8", legible=legible) from None
        except OSError as error:
            raise Unreadable(f"the file cannot be read: {error.strerror}") from None

    def find(self, folder: Path, suffix: str, *, deep: bool) -> list[Path]:
        """Files by name, shallow ones first. Links are followed, each folder once."""
        found: list[Path] = []
        waiting, seen, entries = deque([folder]), set(), 0
        while waiting:
            status = self._watch(current := waiting.popleft())
            if status is None or (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            try:
                names = sorted(path for path in current.iterdir() if not path.name.startswith("."))
            except NotADirectoryError:
                continue
            except OSError as error:
                if current == folder:
                    raise Unreadable(f"the folder cannot be read: {error.strerror}") from None
                continue
            if (entries := entries + len(names)) > limits.ROLE_FOLDER_ENTRIES:
                raise Unreadable(f"the folder holds more than the limit of {limits.ROLE_FOLDER_ENTRIES} entries")
            for path in names:
                if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where permission is lacking)
                    waiting.extend([path] if deep else [])
                elif path.suffix.lower() == suffix:
                    found.append(path)
        return found

    def _watch(self, path: Path) -> os.stat_result | None:
        status = _status(str(path))
        self._stamps.setdefault(str(path), _stamp(status))
        if status:
            # A second write within one tick of the file system's clock would leave the stamp as it is.
            tick = _CLOCK_TICK if status.st_ctime_ns % _SECOND else 2 * _SECOND
            self._settled &= abs(time.time_ns() - status.st_ctime_ns) > tick
        return status
