"""The times of the files that a draft holds in memory, by which tools judge their caches. Every call may block."""

import os
import time
from pathlib import Path

from lsp_server.drafts.files import File
from lsp_server.sandbox import disk
from lsp_server.sandbox.layers import Layers

_SECOND = 10**9


class Stamps:
    """Each version of a file gets a later second than the one before: Python and make would miss it otherwise."""

    def __init__(self) -> None:
        self.altered: set[str] = set()  # commands have seen another version of these than the disk's
        self._latest: dict[str, int] = {}
        self._as_left: dict[str, tuple[File | None, int]] = {}

    def note_change(self, layers: Layers, path: str, file: File | None, written: Path | None) -> None:
        """A command's own write keeps its time where that is late enough, so that what it built stays fresh."""
        self.altered.add(path)
        self._note(path, layers.root / path)
        if written and (moment := self._note(path, written)):
            self._as_left[path] = file, moment

    def write(self, layers: Layers, path: str, file: File, place: Path) -> None:
        disk.write(place, file)
        if file.is_link:
            return
        saved = layers.root / path
        saved_since = self._note(path, saved)
        if path in layers.pinned and (status := disk.status_of(saved)):
            os.utime(place, ns=(status.st_atime_ns, status.st_mtime_ns))
            return
        left, moment = self._as_left.pop(path, (None, 0))
        if left != file or saved_since:
            moment = max(time.time_ns(), (self._latest.get(path, 0) + 1) * _SECOND)
        os.utime(place, ns=(moment, moment))
        self._latest[path] = moment // _SECOND
        self.altered.add(path)

    def _note(self, path: str, real: Path) -> int | None:
        """Its time, if that is in a later second than any version's so far."""
        status = disk.status_of(real)
        if not (status and self._latest.get(path, 0) < status.st_mtime_ns // _SECOND < time.time() + 60):
            return None
        self._latest[path] = status.st_mtime_ns // _SECOND
        return status.st_mtime_ns
