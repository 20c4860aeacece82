"""A line diff that stays close to linear: lines that are unique on both sides anchor it, as in patience diff."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, takewhile
from operator import eq
from typing import NamedTuple

_MOST_PAIRS = 400_000_000  # the exact search keeps a bit for each pair of lines
_MOST_STEPS = 20_000_000_000  # of the search along the diagonal: lines times differences
_FEW_PAIRS = 250_000


class Span(NamedTuple):
    """`old[start:end]` became `new[new_start:new_end]`."""

    start: int
    end: int
    new_start: int
    new_end: int

    @property
    def size(self) -> int:
        return self.end - self.start + self.new_end - self.new_start


def diff(a: Sequence[str], b: Sequence[str]) -> list[Span]:
    """In order, with at least one equal line between two spans."""
    spans: list[Span] = []
    ahead = [Span(0, len(a), 0, len(b))]
    while ahead:
        span = _trimmed(a, b, ahead.pop())
        if not span.size:
            continue
        pairs = (span.end - span.start) * (span.new_end - span.new_start)
        if pairs > _FEW_PAIRS and (anchors := _anchors(a, b, span)):
            ahead.extend(reversed(list(_between(span, anchors))))
        else:
            blocks = _matches(a[span.start : span.end], b[span.new_start : span.new_end]) if pairs else []
            spans.extend(_between(span, [(span.start + i, span.new_start + j, size) for i, j, size in blocks]))
    return _slid_down(a, b, spans)


def sure_diff(old: Sequence[str], new: Sequence[str]) -> list[Span]:
    """Leaves out of its spans only what a diff from the top and one from the bottom agree on.

    So a change that could lie in several places, as among repeated lines, covers them all.
    """
    whole = Span(0, len(old), 0, len(new))
    down = _kept(whole, diff(old, new))
    reverse = _kept(whole, diff(old[::-1], new[::-1]))
    up = [(len(old) - i - size, len(new) - j - size, size) for i, j, size in reversed(reverse)]
    agreed = []
    while down and up:
        (i, j, size), (other_i, other_j, other_size) = down[-1], up[-1]
        start, end = max(i, other_i), min(i + size, other_i + other_size)
        if start < end and j - i == other_j - other_i:
            agreed.append((start, start + j - i, end - start))
        (down if i > other_i else up).pop()
    return list(_between(whole, agreed[::-1]))


def shared_start(a: Iterable[str], b: Iterable[str]) -> int:
    """How many lines are equal from the start."""
    return sum(takewhile(bool, map(eq, a, b)))


def _kept(whole: Span, spans: Sequence[Span]) -> list[tuple[int, int, int]]:
    ends = [(0, 0), *((span.end, span.new_end) for span in spans)]
    starts = [*(span.start for span in spans), whole.end]
    return [(i, j, start - i) for (i, j), start in zip(ends, starts, strict=True) if start > i]


def _matches(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int, int]]:
    """Empty where both are very long and very different."""
    from rapidfuzz.distance import LCSseq, Levenshtein  # not before the answer to `initialize`

    numbers = dict(zip(chain(old, new), count()))
    a, b = (list(map(numbers.__getitem__, side)) for side in (old, new))
    most = _MOST_STEPS // max(len(a), len(b))
    if len(a) * len(b) <= _MOST_PAIRS:
        steps = LCSseq.editops(a, b)
    elif (distance := Levenshtein.distance(a, b, score_cutoff=most, score_hint=64)) <= most:
        steps = Levenshtein.editops(a, b, score_hint=distance)
    else:
        return []
    return [(block.a, block.b, block.size) for block in steps.as_matching_blocks() if block.size]


def _trimmed(a: Sequence[str], b: Sequence[str], span: Span) -> Span:
    start, end, new_start, new_end = span
    head = shared_start(a[start:end], b[new_start:new_end])
    tail = shared_start(reversed(a[start + head : end]), reversed(b[new_start + head : new_end]))
    return Span(start + head, end - tail, new_start + head, new_end - tail)


def _anchors(a: Sequence[str], b: Sequence[str], span: Span) -> list[tuple[int, int, int]]:
    """The longest run of unique lines that both sides have in the same order."""
    in_a, in_b = Counter(a[span.start : span.end]), Counter(b[span.new_start : span.new_end])
    place = {b[j]: j for j in range(span.new_start, span.new_end) if in_b[b[j]] == 1 == in_a[b[j]]}
    pairs = [(i, place[a[i]], 1) for i in range(span.start, span.end) if a[i] in place]
    tops: list[int] = []
    top_pairs: list[int] = []
    previous: list[int] = []
    for index, (_, j, _) in enumerate(pairs):
        pile = bisect_left(tops, j)
        tops[pile : pile + 1], top_pairs[pile : pile + 1] = [j], [index]
        previous.append(top_pairs[pile - 1] if pile else -1)
    run, index = [], top_pairs[-1] if pairs else -1
    while index >= 0:
        run.append(pairs[index])
        index = previous[index]
    return run[::-1]


def _between(span: Span, matches: list[tuple[int, int, int]]) -> Iterator[Span]:
    start, new_start = span.start, span.new_start
    for i, j, size in [*matches, (span.end, span.new_end, 0)]:
        if i > start or j > new_start:
            yield Span(start, i, new_start, j)
        start, new_start = i + size, j + size


def _slid_down(a: Sequence[str], b: Sequence[str], spans: list[Span]) -> list[Span]:
    """Among repeated lines an insertion fits in several places. Always taking the last makes equal changes equal."""
    result: list[Span] = []
    for index, (start, end, new_start, new_end) in enumerate(spans):
        if result and result[-1].end == start:
            start, _, new_start, _ = result.pop()
        limit = spans[index + 1].start if index + 1 < len(spans) else len(a)
        while end < limit and (
            (start == end and b[new_start] == b[new_end]) or (new_start == new_end and a[start] == a[end])
        ):
            start, end, new_start, new_end = start + 1, end + 1, new_start + 1, new_end + 1
        if (span := _trimmed(a, b, Span(start, end, new_start, new_end))).size:
            result.append(span)
    return result
