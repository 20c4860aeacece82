"""The three-way merge: places changes that were made against one text on a text that has moved on since.

Lines are matched without their ends, since an editor may show other line ends than the disk has.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Literal

from attrs import frozen

from lsp_server.drafts.diff import Span, diff
from lsp_server.drafts.text import bare, bare_lines, line_ends, split_lines, usual_line_end, with_line_ends

Fit = Literal["clean", "conflict", "present"]


@frozen
class Edit:
    """Replaces the lines from `start` up to `end`."""

    start: int
    end: int
    lines: tuple[str, ...]

    def collides(self, start: int, end: int) -> bool:
        """Neighbours do not collide. Two insertions at one point do, as their order is unknown."""
        return (self.start < end and start < self.end) or self.start == self.end == start == end


@frozen
class Placement:
    """`edit` is against the current text. If the change is `present`, it spans the lines that show it."""

    fit: Fit
    edit: Edit


def edits_between(old: str, new: str) -> list[Edit]:
    new_lines = split_lines(new)
    spans = diff(split_lines(old), new_lines)
    return [Edit(span.start, span.end, tuple(new_lines[span.new_start : span.new_end])) for span in spans]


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
    for index in range(len(result) - 1):
        line = result[index]
        if line[-1] not in "\r\n":
            result[index] += line_end  # it was the last line, and no longer is
        elif line[-1] == "\r" and result[index + 1] == "\n":
            result[index + 1] = "\r\n"  # or the two ends would read as one, and a blank line be lost
    return "".join(result), inverses


class Drift:
    """How `current` differs from `base`."""

    def __init__(self, base: str, current: str) -> None:
        self._base, self._current = split_lines(base), split_lines(current)
        self._bare_base, self._bare_current = bare_lines(self._base), bare_lines(self._current)
        old_ends, new_ends = list(line_ends(base)), list(line_ends(current))
        self._spans = [] if base == current else diff(self._bare_base, self._bare_current)
        if self._spans and max(len(old_ends), len(new_ends)) > 1:
            self._spans = min(self._spans_by_exact_lines(), self._spans, key=_size)
        self._parts: dict[Span, list[Span]] = {}
        self._ends = [span.end for span in self._spans]
        self._new_line_end = new_ends[0] if len(new_ends) == 1 and new_ends != old_ends else None

    @cached_property
    def _known_lines(self) -> set[str]:
        return set(self._bare_current)

    def _spans_by_exact_lines(self) -> list[Span]:
        """Where line ends are mixed, they tell repeated lines apart."""
        return [
            Span(start + inner.start, start + inner.end, new_start + inner.new_start, new_start + inner.new_end)
            for start, end, new_start, new_end in diff(self._base, self._current)
            for inner in diff(self._bare_base[start:end], self._bare_current[new_start:new_end])
        ]

    def place(self, edit: Edit) -> Placement:
        first = last = bisect_left(self._ends, edit.start)
        while last < len(self._spans) and self._spans[last].start <= edit.end:
            last += 1
        near = self._spans[first:last]
        shift = self._spans[first - 1].new_end - self._spans[first - 1].end if first else 0
        lines = edit.lines
        if self._new_line_end:
            lines = tuple(with_line_ends(line, self._new_line_end) for line in lines)
        colliding = [span for span in near if edit.collides(span.start, span.end)]
        if near and (shown := self._shown(edit, near, shift, surely_changed=bool(colliding))):
            return Placement("present", Edit(*shown, lines))
        for span in near:
            if span not in colliding and span.end <= edit.start:
                shift = span.new_end - span.end
        if colliding:
            return Placement("conflict", Edit(*self._disputed(edit, colliding[0], colliding[-1], shift), lines))
        return self._clean(edit, Edit(edit.start + shift, edit.end + shift, lines))

    def _disputed(self, edit: Edit, first: Span, last: Span, shift: int) -> tuple[int, int]:
        """As few lines as can be told, since resolving the conflict replaces them."""
        start = self._within(first, edit.start, is_start=True) if first.start < edit.start else edit.start + shift
        end = (
            self._within(last, edit.end, is_start=False) if edit.end < last.end else last.new_end + edit.end - last.end
        )
        return start, max(start, end)

    def _within(self, span: Span, line: int, *, is_start: bool) -> int:
        """Where a line of a changed stretch is now, going by the lines that differ only in their spacing."""
        if span not in self._parts:
            sides = self._bare_base[span.start : span.end], self._bare_current[span.new_start : span.new_end]
            self._parts[span] = diff(*(["".join(each.split()) for each in side] for side in sides))
        parts, line = self._parts[span], line - span.start
        above = bisect_left(parts, (line, line + is_start))
        start, end, new_start, new_end = parts[above - 1] if above else Span(0, 0, 0, 0)
        if line < end and end - start != new_end - new_start:
            return span.new_start + (new_start if is_start else new_end)
        return span.new_start + new_end + line - end

    def _clean(self, original: Edit, edit: Edit) -> Placement:
        old, now = self._base[original.start : original.end], self._current[edit.start : edit.end]
        if now and tuple(now) == edit.lines:
            return Placement("present", edit)  # a change of line ends only
        if old and edit.lines and _is_ended(old[-1]) != _is_ended(now[-1]):
            # The user added or removed the final newline, and that stays.
            last = bare(edit.lines[-1]) + now[-1][len(bare(now[-1])) :]
            edit = Edit(edit.start, edit.end, (*edit.lines[:-1], last or edit.lines[-1]))
        return Placement("clean", edit)

    def _shown(self, edit: Edit, near: list[Span], shift: int, *, surely_changed: bool) -> tuple[int, int] | None:
        """Where the current text already has the edit's lines, if it does."""
        if not self._known_lines.issuperset(bare_lines(edit.lines)):
            return None  # spares a diff for each hunk of a file that was reformatted
        start, end = min(edit.start, near[0].start), max(edit.end, near[-1].end)
        now = self._bare_current[start + shift : near[-1].new_end + end - near[-1].end]
        before, new = self._bare_base[start : edit.start], bare_lines(edit.lines)
        rest = diff([*before, *new, *self._bare_base[edit.end : end]], now)
        region = Edit(len(before), len(before) + len(new), ())
        if any(region.collides(span.start, span.end) for span in rest):
            return None
        if not surely_changed and _size(rest) >= _size(near):
            return None
        at = start + shift + region.start
        at += sum(s.new_end - s.new_start - (s.end - s.start) for s in rest if s.end <= region.start)
        return at, at + len(new)


def place_edits(base: str, current: str, edits: Sequence[Edit], path: str) -> list[Placement]:
    """Where each of the edits, which are against `base`, falls in `current`. `path` tells the language.

    Clean placements never collide, but edits that have come to share lines all get one equal edit, to be applied once.
    """
    drift = Drift(base, current)
    placements = [drift.place(edit) for edit in edits]
    last: Edit | None = None
    for n, placement in sorted(enumerate(placements), key=lambda item: (item[1].edit.start, item[1].edit.end)):
        if placement.fit == "clean" and last and last.collides(placement.edit.start, placement.edit.end):
            placements[n] = Placement("conflict", placement.edit)
        elif placement.fit == "clean":
            last = placement.edit
    return placements


def merge(base: str, changed: str, current: str, path: str = "") -> str | None:
    """`current` with what turned `base` into `changed`, or None on a conflict."""
    if current in (base, changed):
        return changed
    placements = place_edits(base, current, edits_between(base, changed), path)
    if any(placement.fit == "conflict" for placement in placements):
        return None
    return apply_edits(current, {placement.edit for placement in placements if placement.fit == "clean"})[0]


def _size(spans: Sequence[Span]) -> int:
    return sum(span.size for span in spans)


def _is_ended(line: str) -> bool:
    return line[-1] in "\r\n"
