"""The smallest edits that turn one text into another."""

from os.path import commonprefix

from lsp_server.drafts.diff import diff
from lsp_server.protocol.edits import TextEdit
from lsp_server.protocol.positions import Encoding, position_after
from lsp_server.protocol.text import split_lines
from lsp_server.protocol.types import Range


def text_edits(old: str, new: str, encoding: Encoding) -> list[TextEdit]:
    """Unchanged starts and ends of lines are left alone, so that a cursor or a mark there stays put."""
    old_lines, new_lines = split_lines(old), split_lines(new)
    edits = []
    for span in diff(old_lines, new_lines):
        before, after = "".join(old_lines[span.start : span.end]), "".join(new_lines[span.new_start : span.new_end])
        head = len(commonprefix([before, after]))  # noqa: RUF071 (of characters, on purpose)
        head -= _splits_line_end(before, head) or _splits_line_end(after, head)
        tail = len(commonprefix([before[head:][::-1], after[head:][::-1]]))  # noqa: RUF071
        tail -= _splits_line_end(before, len(before) - tail) or _splits_line_end(after, len(after) - tail)
        start, end = (
            position_after(old_lines, span.start, before[:cut], encoding) for cut in (head, len(before) - tail)
        )
        edits.append(TextEdit(Range(start, end), after[head : len(after) - tail]))
    return edits


def _splits_line_end(text: str, cut: int) -> bool:
    return cut > 0 and text[cut - 1 : cut + 1] == "\r\n"
