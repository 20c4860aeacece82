"""An agent's hunks and what became of each. A draft can be rebuilt from it, so it is all that has to be stored."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from attrs import Factory, evolve, frozen

from lsp_server.drafts.draft import Change
from lsp_server.drafts.files import File
from lsp_server.drafts.merge import Edit
from lsp_server.drafts.patches import LinePatch, Patch, identity, patches_of
from lsp_server.drafts.placing import Plan, as_they_fall, carried, own_sides, plan
from lsp_server.drafts.scope import Scope
from lsp_server.drafts.view import View


@frozen
class Entry:
    id: str
    path: str
    patch: Patch
    decision: Literal["applied", "rejected"] | None = None
    undo: Patch | None = None  # None if it went into a parent's draft, and not to the user
    batch: int = 0  # which apply it came with
    sent: bool = False  # an edit that applies or undoes it is with the editor, and has not shown yet
    drafted: bool = True  # False if it conflicted when the draft was rebuilt, and so stayed out
    past: bool = False  # decided before the agent's latest work
    restated: Patch | None = None  # the patch, against the file as another of its hunks left it

    @property
    def forward(self) -> Patch:
        return self.restated or self.patch

    @property
    def next_step(self) -> Patch:
        """Back if it is applied, and else forward."""
        return self.undo if self.decision and self.undo else self.forward


def by_path(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    grouped: dict[str, list[Entry]] = {}
    for entry in entries:
        grouped.setdefault(entry.path, []).append(entry)
    return dict(sorted(grouped.items()))


@frozen
class Ledger:
    entries: tuple[Entry, ...] = ()
    withheld: dict[str, Change] = Factory(dict)
    revision: int = 0
    issued: int = 0  # hunk ids so far

    @property
    def open(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.decision is None]

    @property
    def undoable(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.decision == "applied" and entry.undo]

    @property
    def proposed(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.past] or list(self.entries)

    def with_entries(self, changed: Iterable[Entry]) -> "Ledger":
        known = {entry.id: entry for entry in changed}
        return evolve(self, entries=tuple(known.get(entry.id, entry) for entry in self.entries)) if known else self

    def marked(self, entries: Iterable[Entry], **fields: Any) -> "Ledger":
        return self.with_entries(evolve(entry, **fields) for entry in entries)

    def following(self, before: Mapping[str, Change], now: Mapping[str, Change], scope: Scope) -> "Ledger":
        """After the draft went from `before` to `now`. The scope is enforced here, whichever tool made the change."""
        touched = {path for path in before.keys() | now.keys() if before.get(path) != now.get(path)}
        if not touched:
            return self
        withheld = {path: change for path, change in self.withheld.items() if path not in touched}
        entries = [evolve(entry, past=True) for entry in self.entries if entry.decision]
        undecided, issued = by_path(self.open), self.issued
        for path in sorted(touched | undecided.keys()):
            earlier, change = undecided.get(path, []), now.get(path)
            if path not in touched:
                entries += earlier
                continue
            if change and not scope.allows(path):
                withheld[path] = change
                continue
            patches = patches_of(change) if change else []
            left_out = [entry for entry in earlier if not entry.drafted]
            entries += _not_superseded(left_out, change.base, patches) if change else left_out
            ids: dict[object, list[str]] = {}
            for entry in reversed(earlier):
                ids.setdefault(identity(entry.patch), []).extend([entry.id] * entry.drafted)
            for patch in patches:
                known = ids.get(identity(patch))
                issued += not known
                entries.append(Entry(known.pop() if known else f"h{issued}", path, patch))
        return Ledger(tuple(entries), withheld, self.revision + 1, issued)

    def redrafted(self, view: View) -> tuple["Ledger", dict[str, Change]]:
        """The undecided hunks over the view as it is now, as the changes of a draft."""
        changes: dict[str, Change] = {}
        entries: list[Entry] = []
        for path, group in by_path(self.open).items():
            try:
                current = view.read(path)
            except OSError:
                entries += (evolve(entry, drafted=False) for entry in group)
                continue
            planned = plan(current, [entry.forward for entry in group])
            entries += (evolve(e, drafted=p.fit == "clean") for e, p in zip(group, planned.placed, strict=True))
            if planned.target != current:
                changes[path] = Change(current, planned.target)
        withheld = {path: change for path, change in self.withheld.items() if _still_is(view, path, change.base)}
        return evolve(self.with_entries(entries), withheld=withheld), changes | withheld


def carried_past(current: File | None, landing: Plan, others: Sequence[Entry]) -> list[Entry]:
    """Undecided and undoable hunks of a file, once other hunks of it have landed or been undone."""
    ways = [entry.next_step for entry in others]
    return [
        evolve(entry, undo=patch) if entry.decision else evolve(entry, restated=patch)
        for entry, patch in zip(others, carried(current, landing, ways), strict=True)
        if patch
    ]


def forgetting(seen: Mapping[str, File | None], rejected: Iterable[Entry]) -> dict[str, File | None]:
    """What the agent believes once it is told that these hunks are gone, so that it can write them anew."""
    believed = dict(seen)
    for path, entries in by_path(rejected).items():
        for base, changed in own_sides([entry.patch for entry in entries]):
            if path in believed:
                back = plan(believed[path], patches_of(Change(changed, base)))
                believed[path] = base if back.conflicts else back.target
    return believed


def _not_superseded(conflicted: Sequence[Entry], base: File | None, patches: Sequence[Patch]) -> list[Entry]:
    """Without those whose place the agent has since rewritten."""

    def is_rewritten(place: Edit | None) -> bool:
        return any(
            not (place and isinstance(patch, LinePatch))
            or (patch.edit.start <= place.end and place.start <= patch.edit.end)
            for patch in patches
        )

    places = as_they_fall(base, [entry.forward for entry in conflicted])
    return [entry for entry, placed in zip(conflicted, places, strict=True) if not is_rewritten(placed.edit)]


def _still_is(view: View, path: str, file: File | None) -> bool:
    try:
        return view.read(path) == file
    except OSError:
        return False
