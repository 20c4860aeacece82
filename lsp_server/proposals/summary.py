"""The state of each hunk, and of a proposal as a whole."""

from collections.abc import Mapping

from lsp_server.drafts.file_merge import FileMerge
from lsp_server.drafts.hunk_set import HunkSet, by_path
from lsp_server.drafts.patches import line_counts
from lsp_server.protocol.types import HunkState, ProposalSummary, Verification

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
    added, removed = line_counts([entry.patch for entry in proposed])
    files = len({entry.path for entry in proposed})
    return ProposalSummary(state, files, added, removed, verification, hunk_set.revision, len(hunk_set.undoable))
