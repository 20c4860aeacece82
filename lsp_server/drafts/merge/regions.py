"""Edits together with the user's changes to the same lines, and what becomes of each such region."""

from collections.abc import Callable, Sequence
from functools import cache

from attrs import Factory, define

from lsp_server.drafts.diff import Span, shared_start
from lsp_server.drafts.edits import Edit, with_edits
from lsp_server.drafts.merge.alignment import Alignment
from lsp_server.drafts.merge.indentation import reindenting
from lsp_server.drafts.merge.literals import lines_in_literals
from lsp_server.drafts.merge.neighbours import fits_neighbours
from lsp_server.drafts.merge.sliding import reaches
from lsp_server.drafts.merge.token_merge import merge_tokens, with_common_changes
from lsp_server.protocol.text import bare, bare_lines


@define(eq=False)
class Region:
    """Lines `start` to `end` of the base."""

    start: int
    end: int
    edits: dict[int, Edit]
    pieces: list[Span] = Factory(list)
    fits: bool = True
    growth: int = 0  # how many lines the edits above it add
    common: Edit | None = None  # the changes that both sides made there


def regions_of(texts: Alignment, edits: Sequence[Edit]) -> list[Region]:
    """The edits are in order."""
    regions: list[Region] = []
    growth = 0
    for n, (edit, reach) in enumerate(zip(edits, reaches(texts.base, edits), strict=True)):
        pieces = [piece for piece in texts.pieces(*reach) if Edit(*reach, ()).collides(piece.start, piece.end)]
        start, end = edit.start, edit.end
        if pieces:
            start, end = min(reach[0], pieces[0].start), max(reach[1], pieces[-1].end)
        region = Region(start, end, {n: edit}, pieces, fits_neighbours(texts, edit, reach, pieces), growth)
        growth += len(edit.lines) - (edit.end - edit.start)
        while regions and (region.start < regions[-1].end or set(pieces[:1]) & set(regions[-1].pieces[-1:])):
            region = _joined(regions.pop(), region)
        regions.append(region)
    return regions


def _joined(first: Region, second: Region) -> Region:
    first.start, first.end = min(first.start, second.start), max(first.end, second.end)
    first.edits |= second.edits
    first.pieces += [piece for piece in second.pieces if not first.pieces or piece > first.pieces[-1]]
    first.fits &= second.fits
    return first


def agents_version(texts: Alignment, region: Region) -> Edit:
    """In place of the user's lines."""
    lines = tuple(with_edits(texts.base_lines, region.start, region.end, region.edits.values()))
    if not region.pieces:
        start = texts.now(region.start)
        return Edit(start, start + region.end - region.start, lines)
    first, last = region.pieces[0], region.pieces[-1]
    return Edit(first.new_start - first.start + region.start, last.new_end + region.end - last.end, lines)


def agents_literals(texts: Alignment, edits: Sequence[Edit]) -> Callable[[], set[int]]:
    """The lines of the agent's text that lie inside a string. It is parsed once, and only if they are asked for."""

    @cache
    def literals() -> set[int]:
        lines = bare_lines(with_edits(texts.base_lines, 0, len(texts.base), edits))
        return lines_in_literals("\n".join([*lines, ""]), texts.language)

    return literals


def merged(texts: Alignment, region: Region, own: Edit, literals: Callable[[], set[int]]) -> Edit | None:
    """`own` is the agent's version. None is a conflict."""
    new, first = bare_lines(own.lines), region.start + region.growth
    if not region.fits:
        return None
    if not (reindent := reindenting(texts, region.start, region.end, new, lambda n: first + n in literals())):
        return None
    if not region.pieces:
        return Edit(own.start, own.end, tuple(map(reindent, own.lines)))
    old, now = texts.base_lines[region.start : region.end], texts.current_lines[own.start : own.end]
    if not (end := _line_end(old, own.lines, now)):
        return None
    base = bare_lines(old)
    if (common := with_common_changes(base, new, bare_lines(now), texts.language)) != base:
        region.common = Edit(region.start, region.end, tuple(line + end for line in common))
    lines = merge_tokens([*map(reindent, common)], [*map(reindent, new)], bare_lines(now), texts.language)
    if lines is None:
        return None
    result = [line + end for line in lines]
    was_open, ours, theirs = (bool(side) and bare(side[-1]) == side[-1] for side in (old, own.lines, now))
    if lines and lines[-1] and (theirs if ours == was_open else ours):
        result[-1] = lines[-1]  # the file's last line has no end
    return _trimmed(Edit(own.start, own.end, tuple(result)), now)


def _line_end(base: Sequence[str], *sides: Sequence[str]) -> str | None:
    """None where they are mixed."""
    old, *new = ({line[len(bare(line)) :] for line in lines} - {""} for lines in (base, *sides))
    ends = set[str]().union(*new) - old or old or {"\n"}
    return ends.pop() if len(ends) == 1 and all(len(each) <= 1 for each in (old, *new)) else None


def _trimmed(edit: Edit, old: Sequence[str]) -> Edit:
    head = shared_start(old, edit.lines)
    tail = shared_start(reversed(old[head:]), reversed(edit.lines[head:]))
    return Edit(edit.start + head, edit.end - tail, edit.lines[head : len(edit.lines) - tail])
