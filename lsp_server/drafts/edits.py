"""A change to some lines of a text."""

from collections.abc import Iterable, Sequence

from attrs import frozen

from lsp_server.drafts.diff import diff
from lsp_server.protocol.text import split_lines, usual_line_end


@frozen(cache_hash=True)
class Edit:
    """Replaces the lines from `start` up to `end`."""

    start: int
    end: int
    lines: tuple[str, ...]

    def collides(self, start: int, end: int) -> bool:
        """Neighbours do not collide. Two insertions at one point do, as their order is unknown."""
        return (self.start < end and start < self.end) or self.start == self.end == start == end


def edits_between(old: str, new: str) -> list[Edit]:
    new_lines = split_lines(new)
    spans = diff(split_lines(old), new_lines)
    return [Edit(span.start, span.end, tuple(new_lines[span.new_start : span.new_end])) for span in spans]


def line_after(line: int, edits: Iterable[Edit]) -> int:
    """Where a line is once these edits, which are in order, are made. One that they replace stays within its edit."""
    shift = 0
    for edit in edits:
        if line < edit.start:
            break
        if line < edit.end:
            return shift + min(line, edit.start + max(len(edit.lines) - 1, 0))
        shift += len(edit.lines) - (edit.end - edit.start)
    return line + shift


def apply_edits(text: str, edits: Iterable[Edit]) -> tuple[str, list[Edit]]:
    """The new text and, in the order of the file, the edits that take each one back."""
    lines, line_end = split_lines(text), usual_line_end(text) or "\n"
    result: list[str] = []
    inverses, done = [], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        result += lines[done : edit.start]
        inverses.append(Edit(len(result), len(result) + len(edit.lines), tuple(lines[edit.start : edit.end])))
        result += edit.lines
        done = edit.end
    result += lines[done:]
    seams = {index for each in inverses for index in range(each.start - 1, each.end) if 0 <= index < len(result) - 1}
    for index in sorted(seams):
        line = result[index]
        if line[-1] not in "\r\n":
            result[index] += line_end  # it was the last line, and no longer is
        elif line[-1] == "\r" and result[index + 1] == "\n":
            result[index + 1] = "\r\n"  # or the two ends would read as one, and a blank line be lost
    return "".join(result), inverses


def with_edits(lines: Sequence[str], start: int, end: int, edits: Iterable[Edit]) -> list[str]:
    """`lines[start:end]` after these edits, which are in order and lie within it."""
    result: list[str] = []
    for edit in edits:
        result += [*lines[start : edit.start], *edit.lines]
        start = edit.end
    return [*result, *lines[start:end]]
