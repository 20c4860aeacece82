"""A proposal as a client or a parent sees it. Every call here may block on the disk."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from lsp_server.drafts.edits import Edit, apply_edits
from lsp_server.drafts.file_merge import FileMerge, merge_file
from lsp_server.drafts.hunk_set import DraftHunk, HunkSet, by_path, names_of
from lsp_server.drafts.patches import FilePatch, Patch, RenamePatch, line_counts, shown, sides
from lsp_server.drafts.rebase import Placed, own_sides
from lsp_server.drafts.unified import unified
from lsp_server.drafts.view import View
from lsp_server.proposals.edits import file_edits
from lsp_server.protocol import limits
from lsp_server.protocol.edits import FileEdit, RenameFile, workspace_edit
from lsp_server.protocol.methods import Preview
from lsp_server.protocol.positions import Encoding, line_range
from lsp_server.protocol.text import bare, readable, split_lines, usual_line_end
from lsp_server.protocol.types import (
    FileKind,
    Hunk,
    HunkState,
    LeftOut,
    Proposal,
    ProposalFile,
    ProposalSummary,
    Verification,
)

_STATE_OF_FIT: dict[str, HunkState] = {"clean": "pending", "conflict": "conflicted", "present": "applied"}
_PRECEDENCE: tuple[HunkState, ...] = ("conflicted", "pending", "applied")


def hunk_states(hunk_set: HunkSet, found: Mapping[str, FileMerge]) -> dict[str, HunkState]:
    """A hunk of a file that is not in `found` counts as pending."""
    states: dict[str, HunkState] = {entry.id: entry.decision or "pending" for entry in hunk_set.entries}
    for path, group in by_path(hunk_set.open if found else ()).items():
        if path in found:
            states |= {e.id: _STATE_OF_FIT[p.fit] for e, p in zip(group, found[path].plan.placed, strict=True)}
    return states


def summary(
    hunk_set: HunkSet, found: Mapping[str, FileMerge], verification: Verification | None
) -> ProposalSummary | None:
    if not (hunk_set.entries or hunk_set.withheld or hunk_set.left_out):
        return None
    states, proposed = hunk_states(hunk_set, found), hunk_set.proposed
    present = {states[entry.id] for entry in proposed}
    state: HunkState = next((state for state in _PRECEDENCE if state in present), "rejected")
    undecided = [entry for entry in proposed if states[entry.id] in ("pending", "conflicted")]
    counted = undecided or [entry for entry in proposed if states[entry.id] == state]
    added, removed = line_counts([patch for group in by_path(counted).values() for patch in _outcomes(group)])
    files = len({entry.path for entry in counted})
    return ProposalSummary(state, files, added, removed, verification, hunk_set.revision, len(hunk_set.undoable))


def diff_of(hunk_set: HunkSet, found: Mapping[str, FileMerge], *, exact: bool = False) -> str:
    """What would land. A conflicted or decided hunk is shown against its own base."""
    parts: list[str] = []
    for path, group in by_path(hunk_set.open).items():
        now = found[path]
        parts.append(
            "" if now.obstacle else unified(path, now.current, now.plan.target, now.plan.new_path, exact=exact)
        )
        conflicted = [e for e, placed in zip(group, now.plan.placed, strict=True) if placed.fit == "conflict"]
        parts.append(_against_bases(conflicted, exact))
    kept = [entry for entry in hunk_set.proposed if entry.decision != "rejected"]
    return "".join(parts) or _against_bases(kept or hunk_set.proposed, exact)


def proposal_of(
    agent_id: str,
    hunk_set: HunkSet,
    summary: ProposalSummary,
    found: Mapping[str, FileMerge],
    view: View,
    uri_of: Callable[[str], str],
    encoding: Encoding,
) -> Proposal:
    states = hunk_states(hunk_set, found)
    places = {
        entry.id: placed
        for path, group in by_path(hunk_set.open).items()
        for entry, placed in zip(group, found[path].plan.placed, strict=True)
    }

    def files(entries: Sequence[DraftHunk]) -> tuple[ProposalFile, ...]:
        listed = []
        for path, group in by_path(entries).items():
            now = found.get(path)
            if decided := [entry for entry in group if entry.decision]:
                now = merge_file(view, path, [entry.undo or entry.patch for entry in decided])
                places.update((entry.id, placed) for entry, placed in zip(decided, now.plan.placed, strict=True))
            assert now
            lines = split_lines(shown(now.current))
            hunks, room = [], limits.FILE_BYTES  # in a rewritten file, each conflict could quote all of it
            for entry in group:
                hunks.append(_hunk(entry, states[entry.id], places[entry.id], lines, encoding, quotes=room > 0))
                room -= 0 if (theirs := hunks[-1].current_text) is None else len(theirs) + 2 * len(hunks[-1].new_text)
            hunks.sort(key=lambda hunk: (not hunk.renames, hunk.range.start.line))
            old, new = names_of(group)
            renamed = (old, uri_of(old)) if old != new else ()
            listed.append(ProposalFile(new, uri_of(new), "rename" if renamed else _kind(group), tuple(hunks), *renamed))
        return tuple(sorted(listed, key=lambda file: file.path))

    proposed = {entry.id for entry in hunk_set.proposed}
    return Proposal(
        id=agent_id,
        revision=hunk_set.revision,
        state=summary.state,
        diff=diff_of(hunk_set, found),
        edit=workspace_edit([part for each in found.values() for part in _parts(each, uri_of, encoding)]),
        withheld=tuple(sorted(hunk_set.withheld)),
        verification=summary.verification,
        files=files(hunk_set.proposed),
        earlier=files([entry for entry in hunk_set.undoable if entry.id not in proposed]),
        left_out=tuple(LeftOut(readable(path), why) for path, why in sorted(hunk_set.left_out.items())),
    )


def _parts(step: FileMerge, uri_of: Callable[[str], str], encoding: Encoding) -> Iterator[FileEdit]:
    if not step.obstacle and step.plan.target != step.current:
        yield from file_edits(step, uri_of(step.path), encoding)
    if step.plan.new_path:
        yield RenameFile(uri_of(step.path), uri_of(step.plan.new_path))


def current_text(entry: DraftHunk, lines: Sequence[str], placed: Placed) -> str:
    return "".join(lines[slice(*_lines_of(entry, lines, placed))])


def _lines_of(entry: DraftHunk, lines: Sequence[str], placed: Placed) -> tuple[int, int]:
    if placed.edit:
        return placed.edit.start, placed.edit.end
    return 0, 0 if isinstance(entry.patch, RenamePatch) else len(lines)


def preview_of(now: FileMerge, entries: Sequence[DraftHunk]) -> Preview:
    current = None if now.current is None else shown(now.current)
    pairs = [pair for pair in zip(entries, now.plan.placed, strict=True) if not isinstance(pair[0].patch, RenamePatch)]
    if now.obstacle is None and all(placed.fit != "conflict" for _, placed in pairs):
        return Preview(current, None if now.plan.target is None else shown(now.plan.target))
    text = current or ""
    lines, end = split_lines(text), usual_line_end(text) or "\n"
    edits: list[Edit] = []
    disputed: set[Edit] = set()
    quoted = 0  # several conflicts may share the user's lines
    for entry, placed in sorted(pairs, key=lambda pair: pair[1].edit.start if pair[1].edit else 0):
        place = placed.edit or Edit(0, len(lines), ())
        if placed.fit == "conflict" and placed.edit and place in disputed:
            continue  # hunks that share lines share their conflict
        if placed.fit == "conflict":
            disputed.add(place)
            unquoted, quoted = "".join(lines[max(place.start, quoted) : place.end]), max(place.end, quoted)
            proposed = "".join(place.lines) if placed.edit else sides(entry.patch)[1]
            yours, theirs = (_ended(side, end) for side in (unquoted, proposed))
            marked = f"<<<<<<< yours{end}{yours}======={end}{theirs}>>>>>>> proposed{end}"
            place = Edit(place.start, place.end, tuple(split_lines(marked)))
        elif placed.fit == "present" or placed.edit is None or place in edits[-1:]:
            continue
        if edits and edits[-1].collides(place.start, place.end):
            last = edits.pop()
            place = Edit(last.start, max(last.end, place.end), last.lines + place.lines)
        edits.append(place)
    return Preview(current, readable(apply_edits(text, edits)[0]))


def _ended(text: str, end: str) -> str:
    return text + end if text and bare(text) == text else text


def _against_bases(entries: Sequence[DraftHunk], exact: bool) -> str:
    parts = []
    for group in by_path(entries).values():
        old, new = names_of(group)
        for base, changed in own_sides(_outcomes(group)):
            parts.append(unified(old, base, changed, new, exact=exact))
            old = new
    return "".join(parts)


def _outcomes(group: Sequence[DraftHunk]) -> list[Patch]:
    """Of one file. Hunks that landed as one edit count once."""
    if len(group) == 1:  # the usual case, where hashing the patch would be most of the work
        return [group[0].outcome]
    return list(dict.fromkeys(entry.outcome for entry in group))


def _kind(entries: Sequence[DraftHunk]) -> FileKind:
    whole = next((patch for patch in _outcomes(entries) if isinstance(patch, FilePatch)), None)
    return "modify" if whole is None else "delete" if whole.after is None else "modify" if whole.before else "create"


def _hunk(
    entry: DraftHunk, state: HunkState, placed: Placed, lines: list[str], encoding: Encoding, *, quotes: bool
) -> Hunk:
    span = line_range(lines, *_lines_of(entry, lines, placed), encoding)
    theirs = current_text(entry, lines, placed) if quotes and state == "conflicted" else None
    old, new = sides(entry.outcome) if theirs is None else placed.sides(entry.patch)
    return Hunk(entry.id, state, span, old, new, theirs, isinstance(entry.patch, RenamePatch) or None)
