"""Among repeated lines an insertion or a deletion could lie in several places."""

from collections.abc import Sequence

from lsp_server.drafts.edits import Edit
from lsp_server.protocol.text import bare_lines


def reaches(base: Sequence[str], edits: Sequence[Edit]) -> list[tuple[int, int]]:
    """For each of the edits, which are in order, the lines of the base over which it could slide."""
    tops, bottoms = [0, *(edit.end for edit in edits)], [*(edit.start for edit in edits[1:]), len(base)]
    return [_reach(base, *each) for each in zip(edits, tops, bottoms, strict=False)]


def _reach(base: Sequence[str], edit: Edit, top: int, bottom: int) -> tuple[int, int]:
    start, end = edit.start, edit.end
    if (start == end) != bool(edit.lines):
        return start, end
    moving = bare_lines(edit.lines) or base[start:end]
    while start > top and base[start - 1] == moving[(start - edit.start - 1) % len(moving)]:
        start -= 1
    while end < bottom and base[end] == moving[(end - edit.end) % len(moving)]:
        end += 1
    return start, end
