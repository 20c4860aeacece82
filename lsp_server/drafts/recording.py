"""Turns what changed in a draft into hunks. The scope is enforced here, whichever tool made the change."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from pathlib import PurePosixPath

from attrs import evolve

from lsp_server.drafts.draft import Change, Draft
from lsp_server.drafts.edits import Edit
from lsp_server.drafts.files import File
from lsp_server.drafts.hunk_set import DraftHunk, HunkSet, by_path
from lsp_server.drafts.patches import FilePatch, LinePatch, Patch, RenamePatch, identity, patches_of
from lsp_server.drafts.rebase import as_they_fall
from lsp_server.drafts.renames import find_renames, find_replacements, nests


def touched_paths(before: Mapping[str, Change], now: Mapping[str, Change]) -> set[str]:
    changed = {path for path, change in now.items() if before.get(path) is not change and before.get(path) != change}
    return changed | (before.keys() - now.keys())


def recorded(
    hunk_set: HunkSet, before: Mapping[str, Change], draft: Draft, conflicts: Mapping[str, Sequence[Patch]]
) -> HunkSet:
    """After the draft went on from `before`. `conflicts` are changes of the agent's that could not go into it."""
    if touched := touched_paths(before, draft.changes) | conflicts.keys():
        return _Recording(hunk_set, draft, conflicts, touched).result()
    return hunk_set if draft.left_out == hunk_set.left_out else evolve(hunk_set, left_out=dict(draft.left_out))


class _Recording:
    def __init__(
        self, hunk_set: HunkSet, draft: Draft, conflicts: Mapping[str, Sequence[Patch]], touched: set[str]
    ) -> None:
        self._hunk_set, self._draft, self._changes, self._conflicts = hunk_set, draft, draft.changes, conflicts
        self._kept_out = by_path(entry for entry in hunk_set.open if not entry.drafted)
        self._issued = hunk_set.issued
        self._left_out = dict(draft.left_out)
        self._renames: dict[str, str] = {}
        whole = set()
        for entry in hunk_set.open:
            if isinstance(entry.patch, LinePatch) or not entry.drafted:
                continue
            if isinstance(entry.patch, FilePatch) and entry.patch.before and entry.patch.after:
                whole.add(entry.path)
            elif isinstance(entry.patch, RenamePatch):
                ends = {entry.path, entry.patch.new}
                touched |= ends if not touched.isdisjoint(ends) else set()
                if self._deleted(entry.path) and self._created(entry.patch.new):
                    self._renames[entry.path] = entry.patch.new  # however much it is edited afterwards
        self._touched = touched
        self._suspects = touched | whole | hunk_set.withheld.keys()  # another file may have taken their places
        self._replaced = find_replacements(self._changes, self._suspects)
        self._withheld = {path: change for path, change in hunk_set.withheld.items() if path not in touched}

    def result(self) -> HunkSet:
        for path in self._touched:
            if (change := self._changes.get(path)) and not self._draft.scope.allows(path):
                self._withheld[path] = change
            elif path in self._hunk_set.withheld:
                self._left_out.pop(path, None)
        self._pair_deletions()
        entries = [
            entry if entry.past else evolve(entry, past=True) for entry in self._hunk_set.entries if entry.decision
        ]
        redone = {path for path in self._touched if self._draft.scope.allows(path)}
        earlier = by_path(entry for entry in self._hunk_set.open if entry.path in redone)
        undecided = [entry for entry in self._hunk_set.open if entry.path not in redone]
        for path in sorted(redone - set(self._renames.values()) - self._withheld.keys()):
            undecided += self._hunks_of(path, earlier.get(path, ()))
        entries += sorted(undecided, key=attrgetter("path"))
        return HunkSet(tuple(entries), self._withheld, self._hunk_set.revision + 1, self._issued, self._left_out)

    def _pair_deletions(self) -> None:
        """A file that leaves its path is half of a rename, or half of a move that cannot land, or just deleted."""
        allows, paths = self._draft.scope.allows, {path for path, each in self._changes.items() if each.new is None}
        paths.update(self._conflicts, self._kept_out)
        gone = {path: file for path in paths - self._renames.keys() if (file := self._deleted(path)) and allows(path)}
        displaced = {
            path: each.base
            for path in self._suspects
            if (each := self._changes.get(path))
            and each.base
            and (path in self._replaced or _becomes_link(each))
            and allows(path)
        }
        if not (left := gone | displaced):
            return
        sources = set(self._replaced.values())
        unplaced = {path: file for path, file in left.items() if path not in sources}
        free = self._changes.keys() - self._withheld.keys() - set(self._renames.values())
        for old, new in find_renames(unplaced, {path: file for path in free if (file := self._created(path))}).items():
            del unplaced[old]
            if old in gone and not nests(old, new):
                self._renames[old] = new
                self._touched |= {old, new}
        places = self._places_beyond_reach(unplaced)
        for path in left:
            if path in places and path in self._changes:
                what = "deletion" if path in gone else "replacement"
                self._withheld[path] = self._changes[path]
                self._left_out[path] = f"its {what} is withheld, since it moved to {places[path]}"
                self._touched.add(path)
            elif self._withheld.pop(path, None):
                self._left_out.pop(path, None)
                self._touched.add(path)

    def _places_beyond_reach(self, files: Mapping[str, File]) -> dict[str, str]:
        """For each file that went where nothing lands, that place and why."""
        allows, artifacts = self._draft.scope.allows, self._draft.artifacts
        outside = {path: change.new for path, change in self._withheld.items() if change.new and not allows(path)}
        moved_out = find_renames(files, outside)
        by_name = {PurePosixPath(path).name: path for path in outside if self._created(path)}
        places = {}
        for path, file in files.items():
            if place := moved_out.get(path) or by_name.get(PurePosixPath(path).name):
                places[path] = f"{place}, which is outside the scope"
            elif artifacts and (place := artifacts.copy_of(path, file)):
                places[path] = f"{place}, which is ignored or past a limit"
        stuck = [*outside, *places]
        for place in stuck:
            if (source := self._replaced.get(place)) and source not in places:
                places[source] = f"{place}, which is {'withheld' if allows(place) else 'outside the scope'}"
                stuck.append(source)
        return places

    def _deleted(self, path: str) -> File | None:
        """The file as the agent deleted it, even if that conflicts."""
        if (change := self._changes.get(path)) and change.new is None:
            return change.base
        kept_out = [entry.patch for entry in self._kept_out.get(path, ())]
        return next(filter(None, map(_deletes, [*self._conflicts.get(path, ()), *kept_out])), None)

    def _created(self, path: str) -> File | None:
        change = self._changes.get(path)
        return change.new if change and change.base is None else None

    def _hunks_of(self, path: str, earlier: Sequence[DraftHunk]) -> list[DraftHunk]:
        change = self._changes.get(path)
        base, patches = (change.base, patches_of(change)) if change else (None, [])
        if change and patches and (path in self._replaced or any(map(_replaces_whole, earlier))):
            patches = [FilePatch(base, change.new)]  # by lines, typing would land in what is now another file
        conflicts = list(self._conflicts.get(path, ()))
        kept_out = [entry for entry in earlier if not entry.drafted]
        if (new_path := self._renames.get(path)) and (old := self._deleted(path)):
            new = self._created(new_path)
            renaming = [RenamePatch(path, new_path, old), *(patches_of(Change(old, new)) if new != old else ())]
            if change and change.new is None:
                patches = renaming
            else:  # the draft still has the old file, and is laid out anew
                conflicts = [patch for patch in conflicts if not _deletes(patch)] + renaming
                kept_out = [entry for entry in kept_out if not _deletes(entry.patch)]
        ids: dict[object, list[str]] = {}
        for entry in reversed(earlier):
            ids.setdefault(identity(entry.patch), []).extend([entry.id] if entry.drafted else [])
        fresh = [patch for patch in patches if not (ids.get(identity(patch)) or isinstance(patch, RenamePatch))]
        again = {identity(patch) for patch in (*conflicts, *patches)}
        kept_out = _not_superseded([entry for entry in kept_out if identity(entry.patch) not in again], base, fresh)
        drafted = [DraftHunk(self._id(ids.get(identity(patch))), path, patch) for patch in patches]
        return [*kept_out, *drafted, *(DraftHunk(self._id(None), path, patch, drafted=False) for patch in conflicts)]

    def _id(self, known: list[str] | None) -> str:
        self._issued += not known
        return known.pop() if known else f"h{self._issued}"


def _deletes(patch: Patch) -> File | None:
    """Not where the base is unknown: a rename made from that would undo what the user has changed."""
    return patch.before if isinstance(patch, FilePatch) and not (patch.after or patch.base_unknown) else None


def _becomes_link(change: Change) -> bool:
    return bool(change.base and change.new and change.new.is_link and not change.base.is_link)


def _replaces_whole(entry: DraftHunk) -> bool:
    patch = entry.patch
    return entry.drafted and isinstance(patch, FilePatch) and all(f and f.is_text for f in (patch.before, patch.after))


def _not_superseded(conflicted: Sequence[DraftHunk], base: File | None, patches: Sequence[Patch]) -> list[DraftHunk]:
    """Without those whose place the agent has since rewritten."""

    def is_rewritten(place: Edit | None) -> bool:
        return any(
            not (place and isinstance(patch, LinePatch))
            or (patch.edit.start <= place.end and place.start <= patch.edit.end)
            for patch in patches
        )

    places = as_they_fall(base, [entry.forward for entry in conflicted])
    return [entry for entry, placed in zip(conflicted, places, strict=True) if not is_rewritten(placed.edit)]
