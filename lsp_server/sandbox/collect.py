"""Sorts what a command wrote into the draft's changes and its artifacts. Every call may block."""

import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from attrs import Factory, frozen

from lsp_server.drafts.draft import Change, Draft
from lsp_server.drafts.files import File, FileTooLarge, read_file
from lsp_server.protocol import limits
from lsp_server.sandbox import disk, reasons
from lsp_server.sandbox.artifacts import ArtifactFolder
from lsp_server.sandbox.layers import Layers
from lsp_server.sandbox.left_out import Obstacles, still_left_out
from lsp_server.sandbox.line_ends import with_line_ends_kept
from lsp_server.sandbox.strategy import Base, MountStrategy
from lsp_server.sandbox.view_after import ViewAfter
from lsp_server.sandbox.watch import FreeSpace

_REF = re.compile(r"(^|/)(refs/(heads|tags)/.+|reftable/.+)$")
# What the two halves of a move may have in common, best first.
_LIKENESSES: tuple[Callable[[str, int], object], ...] = (
    lambda path, size: (path.rpartition("/")[2], size),
    lambda path, size: size,
    lambda path, size: path.rpartition("/")[2],
)


@frozen
class Collected:
    changed: tuple[str, ...] = ()  # joined the draft
    withheld: tuple[str, ...] = ()  # of those, the ones outside the scope
    left_out: Mapping[str, str] = Factory(dict)  # what cannot land, with the reason
    line_ends_kept: tuple[str, ...] = ()
    ran_out_of_room: bool = False  # so nothing that it wrote was kept
    discarded: tuple[str, ...] = ()  # a reader's changes, and a job's to files that the draft changed meanwhile
    changed_refs: bool = False  # it made or moved a commit, branch or tag, which no proposal holds

    def __add__(self, later: "Collected") -> "Collected":
        return Collected(
            tuple(sorted({*self.changed, *later.changed})),
            tuple(sorted({*self.withheld, *later.withheld})),
            {**self.left_out, **later.left_out},
            tuple(sorted({*self.line_ends_kept, *later.line_ends_kept})),
            self.ran_out_of_room or later.ran_out_of_room,
            tuple(sorted({*self.discarded, *later.discarded})),
            self.changed_refs or later.changed_refs,
        )

    @property
    def too_large(self) -> tuple[str, ...]:
        return tuple(path for path, why in self.left_out.items() if why in (reasons.TOO_LARGE, reasons.TOO_MUCH))


class Collector:
    """Decides everything against the layers as they were, and only then changes them."""

    def __init__(self, draft: Draft, artifacts: ArtifactFolder, strategy: MountStrategy, after: ViewAfter) -> None:
        self._draft, self._artifacts, self._strategy, self._after = draft, artifacts, strategy, after
        self._layers: Layers = after.layers
        self._writes = after.writes
        self._above_proposed = {folder for path in self._layers.proposed for folder in disk.folders_above(path)}
        self._room = limits.COMMAND_CHANGED_BYTES
        self._work: dict[str, Path | None] = {}  # what is no output: each written file, or None for a deletion
        self._changes: dict[str, Change] = {}
        self._left_out = dict.fromkeys(self._writes.too_deep, reasons.TOO_DEEP)
        self._kept: list[str] = []
        self._dropped: list[str] = []
        self._hidden: list[str] = []

    def collect_output(self) -> Collected:
        """For an agent that only reads: what it built serves its next command, and all else goes."""
        self._sort()
        is_git = self._layers.is_in_git_folder
        self._kept, self._hidden = ([p for p in paths if not is_git(p)] for paths in (self._kept, self._hidden))
        self._writes.folders = [p for p in self._writes.folders if self._after.outputs.has(p, True) and not is_git(p)]
        self._carry_out()
        return Collected(discarded=tuple(sorted(self._work)))

    def collect(self, room: FreeSpace) -> Collected:
        self._sort()
        shown, now = self._layers.own_changes, self._draft.changes
        overtaken = sorted(path for path in self._work if shown.get(path) != now.get(path))
        for path in overtaken:
            del self._work[path]
        obstacles = Obstacles(self._after, self._work, self._draft.left_out)
        for path, reason in obstacles.held_back.items():
            self._set_aside(path, reason)
        for unit in self._units([path for path in self._work if path not in obstacles.held_back]):
            self._take(unit)
        if room.spoils(self._changes.values()):
            lost = reasons.by_folder(dict.fromkeys([*self._changes, *self._left_out], reasons.DISK_FULL))
            self._draft.left_out = {**self._draft.left_out, **lost}
            return Collected(left_out=lost, ran_out_of_room=True)
        restored = with_line_ends_kept(self._layers.root, self._changes)
        self._changes = {
            path: change for path, change in (self._changes | restored).items() if self._counts(path, change)
        }
        self._carry_out()
        left_out = reasons.by_folder(self._left_out)
        earlier = self._draft.left_out
        still = still_left_out(earlier, self._artifacts, self._after, self._changes)
        self._draft.left_out = still | left_out | obstacles.submodules
        left_out |= dict(obstacles.submodules.items() - earlier.items())
        changed = sorted(self._changes)
        withheld = (path for path in changed if path in self._draft.changes and not self._draft.scope.allows(path))
        touched = (path for path in (*self._kept, *self._hidden) if self._layers.is_in_git_folder(path))
        changed_refs = any(map(_REF.search, touched))
        return Collected(
            tuple(changed), tuple(withheld), left_out, tuple(sorted(restored)), False, tuple(overtaken), changed_refs
        )

    def _sort(self) -> None:
        for path in self._writes.removed:
            self._remove(path)
        for path in self._writes.files:
            self._write(path)
        self._remove_vanished()

    def _carry_out(self) -> None:
        self._draft.change_many(self._changes)
        for path in (*self._dropped, *self._changes):
            self._artifacts.discard(path)
        for path in self._hidden:
            self._artifacts.hide(path)
        for path in self._writes.folders:
            self._artifacts.keep_folder(path)
        for path in self._kept:
            self._artifacts.keep(path, self._writes.files[path])

    def _remove(self, top: str) -> None:
        entry = self._layers.entry(top)
        ahead = [(top, entry)] if entry else []
        for path, entry in ahead:
            counts = path in (self._above_proposed if entry.is_folder else self._layers.proposed)
            if not counts and self._layers.outputs.has(path, entry.is_folder):
                self._hide(path)
            elif entry.is_folder:
                self._dropped.append(path)
                ahead += [(disk.join(path, name), each) for name, each in self._layers.entries(path).items()]
            elif path in self._writes.files:
                continue
            elif entry.is_artifact:
                self._hide(path)
            else:
                self._work[path] = None

    def _remove_vanished(self) -> None:
        """Files that the command removed, and that the user has renamed or deleted meanwhile."""
        for path in self._writes.shown:
            if path not in self._work and self._layers.shows_disk(path) and self._after.is_removed(path):
                self._work[path] = None

    def _hide(self, path: str) -> None:
        self._dropped.append(path)
        own = self._artifacts
        others = [each for each in self._layers.artifacts if each is not own]
        below = disk.status_of(self._layers.root / path) or any(each.locate(path) for each in others)
        if below or not own.locate(path):
            self._hidden.append(path)

    def _write(self, path: str) -> None:
        entry = self._layers.entry(path)
        if entry and entry.is_folder:
            self._remove(path)
            entry = None
        # A new ignore rule does not swallow an edit to one of the user's files.
        counts = path in self._layers.proposed or (
            entry and not entry.is_artifact and not self._layers.outputs.has(path)
        )
        if counts or not self._after.outputs.has(path):
            self._work[path] = self._writes.files[path]
        else:
            self._kept.append(path)

    def _units(self, paths: list[str]) -> Iterator[list[str]]:
        """What a limit takes or leaves as one: a file, or both halves of what may be a move."""
        paths.sort(key=lambda path: (path.count("/"), path))  # a flood of files lies deep
        deleted = {path: self._size_before(path) for path in paths if not self._work[path]}
        written = {path: os.lstat(place).st_size for path in paths if (place := self._work[path])}
        sources: dict[str, str] = {}
        for key in _LIKENESSES:
            waiting: dict[object, list[str]] = {}
            for path, size in reversed(deleted.items()):
                waiting.setdefault(key(path, size), []).append(path)
            for path, size in written.items():
                if path not in sources and (alike := waiting.get(key(path, size))):
                    sources[path] = alike.pop()
                    del deleted[sources[path]]
        yield from ([path, sources[path]] if path in sources else [path] for path in written)
        yield from ([path] for path in deleted)

    def _size_before(self, path: str) -> int:
        entry = self._layers.entry(path)
        status = disk.status_of(entry.real) if entry and entry.real else None
        return len(entry.file.data) if entry and entry.file else status.st_size if status else -1

    def _take(self, unit: list[str]) -> None:
        is_full = self._room < 0 or len(self._changes) >= limits.COMMAND_CHANGED_FILES
        arrived = None  # a moved file's old bytes may be nowhere else
        for path in unit:
            if is_full and self._layers.proposed.isdisjoint(unit):
                self._set_aside(path, reasons.TOO_MUCH)
                continue
            try:
                new = _read_own(written) if (written := self._work[path]) else None
                shows_disk = self._layers.shows_disk(path)
                base = self._strategy.base(path, new) if shows_disk else Base(self._layers.read(path))
                if arrived and not base.is_known:
                    base = self._strategy.base(path, arrived)
                arrived = new
            except OSError as error:
                self._set_aside(path, reasons.TOO_LARGE if isinstance(error, FileTooLarge) else reasons.UNREADABLE)
                continue
            if self._counts(path, change := Change(base.file, new, not base.is_known)):
                self._changes[path] = change
                self._room -= sum(len(file.data) for file in (base.file, new) if file)

    def _counts(self, path: str, change: Change) -> bool:
        """An artifact that is written again may now be proposed, though its bytes are the same."""
        return change.base != change.new or bool((entry := self._layers.entry(path)) and entry.is_artifact)

    def _set_aside(self, path: str, reason: str | None) -> None:
        """The draft shows it as the command left it, and it is not proposed."""
        self._kept.append(path) if self._work[path] else self._hide(path)
        if reason:
            self._left_out[path] = reason


def _read_own(written: Path) -> File | None:
    try:
        return read_file(written)
    except PermissionError:
        mode = written.lstat().st_mode
        written.chmod(stat.S_IMODE(mode) | stat.S_IRUSR)
        return File(written.read_bytes(), mode)
