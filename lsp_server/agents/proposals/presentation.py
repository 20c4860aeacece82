"""A proposal as a client or a parent sees it. Every call here may block on the disk."""

from collections.abc import Callable, Mapping, Sequence

from lsp_server.agents.proposals.assessment import Standing, hunk_states, standing
from lsp_server.agents.proposals.edits import operations, workspace_edit
from lsp_server.drafts.ledger import Entry, Ledger, by_path
from lsp_server.drafts.merge import Edit, apply_edits
from lsp_server.drafts.patches import FilePatch, shown, sides
from lsp_server.drafts.placing import Placed, own_sides
from lsp_server.drafts.positions import Encoding, line_range
from lsp_server.drafts.text import bare, readable, split_lines, usual_line_end
from lsp_server.drafts.unified import unified
from lsp_server.drafts.view import View
from lsp_server.protocol import limits
from lsp_server.protocol.methods import Preview
from lsp_server.protocol.types import FileKind, Hunk, HunkState, Proposal, ProposalFile, ProposalSummary


def diff_of(ledger: Ledger, found: Mapping[str, Standing]) -> str:
    """What would land. A conflicted or decided hunk is shown against its own base."""
    parts: list[str] = []
    for path, group in by_path(ledger.open).items():
        now = found[path]
        parts.append("" if now.obstacle else unified(path, now.current, now.plan.target))
        conflicted = [e for e, placed in zip(group, now.plan.placed, strict=True) if placed.fit == "conflict"]
        parts.append(_against_bases(conflicted))
    kept = [entry for entry in ledger.proposed if entry.decision != "rejected"]
    return "".join(parts) or _against_bases(kept or ledger.proposed)


def proposal_of(
    agent_id: str,
    ledger: Ledger,
    summary: ProposalSummary,
    found: Mapping[str, Standing],
    view: View,
    uri_of: Callable[[str], str],
    encoding: Encoding,
    error: str | None,
) -> Proposal:
    states = hunk_states(ledger, found)
    places = {
        entry.id: placed
        for path, group in by_path(ledger.open).items()
        for entry, placed in zip(group, found[path].plan.placed, strict=True)
    }

    def files(entries: Sequence[Entry]) -> tuple[ProposalFile, ...]:
        listed = []
        for path, group in by_path(entries).items():
            now = found.get(path)
            if decided := [entry for entry in group if entry.decision]:
                now = standing(view, path, [entry.undo or entry.patch for entry in decided])
                places.update((entry.id, placed) for entry, placed in zip(decided, now.plan.placed, strict=True))
            assert now
            lines = split_lines(shown(now.current))
            hunks, room = [], limits.FILE_BYTES  # in a rewritten file, each conflict could quote all of it
            for entry in group:
                hunks.append(_hunk(entry, states[entry.id], places[entry.id], lines, encoding, quotes=room > 0))
                room -= len(hunks[-1].current_text or "")
            hunks.sort(key=lambda hunk: hunk.range.start.line)
            listed.append(ProposalFile(path, uri_of(path), _kind(group), tuple(hunks)))
        return tuple(listed)

    proposed = {entry.id for entry in ledger.proposed}
    landing = [each for each in found.values() if not each.obstacle and each.plan.target != each.current]
    edit = workspace_edit([op for each in landing for op in operations(each, uri_of(each.path), encoding)])
    return Proposal(
        id=agent_id,
        revision=ledger.revision,
        state=summary.state,
        diff=diff_of(ledger, found),
        edit=edit,
        withheld=tuple(sorted(ledger.withheld)),
        verification=summary.verification,
        files=files(ledger.proposed),
        earlier=files([entry for entry in ledger.undoable if entry.id not in proposed]),
        error=error,
    )


def current_text(lines: Sequence[str], placed: Placed) -> str:
    return "".join(lines[placed.edit.start : placed.edit.end] if placed.edit else lines)


def preview_of(now: Standing, entries: Sequence[Entry]) -> Preview:
    current = None if now.current is None else shown(now.current)
    pairs = list(zip(entries, now.plan.placed, strict=True))
    if not now.plan.conflicts:
        return Preview(current, None if now.plan.target is None else shown(now.plan.target))
    text = current or ""
    lines, end = split_lines(text), usual_line_end(text) or "\n"
    edits: list[Edit] = []
    quoted = 0  # several conflicts may share the user's lines
    for entry, placed in sorted(pairs, key=lambda pair: pair[1].edit.start if pair[1].edit else 0):
        place = placed.edit or Edit(0, len(lines), ())
        if placed.fit == "conflict":
            unquoted, quoted = "".join(lines[max(place.start, quoted) : place.end]), max(place.end, quoted)
            yours, theirs = (_ended(side, end) for side in (unquoted, sides(entry.patch)[1]))
            marked = f"<<<<<<< yours{end}{yours}======={end}{theirs}>>>>>>> proposed{end}"
            place = Edit(place.start, place.end, tuple(split_lines(marked)))
        elif placed.fit == "present" or placed.edit is None:
            continue
        if edits and edits[-1].collides(place.start, place.end):
            last = edits.pop()
            place = Edit(last.start, max(last.end, place.end), last.lines + place.lines)
        edits.append(place)
    return Preview(current, readable(apply_edits(text, edits)[0]))


def _ended(text: str, end: str) -> str:
    return text + end if text and bare(text) == text else text


def _against_bases(entries: Sequence[Entry]) -> str:
    return "".join(
        unified(path, base, changed)
        for path, group in by_path(entries).items()
        for base, changed in own_sides([entry.patch for entry in group])
    )


def _kind(entries: Sequence[Entry]) -> FileKind:
    whole = next((entry.patch for entry in entries if isinstance(entry.patch, FilePatch)), None)
    return "modify" if whole is None else "delete" if whole.after is None else "modify" if whole.before else "create"


def _hunk(
    entry: Entry, state: HunkState, placed: Placed, lines: list[str], encoding: Encoding, *, quotes: bool
) -> Hunk:
    start, end = (placed.edit.start, placed.edit.end) if placed.edit else (0, len(lines))
    theirs = current_text(lines, placed) if quotes and state == "conflicted" else None
    return Hunk(entry.id, state, line_range(lines, start, end, encoding), *sides(entry.patch), theirs)
