"""Tells in which folders of a tree something has changed, so that nobody looks at the others. Calls may block.

It reads inotify itself, since the kernel has queued an event by the time that its change is done. A library that
watches in a thread could not say that it has told all.
"""

import sys
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from lsp_server.sandbox import disk

# On any other, such as NFS or WSL's view of Windows, a change can come without an event.
_LOCAL = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs", "overlay"}
_lock = threading.Lock()


class _Inotify:
    """One for the process, since a user gets only 128."""

    def __init__(self) -> None:
        from inotify_simple import INotify, flags

        self.instance = INotify(nonblocking=True)
        self.mask = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.MOVED_FROM | flags.MOVED_TO | flags.CREATE
        self.mask |= flags.DELETE | flags.DELETE_SELF | flags.MOVE_SELF | flags.ONLYDIR | flags.DONT_FOLLOW
        self.most = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // 3  # the editor needs them too
        self.watchers: dict[int, dict[FolderChanges, str]] = {}

    def deliver(self) -> None:
        from inotify_simple import flags

        while events := self.instance.read(timeout=0):
            for watch, mask, _, name in events:
                if mask & flags.Q_OVERFLOW:
                    for watcher in {watcher for watchers in self.watchers.values() for watcher in watchers}:
                        watcher.trees.add("")
                for watcher, folder in self.watchers.get(watch, {}).items():
                    watcher.folders.add(folder)
                    if mask & flags.ISDIR and name and not mask & flags.ATTRIB:
                        watcher.trees.add(disk.join(folder, name))
                    elif mask & flags.MOVE_SELF and not folder and watcher.is_bound_to_path:
                        watcher.trees.add("")
                if mask & flags.IGNORED:
                    self.watchers.pop(watch, None)


@cache
def _inotify() -> _Inotify | None:
    with suppress(OSError):
        return _Inotify() if sys.platform == "linux" else None
    return None


class FolderChanges:
    """A folder that cannot be watched counts as changed every time."""

    def __init__(self, top: Path, *, is_bound_to_path: bool) -> None:
        self.is_bound_to_path = is_bound_to_path  # so another folder may take the top's place
        self.folders: set[str] = set()
        self.trees: set[str] = set()  # folders that came, went or moved, with all in them
        self._unwatched: set[str] = set()
        with _lock:
            self._inotify = _inotify() if sys.platform == "linux" and _is_local(top) else None

    def watch(self, folder: str, real: str) -> None:
        with _lock, suppress(OSError):
            self._unwatched.add(folder)
            if (inotify := self._inotify) and len(inotify.watchers) < inotify.most:
                inotify.watchers.setdefault(inotify.instance.add_watch(real, inotify.mask), {})[self] = folder
                self._unwatched.discard(folder)

    def take(self, known: Collection[str]) -> set[str]:
        """Those of the known folders that may have changed since this was last asked."""
        with _lock:
            if self._inotify:
                self._inotify.deliver()
            folders, trees, self.folders, self.trees = self.folders | self._unwatched, self.trees, set(), set()
        if "" in trees:
            return set(known)
        if starts := tuple(f"{tree}/" for tree in trees if tree in known):
            folders.update(folder for folder in known if f"{folder}/".startswith(starts))
        return {folder for folder in folders if folder in known}

    def close(self) -> None:
        with _lock:
            for watch, watchers in list(self._inotify.watchers.items()) if self._inotify else ():
                if self._inotify and watchers.pop(self, None) is not None and not watchers:
                    del self._inotify.watchers[watch]
                    with suppress(OSError):
                        self._inotify.instance.rm_watch(watch)


def _is_local(top: Path) -> bool:
    mounts = disk.mounts()
    around = next((mounts[each] for each in (top, *top.parents) if each in mounts), "")
    return around in _LOCAL and all(kind in _LOCAL for point, kind in mounts.items() if top in point.parents)


@contextmanager
def noting_opened(files: Iterable[Path]) -> Iterator[set[Path]]:
    """On Linux, once the block has ended, the set has those that any process opened during it."""
    opened: set[Path] = set()
    if sys.platform != "linux" or not (files := list(files)):
        yield opened
        return
    from inotify_simple import INotify, flags

    with INotify(nonblocking=True) as instance:
        watches = {instance.add_watch(file, flags.OPEN): file for file in files if file.exists()}
        yield opened
        while events := instance.read(timeout=0):
            opened.update(watches[event.wd] for event in events if event.mask & flags.OPEN and not event.name)
