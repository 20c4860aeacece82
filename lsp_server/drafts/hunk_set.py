"""An agent's hunks and what became of each. A draft can be rebuilt from them, so they are all that is stored."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

from attrs import Factory, evolve, frozen

from lsp_server.drafts.draft import Change
from lsp_server.drafts.file_merge import FileMerge, merge_files
from lsp_server.drafts.files import File
from lsp_server.drafts.patches import FilePatch, LinePatch, Patch, RenamePatch, opposite, patches_of, sides
from lsp_server.drafts.rebase import Where, carried, own_sides, plan
from lsp_server.drafts.renames import moved
from lsp_server.drafts.view import View


@frozen
class DraftHunk:
    """One change of the agent's, and what has become of it."""

    id: str
    path: str  # where the user has the file now, so the old path until a rename has landed
    patch: Patch
    decision: Literal["applied", "rejected"] | None = None
    undo: Patch | None = None  # None if it went into a parent's draft, and not to the user
    batch: int = 0  # which apply it came with
    sent: bool = False  # an edit that applies or undoes it may yet show in the editor
    drafted: bool = True  # False if it conflicted when the draft was rebuilt, and so stayed out
    past: bool = False  # decided before the agent's latest work
    restated: Patch | None = None  # the patch, against the file as another of its hunks left it
    unsaved_in: str | None = None  # the process and the buffer's session that alone hold it
    branch: str | None = None  # on which it was applied

    @property
    def forward(self) -> Patch:
        return self.restated or self.patch

    @property
    def outcome(self) -> Patch:
        """What landed, if that is not the agent's own change, as after a conflict. Else the patch."""
        if self.decision == "applied" and isinstance(self.undo, (LinePatch, FilePatch)):
            return self.patch if sides(self.undo)[::-1] == sides(self.patch) else opposite(self.undo)
        return self.patch

    @property
    def next_step(self) -> Patch:
        """Back if it is applied, and else forward."""
        return self.undo if self.decision and self.undo else self.forward


def by_path(entries: Iterable[DraftHunk]) -> dict[str, list[DraftHunk]]:
    grouped: dict[str, list[DraftHunk]] = {}
    for entry in entries:
        grouped.setdefault(entry.path, []).append(entry)
    return dict(sorted(grouped.items()))


def forward(entries: Iterable[DraftHunk]) -> dict[str, list[Patch]]:
    return {path: [entry.forward for entry in group] for path, group in by_path(entries).items()}


def names_of(group: Sequence[DraftHunk]) -> tuple[str, str]:
    """The old and the new path of one file's hunks. They differ only for a rename."""
    kept = [entry for entry in group if entry.decision != "rejected"] or group
    for entry in reversed(kept):
        if isinstance(entry.patch, RenamePatch):
            return (entry.patch.old, entry.path) if entry.decision == "applied" else (entry.path, entry.patch.new)
    return group[0].path, group[0].path


@frozen
class HunkSet:
    entries: tuple[DraftHunk, ...] = ()
    withheld: dict[str, Change] = Factory(dict)  # in the draft, but not proposed
    revision: int = 0
    issued: int = 0  # hunk ids so far
    left_out: dict[str, str] = Factory(dict)  # paths whose change cannot land, each with the reason

    @cached_property
    def open(self) -> list[DraftHunk]:
        return [entry for entry in self.entries if entry.decision is None]

    @property
    def undoable(self) -> list[DraftHunk]:
        return [entry for entry in self.entries if entry.decision == "applied" and entry.undo]

    @property
    def proposed(self) -> list[DraftHunk]:
        return [entry for entry in self.entries if not entry.past] or list(self.entries)

    @cached_property
    def has_unsaved(self) -> bool:
        return any(entry.unsaved_in for entry in self.entries)

    def with_entries(self, changed: Iterable[DraftHunk]) -> "HunkSet":
        known = {entry.id: entry for entry in changed}
        return evolve(self, entries=tuple(known.get(entry.id, entry) for entry in self.entries)) if known else self

    def marked(self, entries: Iterable[DraftHunk], **fields: Any) -> "HunkSet":
        return self.with_entries(evolve(entry, **fields) for entry in entries)

    def with_outdated_taken(self, view: View, paths: Iterable[str]) -> "HunkSet":
        """These withheld changes as hunks, where the user has changed the file since and no draft can hold them."""
        taken = sorted(path for path in paths if not still_is(view, path, self.withheld[path].base))
        patches = [(path, patch) for path in taken for patch in patches_of(self.withheld[path])]
        new = (DraftHunk(f"h{number}", *pair) for number, pair in enumerate(patches, self.issued + 1))
        withheld = {path: change for path, change in self.withheld.items() if path not in taken}
        counts = self.revision + bool(taken), self.issued + len(patches)
        return HunkSet((*self.entries, *new), withheld, *counts, self.left_out)

    def after_renames(self, renames: Mapping[str, str]) -> "HunkSet":
        """Hunks go along with their files, which are now at these new paths."""
        return self.with_entries(evolve(e, path=renames[e.path]) for e in self.entries if e.path in renames)

    def after_move(self, old: str, new: str) -> "HunkSet":
        """After the user moved a file or a folder. Into a folder go the agent's new files too."""

        def followed(entry: DraftHunk) -> DraftHunk:
            patch = entry.patch
            if isinstance(patch, RenamePatch) and patch.new != old:
                patch = evolve(patch, new=moved(patch.new, old, new))
            entry = evolve(entry, path=moved(entry.path, old, new), patch=patch)
            is_done = entry.decision is None and isinstance(patch, RenamePatch) and patch.new == entry.path
            return evolve(entry, decision="applied", sent=False) if is_done else entry

        return self.with_entries(after for entry in self.entries if (after := followed(entry)) != entry)

    def redrafted(self, view: View) -> tuple["HunkSet", dict[str, Change]]:
        """The undecided hunks over the view as it is now, as the changes of a draft."""
        return self.laid_out(view, merge_files(view, forward(self.open)))

    def laid_out(self, view: View, found: Mapping[str, FileMerge]) -> tuple["HunkSet", dict[str, Change]]:
        changes: dict[str, Change] = {}
        entries: list[DraftHunk] = []
        for path, group in by_path(self.open).items():
            fits = (placed.fit == "clean" for placed in found[path].plan.placed)
            entries += (evolve(e, drafted=fit) for e, fit in zip(group, fits, strict=True) if e.drafted != fit)
            changes |= found[path].changes
        withheld = {path: change for path, change in self.withheld.items() if still_is(view, path, change.base)}
        return evolve(self.with_entries(entries), withheld=withheld), changes | withheld


def carried_past(landing: FileMerge, others: Sequence[DraftHunk], where: Where) -> list[DraftHunk]:
    """Undecided and undoable hunks of a file, once other hunks of it have landed or been undone."""
    ways = [entry.next_step for entry in others]
    return [
        evolve(entry, undo=patch) if entry.decision else evolve(entry, restated=patch)
        for entry, patch in zip(others, carried(landing.current, landing.plan, ways, where), strict=True)
        if patch
    ]


def forgetting(seen: Mapping[str, File | None], rejected: Iterable[DraftHunk]) -> dict[str, File | None]:
    """What the agent believes once it is told that these hunks are gone, so that it can write them anew."""
    believed = dict(seen)
    for path, entries in by_path(rejected).items():
        if (new_path := names_of(entries)[1]) != path and new_path in believed:
            believed[path], believed[new_path] = believed[new_path], None
        for base, changed in own_sides([entry.patch for entry in entries if entry.drafted]):
            if path in believed:
                back = plan(believed[path], patches_of(Change(changed, base)))
                believed[path] = base if back.conflicts else back.target
    return believed


def still_is(view: View, path: str, file: File | None) -> bool:
    try:
        return view.read(path) == file
    except OSError:
        return False
