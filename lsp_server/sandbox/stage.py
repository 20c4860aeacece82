"""Real folders that show a draft to a command, and what the command did to them. Every call may block."""

import os
import stat
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from attrs import Factory, define, frozen

from lsp_server.drafts.files import File
from lsp_server.sandbox import disk
from lsp_server.sandbox.layers import Layers


@frozen
class Mount:
    """What belongs at the workspace's path."""

    root: Path
    sources: Sequence[Path]  # lowest first
    writable: bool
    upper: Path | None = None  # takes the writes, with `work`; without it they go to the one source
    work: Path | None = None
    lent: Sequence[Path] = ()  # parts of the real workspace that show through, read-only


@define
class Writes:
    """Removals came first: a path may be removed and then written."""

    removed: list[str] = Factory(list)  # files, or folders with all in them
    files: dict[str, Path] = Factory(dict)
    folders: list[str] = Factory(list)  # made or emptied, so that no written file implies them
    rewritten: set[str] = Factory(set)  # files that are known to have been there before


class Stage(Protocol):
    def prepare(self, layers: Layers, *, writable: bool) -> Mount: ...

    def writes(self) -> Writes: ...

    def clear(self, writes: Writes) -> None:
        """Drops what is left of the writes."""


class Stamps:
    """Writes files so that no two versions share a second: Python would take one's bytecode for the other's."""

    def __init__(self) -> None:
        self._latest: dict[str, int] = {}

    def note(self, path: str, real: str | Path) -> None:
        if (status := disk.status_of(real)) and status.st_mtime < time.time() + 60:
            self._latest[path] = max(self._latest.get(path, 0), int(status.st_mtime))

    def write(self, layers: Layers, path: str, file: File, place: Path) -> None:
        if file.is_link:
            place.symlink_to(os.fsdecode(file.data))
            return
        place.write_bytes(file.data)
        place.chmod(stat.S_IMODE(file.mode))
        saved = layers.root / path
        self.note(path, saved)
        if path in layers.pinned and (status := disk.status_of(saved)):
            os.utime(place, ns=(status.st_atime_ns, status.st_mtime_ns))
        else:
            moment = max(time.time(), self._latest.get(path, 0) + 1)
            os.utime(place, (moment, moment))
            self._latest[path] = int(moment)
