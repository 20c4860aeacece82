"""Keeps "applied" true: it notes edits that showed late, and edits that were lost before they were saved. Blocks."""

from collections.abc import Sequence

from attrs import evolve

from lsp_server.drafts.file_merge import merge_file
from lsp_server.drafts.files import File, read_file
from lsp_server.drafts.hunk_set import DraftHunk, HunkSet, by_path
from lsp_server.drafts.patches import ModePatch, Patch, RenamePatch, identity
from lsp_server.drafts.rebase import Where, as_they_fall, plan
from lsp_server.drafts.renames import are_alike
from lsp_server.drafts.view import UserView, as_saved, has_unsaved_text
from lsp_server.store.owners import Owners


def settled(hunk_set: HunkSet, view: UserView, owners: Owners) -> HunkSet:
    hunk_set = _with_renames_done(hunk_set, view)
    changed: list[DraftHunk] = []
    for path, group in by_path(e for e in hunk_set.entries if e.unsaved_in or (e.sent and e.undo)).items():
        try:
            changed += _shown_since(view, path, [entry for entry in group if entry.sent and entry.undo], owners)
            changed += _saved_or_lost(view, path, [entry for entry in group if not entry.sent], owners)
        except OSError:
            continue
    return hunk_set.with_entries(changed)


def unsaved_in(view: UserView, path: str, owners: Owners) -> str | None:
    """Names the buffer, if it holds text that the disk lacks."""
    buffer = view.buffers.open.get(view.root / path)
    if not (buffer and has_unsaved_text(buffer, read_file(view.root / path))):
        return None
    owners.enrol()
    return f"{owners.me}/{buffer.session}"


def pending_again(entry: DraftHunk, again: Patch | None = None) -> DraftHunk:
    """It keeps its way back, in case it shows once more: an undo can be discarded, and a lost buffer restored.

    `again` takes an undo back. If a conflict was resolved by hand, that is not the agent's hunk.
    """
    restated = again if again and identity(again) == identity(entry.forward) else entry.restated
    return evolve(entry, decision=None, sent=bool(entry.undo), past=False, restated=restated, unsaved_in=None)


def _with_renames_done(hunk_set: HunkSet, view: UserView) -> HunkSet:
    """By an edit that was cut off, or by the user's own hand."""
    for entry in hunk_set.entries:
        is_awaited = entry.decision is None or (entry.sent and entry.decision == "applied")
        if is_awaited and isinstance(step := entry.next_step, RenamePatch):
            old, new = (merge_file(view, path, []) for path in (entry.path, step.new))
            if not (old.current or old.obstacle) and new.current and are_alike(step.base, new.current):
                done = pending_again(entry) if entry.decision else evolve(entry, decision="applied", sent=False)
                hunk_set = hunk_set.with_entries([done]).after_renames({entry.path: step.new})
    return hunk_set


def _shown_since(view: UserView, path: str, sent: Sequence[DraftHunk], owners: Owners) -> list[DraftHunk]:
    if not sent or (now := merge_file(view, path, [])).obstacle:
        return []
    places = as_they_fall(now.current, [entry.next_step for entry in sent], Where(view.root, path))
    return [
        pending_again(entry)
        if entry.decision
        else evolve(entry, decision="applied", sent=False, unsaved_in=unsaved_in(view, path, owners))
        for entry, placed in zip(sent, places, strict=True)
        if placed.fit == "present"
    ]


def _saved_or_lost(view: UserView, path: str, held: Sequence[DraftHunk], owners: Owners) -> list[DraftHunk]:
    changed: list[DraftHunk] = []
    here, buffer = Where(view.root, path), view.buffers.open.get(view.root / path)
    for holder in {entry.unsaved_in or "" for entry in held}:
        owner, _, session = holder.partition("/")
        is_ours = owner == owners.me
        if (buffer and buffer.session == int(session)) if is_ours else owners.is_alive(owner):
            continue
        group = [entry for entry in held if entry.unsaved_in == holder]
        on_disk = read_file(view.root / path)
        lost = _missing(on_disk, group, here)
        if is_ours and int(session) in view.buffers.ended:
            discarded = view.buffers.ended.get(int(session))
            lost = lost - _reverted(as_saved(discarded, on_disk), group, here) if discarded else set()
        restored = lost - _missing(view.read(path), group, here)  # as an editor restores unsaved tabs
        for entry in group:
            if entry.id in lost - restored:
                changed.append(pending_again(entry))
            else:
                changed.append(evolve(entry, unsaved_in=unsaved_in(view, path, owners) if entry.id in lost else None))
    return changed


def _missing(file: File | None, applied: Sequence[DraftHunk], where: Where) -> set[str]:
    """Those that the file does not surely have."""
    latest_first = sorted(applied, key=lambda entry: -entry.batch)
    back = plan(file, [entry.next_step for entry in latest_first], where).placed
    again = as_they_fall(file, [entry.forward for entry in latest_first], where)
    return {
        entry.id
        for entry, undone, redone in zip(latest_first, back, again, strict=True)
        if not (entry.undo and undone.fit == "clean") and redone.fit != "present"
    }


def _reverted(file: File | None, applied: Sequence[DraftHunk], where: Where) -> set[str]:
    """Those that the user had taken back by hand."""
    back = as_they_fall(file, [entry.next_step for entry in applied], where)
    pairs = zip(applied, back, strict=True)  # one that the user had typed has no way back, and is held as it is
    return {entry.id for entry, placed in pairs if placed.fit == ("present" if entry.undo else "clean")}


def lives_in_text(entry: DraftHunk) -> bool:
    """A rename or a mode is on disk at once, whatever becomes of a buffer."""
    return not isinstance(entry.patch, (RenamePatch, ModePatch))
