"""Finds the edits that the current text has already, so that none lands twice."""

from collections.abc import Iterator, Sequence

from lsp_server.drafts.diff import Span, diff
from lsp_server.drafts.edits import Edit, with_edits
from lsp_server.drafts.merge.alignment import Alignment, Spans
from lsp_server.drafts.merge.sliding import reaches
from lsp_server.drafts.merge.tokens import WORD, words_of
from lsp_server.protocol.text import bare_lines

_NEAR_LINES = 500  # a larger change is compared once as a whole, and not again for each edit in it


def find_present(texts: Alignment, edits: Sequence[Edit]) -> dict[int, tuple[int, int]]:
    """For each such edit's number, the current lines that show it."""
    known, wide = set(texts.current), reaches(texts.base, edits)
    candidates = [
        n
        for n, edit in enumerate(edits)
        if known.issuperset(bare_lines(edit.lines)) and bare_lines(edit.lines) != texts.base[edit.start : edit.end]
    ]
    found: dict[int, tuple[int, int]] = {}
    for numbers, start, end in _areas(texts, {n: wide[n] for n in candidates}):
        if shown := _shown(texts, [edits[n] for n in numbers], start, end):
            found |= zip(numbers, shown, strict=True)
            continue
        for n in numbers:
            near = texts.spans.touching(*wide[n])
            if sum(span.size for span in near) <= _NEAR_LINES and (shown := _shown(texts, [edits[n]], *wide[n])):
                found[n] = shown[0]
    return found


def _areas(texts: Alignment, wide: dict[int, tuple[int, int]]) -> Iterator[tuple[list[int], int, int]]:
    """Edits together, where two diffs may have cut one change differently."""
    numbers: list[int] = []
    first = last = 0
    for n, (start, end) in wide.items():
        while start and start > last and not WORD.search(texts.base[start - 1]):
            start -= 1
        if numbers and start > last:
            yield numbers, first, last
            numbers = []
        first = first if numbers else start
        numbers.append(n)
        last = max([last, end, *(span.end for span in texts.spans.touching(start, end))])
        while last < len(texts.base) and not WORD.search(texts.base[last]):
            last += 1
    if numbers:
        yield numbers, first, last


def _shown(texts: Alignment, edits: Sequence[Edit], start: int, end: int) -> list[tuple[int, int]] | None:
    """None unless the user's lines are these edits, and perhaps more that leaves them whole."""
    if not (near := texts.spans.touching(start, end)):
        return None
    start, end = min(start, near[0].start), max(end, near[-1].end)
    new_start = near[0].new_start - near[0].start + start
    old, now = texts.base[start:end], texts.current[new_start : near[-1].new_end + end - near[-1].end]
    wanted = bare_lines(with_edits(texts.base, start, end, edits))
    rest = Spans(diff(wanted, now))
    if rest.all and not (_lies_between(old, wanted, now) and _lies_between(*map(words_of, (old, wanted, now)))):
        return None
    places, growth = [], -start
    for edit in edits:
        place = Edit(edit.start + growth, edit.start + growth + len(edit.lines), ())
        growth += len(edit.lines) - (edit.end - edit.start)
        if any(_spoils(span, place, edit) for span in rest.touching(place.start, place.end)):
            return None
        above = rest.above(place.start)
        at = new_start + above.new_end + place.start - above.end
        places.append((at, at + len(edit.lines)))
    return places


def _spoils(more: Span, place: Edit, edit: Edit) -> bool:
    """New lines beside an edit may be those that it removes, rewritten, or may own its blank lines and brackets."""
    is_beside = more.new_end > more.new_start and more.start <= place.end and place.start <= more.end
    is_doubtful = len(edit.lines) < edit.end - edit.start or not words_of(edit.lines)
    return (is_beside and is_doubtful) or (bool(edit.lines) and place.collides(more.start, more.end))


def _lies_between(first: Sequence[str], second: Sequence[str], third: Sequence[str]) -> bool:
    """Whether a shortest way from the first to the third leads through the second."""
    return _distance(first, second) + _distance(second, third) <= _distance(first, third)


def _distance(old: Sequence[str], new: Sequence[str]) -> int:
    return sum(span.size for span in diff(old, new))
