"""Tells a model what the user has changed under it, and where the two of them clash."""

from collections.abc import Collection, Iterable, Mapping

from lsp_server.drafts.draft import Draft
from lsp_server.drafts.file_merge import FileMerge
from lsp_server.drafts.hunk_set import DraftHunk, HunkSet, by_path
from lsp_server.drafts.patches import FilePatch, RenamePatch, shown
from lsp_server.drafts.rebase import Placed
from lsp_server.drafts.secrets import is_secret
from lsp_server.drafts.unified import unified
from lsp_server.protocol.text import split_lines
from lsp_server.protocol.visible import cut_middle, one_line, some, ticks_around

_SIDE_CHARACTERS = 2000
_DIFF_CHARACTERS = 4000  # of all files together
_MOST_CONFLICTS = 8


def conflicts_in_words(hunk_set: HunkSet, found: Mapping[str, FileMerge], among: Collection[str]) -> list[str]:
    """Both sides of each of these hunks that conflicts."""
    clashing = [
        (entry, placed, found[path])
        for path, group in by_path(hunk_set.open).items()
        for entry, placed in zip(group, found[path].plan.placed, strict=True)
        if placed.fit == "conflict" and entry.id in among
    ]
    rest = dict.fromkeys(entry.path for entry, _, _ in clashing[_MOST_CONFLICTS:])
    more = [f"More of your changes conflict, in {one_line(', '.join(rest), 500)}."] if rest else []
    return [*(_conflict(*each) for each in clashing[:_MOST_CONFLICTS]), *more]


def decisions_in_words(hunk_set: HunkSet) -> str:
    """What has become of its changes, by file. Empty if nothing is decided."""
    words = {"applied": "Applied", "rejected": "Rejected, and gone from your draft", None: "Not decided yet"}
    groups, parts = by_path(hunk_set.entries), list[str]()
    for decision, label in words.items():
        counts = (
            (path, sum(each.decision == decision for each in group), len(group)) for path, group in groups.items()
        )
        named = [
            path if count == total else f"{path} ({count} of {total} changes)" for path, count, total in counts if count
        ]
        parts += [f"{label}: {some(named, 30)}."] if named and (decision or parts) else []
    return " ".join(["Your changes were reviewed.", *parts]) if parts else ""


def changes_in_words(draft: Draft, paths: Iterable[str]) -> list[str]:
    """How these files differ from what the model believes. Blocks.

    It does not count as having seen them, since it may still rewrite one from memory.
    """
    told, unshown, room = [], [], _DIFF_CHARACTERS
    for path in sorted(paths):
        try:
            now = draft.read(path)
        except OSError:
            continue
        if (believed := draft.seen.get(path, now)) == now:
            continue
        if now is None:
            told.append(f"{one_line(path, 200)} is gone: it was deleted or moved.")
        elif (diff := unified(path, believed, now).partition("\n@@")[2]) and len(diff) <= room and not is_secret(path):
            told.append(f"{one_line(path, 200)} now differs from what you last saw or wrote:\n{_fenced('@@' + diff)}")
            room -= len(diff)
        else:
            unshown.append(path)
    if unshown:
        told.append(f"These have changed since you saw them, so read them again: {one_line(', '.join(unshown), 1000)}.")
    return told


def _conflict(entry: DraftHunk, placed: Placed, now: FileMerge) -> str:
    path, patch = one_line(entry.path, 200), entry.patch
    if why := now.obstacle or (isinstance(patch, RenamePatch) and now.rename_obstacle):
        return f"Your change to {path} conflicts: {one_line(why, 300)}."
    if now.current is None:
        return f"Your change to {path} conflicts: the user has deleted or moved the file."
    if isinstance(patch, FilePatch) or not placed.edit or is_secret(entry.path):
        what = "deletion of" if isinstance(patch, FilePatch) and patch.after is None else "change to"
        return f"Your {what} {path} conflicts: the user has changed the file. Read it again."
    theirs = "".join(split_lines(shown(now.current))[placed.edit.start : placed.edit.end])
    old, new, theirs = (_fenced(cut_middle(side, _SIDE_CHARACTERS)) for side in (*placed.sides(patch), theirs))
    return (
        f"Your change to {path} conflicts at line {placed.edit.start + 1}. You replaced\n{old}\n"
        f"with\n{new}\nbut the user now has\n{theirs}"
    )


def _fenced(text: str) -> str:
    fence = ticks_around(text)
    return f"{fence}\n{text.rstrip()}\n{fence}" if text.strip() else "(nothing)"
