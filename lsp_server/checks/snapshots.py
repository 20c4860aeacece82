"""Records the files that a check saw, and compares them with those of now. Every call blocks on the disk.

A file that is open or proposed is known by its content as it would land, so saving, applying and undoing change
nothing. Any other is known by its size and time, and is never read.
"""

import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from lsp_server.drafts import checkout, git
from lsp_server.drafts.draft import Change
from lsp_server.drafts.files import File
from lsp_server.drafts.ignore import IgnoreRules
from lsp_server.drafts.view import UserView, View
from lsp_server.store.records import Snapshot

_CLOCK_SLACK_NS = 2 * 10**9  # some file systems count in steps of two seconds


class FileScan:
    """One view at one moment. It walks the folder once at most, however many checks it is asked about."""

    def __init__(self, user: UserView, view: View, counts: Callable[[str], bool] = lambda _: True) -> None:
        self._counts = counts
        self._user = user
        self._view = view
        self._digests: dict[str, str] = {}

    def snapshot(self, changes: Mapping[str, Change], proposed: Iterable[str]) -> Snapshot:
        began, root = time.time_ns(), self._user.root
        opened = (path.relative_to(root).as_posix() for path in self._user.buffers.open if path.is_relative_to(root))
        paths = {*changes, *proposed, *self._unsaved, *filter(self._matters, opened)}
        return Snapshot(began, {path: self._content(path, changes) for path in paths}, self._others(paths))

    def contents_differ(self, then: Snapshot, changes: Mapping[str, Change]) -> bool:
        if any(path not in then.contents for path in (*self._unsaved, *changes)):
            return True
        return any(self._content(path, changes) != digest for path, digest in then.contents.items())

    def others_differ(self, then: Snapshot) -> bool:
        return self._others(then.contents) != then.others

    def may_differ(self, then: Snapshot, path: str) -> bool:
        """For one of the others, without a walk. An editor reports files that are merely opened, and ignored ones."""
        real = self._user.root / path
        if self._rules.ignores(path, real.is_dir()):
            return False
        try:
            return path in self._unsaved or real.lstat().st_ctime_ns > then.taken_ns - _CLOCK_SLACK_NS
        except OSError:
            return True

    def others_changed_since(self, earlier: "FileScan", then: Snapshot) -> set[str]:
        return {path for path, _ in self._stamps[0].items() ^ earlier._stamps[0].items()} - then.contents.keys()

    @cached_property
    def _rules(self) -> IgnoreRules:
        return IgnoreRules(self._user)

    @cached_property
    def _unsaved(self) -> set[str]:
        return set(filter(self._matters, self._view.overlay()))

    def _matters(self, path: str) -> bool:
        return self._counts(path) and not self._rules.ignores(path)

    def _content(self, path: str, changes: Mapping[str, Change]) -> str:
        if path in changes:
            return _digest(changes[path].new)
        if path not in self._digests:
            try:
                self._digests[path] = _digest(self._view.read(path))
            except OSError as error:
                self._digests[path] = f"error {error.errno}"
        return self._digests[path]

    def _others(self, known: Iterable[str]) -> str:
        stamps, total = self._stamps
        return f"{total - sum(stamps.get(path, 0) for path in known):x}"

    @cached_property
    def _stamps(self) -> tuple[dict[str, int], int]:
        stamps = dict(self._walk())
        return stamps, sum(stamps.values())

    def _walk(self) -> Iterator[tuple[str, int]]:
        folders, tracked = [""], _tracked(self._user.root)
        while folders:
            folder = folders.pop()
            with suppress(OSError), os.scandir(self._user.root / folder) as entries:
                for entry in entries:
                    path, is_folder = folder + entry.name, entry.is_dir(follow_symlinks=False)
                    if path not in tracked and self._rules.ignores(path, is_folder):
                        continue
                    if is_folder:
                        folders.append(f"{path}/")
                    elif self._counts(path):
                        yield path, _stamp(path, entry)


def _tracked(root: Path) -> set[str]:
    """Files and folders that no rule can ignore. Matching the rules would cost ten times the rest of the walk."""
    if not (found := git.repository(root)):
        return set()
    inside = "/".join(root.relative_to(found.top).parts)
    paths = {path[len(inside) + bool(inside) :] for path in checkout.index(found).below(inside)}
    folders = paths
    while folders := {path.rpartition("/")[0] for path in folders} - {""}:
        paths |= folders
    return paths


def _stamp(path: str, entry: os.DirEntry[str]) -> int:
    try:
        status = entry.stat(follow_symlinks=False)
    except OSError:
        return 0
    name = zlib.crc32(path.encode(errors="surrogatepass"))  # the hash of a string differs between processes
    return hash((name, status.st_size, status.st_mtime_ns, status.st_mode, status.st_ino))


def _digest(file: File | None) -> str:
    """An editor may change the line ends of the text that it is given."""
    if file is None:
        return ""
    return File(file.data.replace(b"\r\n", b"\n")).digest if file.is_text else file.digest
