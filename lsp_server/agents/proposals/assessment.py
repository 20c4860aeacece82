"""Holds a ledger against a view as it is now. Every call here blocks on the disk."""

import os
from collections.abc import Iterable, Mapping, Sequence

from attrs import evolve, frozen

from lsp_server.drafts.buffers import Buffer
from lsp_server.drafts.files import File
from lsp_server.drafts.ledger import Entry, Ledger, by_path
from lsp_server.drafts.patches import Patch, identity, line_counts
from lsp_server.drafts.placing import Plan, as_they_fall, blocked, plan
from lsp_server.drafts.view import UserView, View, resolve
from lsp_server.protocol.types import HunkState, ProposalSummary, Verification

_STATE_OF_FIT: dict[str, HunkState] = {"clean": "pending", "conflict": "conflicted", "present": "applied"}
_PRECEDENCE: tuple[HunkState, ...] = ("conflicted", "pending", "applied")


@frozen
class Standing:
    """One file, and where some patches fall in it."""

    path: str
    current: File | None
    buffer: Buffer | None
    plan: Plan
    obstacle: str | None = None  # why nothing can land at this path


def standing(view: View, path: str, patches: Sequence[Patch]) -> Standing:
    try:
        if resolve(view, path, follow_last=False) != view.root / path:
            return Standing(path, None, None, blocked(patches), "a link now leads it elsewhere")
        current, buffer = view.read_with_buffer(path) if isinstance(view, UserView) else (view.read(path), None)
        real = view.root / path
        if current is None and isinstance(view, UserView) and real.is_dir() and any(fs for *_, fs in os.walk(real)):
            return Standing(path, None, None, blocked(patches), "a folder is in its place")
    except OSError as error:
        return Standing(path, None, None, blocked(patches), error.strerror)
    return Standing(path, current, buffer, plan(current, patches))


def standings(view: View, patches: Mapping[str, Sequence[Patch]]) -> dict[str, Standing]:
    """A folder whose files all go with these patches is no obstacle to a file in its place."""
    found = {path: standing(view, path, each) for path, each in patches.items()}
    going = {view.root / path for path, each in found.items() if each.current and each.plan.target is None}
    for path, each in found.items():
        if going and each.obstacle and (real := view.root / path).is_dir() and not real.is_symlink():
            inside = {real.joinpath(folder, name) for folder, _, names in os.walk(real) for name in names}
            if inside <= going:
                found[path] = Standing(path, None, None, plan(None, patches[path]))
    return found


def forward(entries: Iterable[Entry]) -> dict[str, list[Patch]]:
    return {path: [entry.forward for entry in group] for path, group in by_path(entries).items()}


def settled(ledger: Ledger, view: View) -> Ledger:
    """Takes note of each edit that the editor was sent and has come to show only since."""
    changed: list[Entry] = []
    for path, group in by_path(entry for entry in ledger.entries if entry.sent and entry.undo).items():
        if not (now := standing(view, path, [])).obstacle:
            for entry, placed in zip(group, as_they_fall(now.current, [e.next_step for e in group]), strict=True):
                if placed.fit == "present":
                    changed.append(undone(entry) if entry.decision else evolve(entry, decision="applied", sent=False))
    return ledger.with_entries(changed)


def undone(entry: Entry, again: Patch | None = None) -> Entry:
    """`again` takes the undo back. If a conflict was resolved by hand, that is not the agent's hunk."""
    restated = again if again and identity(again) == identity(entry.forward) else entry.restated
    return evolve(entry, decision=None, undo=None, batch=0, sent=False, past=False, restated=restated)


def hunk_states(ledger: Ledger, found: Mapping[str, Standing]) -> dict[str, HunkState]:
    """A hunk of a file that is not in `found` counts as pending."""
    states: dict[str, HunkState] = {entry.id: entry.decision or "pending" for entry in ledger.entries}
    for path, group in by_path(ledger.open).items():
        if path in found:
            states |= {e.id: _STATE_OF_FIT[p.fit] for e, p in zip(group, found[path].plan.placed, strict=True)}
    return states


def summary(ledger: Ledger, found: Mapping[str, Standing], verification: Verification | None) -> ProposalSummary | None:
    if not ledger.entries and not ledger.withheld:
        return None
    states, proposed = hunk_states(ledger, found), ledger.proposed
    present = {states[entry.id] for entry in proposed}
    state: HunkState = next((state for state in _PRECEDENCE if state in present), "rejected")
    added, removed = line_counts([entry.patch for entry in proposed])
    files = len({entry.path for entry in proposed})
    return ProposalSummary(state, files, added, removed, verification, ledger.revision, len(ledger.undoable))
