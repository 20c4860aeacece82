"""The times of the files that a draft holds in memory, by which tools judge their caches. Every call may block."""

import os
import sys
import time
from pathlib import Path

from lsp_server.drafts.files import File
from lsp_server.sandbox import disk
from lsp_server.sandbox.layers import Layers
from lsp_server.sandbox.outputs import is_installed

_SECOND = 10**9
_CLOCK_SLACK = 20 * 10**6  # a file's time may lag by a tick of the kernel
_MOST_SEARCHED = 200_000


class Stamps:
    """A version is newer than all that was built from another one, by the user too, and is never in the future."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[File | None, int]] = {}  # of those that commands saw differ from the disk's
        self._sizes: dict[str, dict[int, dict[int, str]]] = {}  # by second and size, each version's digest
        self._searched = self._oldest = self._ready = 0

    @property
    def altered(self) -> list[str]:
        return list(self._latest)

    def begin(self, layers: Layers, *, is_worth_keeping: bool) -> None:
        """Before a command. New times cost a rebuild, so where that matters they come only after the user's own."""
        since, self._searched = self._searched, time.time_ns()
        if self._latest and (not is_worth_keeping or _has_newer_output(layers, since - _CLOCK_SLACK)):
            self._oldest = time.time_ns()

    def stamp(self, layers: Layers, path: str, file: File, place: Path) -> None:
        saved = disk.status_of(layers.root / path)
        if file.is_link:
            return
        if path in layers.pinned and saved:
            moment = saved.st_mtime_ns
        else:
            known, moment = self._latest.get(path, (None, 0))
            if known != file or moment < self._oldest or (saved and moment < saved.st_mtime_ns < time.time_ns()):
                moment = time.time_ns()
                while self._is_taken(path, file, moment, saved):
                    moment = self._ready = max((moment // _SECOND + 1) * _SECOND, self._ready)
                self._note(path, file, moment)
        if place.lstat().st_mtime_ns != moment:
            os.utime(place, ns=(moment, moment))

    def wait(self) -> None:
        """Until the newest time has come, or make warns of it."""
        if (seconds := (self._ready + _CLOCK_SLACK - time.time_ns()) / _SECOND) > 0:
            time.sleep(min(seconds, 2))

    def note_change(self, layers: Layers, path: str, file: File | None, written: Path | None) -> None:
        """A command's own write keeps its time where that will do, so that what it built stays fresh."""
        self._latest[path] = None, 0
        if file and written and (status := disk.status_of(written)):
            moment, saved = status.st_mtime_ns, disk.status_of(layers.root / path)
            is_new = layers.started_ns - _CLOCK_SLACK <= moment <= time.time_ns()
            if is_new and not self._is_taken(path, file, moment, saved):
                self._note(path, file, max(moment, self._oldest))

    def _note(self, path: str, file: File, moment: int) -> None:
        self._latest[path] = file, moment
        self._sizes.setdefault(path, {}).setdefault(moment // _SECOND, {})[_size(len(file.data))] = file.digest

    def _is_taken(self, path: str, file: File, moment: int, saved: os.stat_result | None) -> bool:
        """Python tells versions apart by their second and size."""
        second, size = moment // _SECOND, _size(len(file.data))
        if saved and (saved.st_mtime_ns // _SECOND, _size(saved.st_size)) == (second, size):
            return True
        return self._sizes.get(path, {}).get(second, {}).get(size, file.digest) != file.digest


def _size(size: int) -> int:
    return 0 if sys.platform == "darwin" else size  # its make goes by the second alone


def _has_newer_output(layers: Layers, since: int) -> bool:
    folders, count = [""], 0
    for folder in folders:
        for entry in disk.listing(layers.root / folder):
            path, count = disk.join(folder, entry.name), count + 1
            if entry.is_dir(follow_symlinks=False):
                folders += [] if entry.name == ".git" or is_installed(f"{entry.name}/") else [path]
            elif (status := disk.status_of(entry.path)) and status.st_mtime_ns > since and layers.outputs.has(path):
                return True
        if count > _MOST_SEARCHED:
            return True
    return False
