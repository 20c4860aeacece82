"""Which lines of the base the user has changed, and where the others are now."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from lsp_server.drafts.diff import Span, sure_diff
from lsp_server.drafts.merge.languages import Language
from lsp_server.drafts.merge.tokens import WORD, Tokens, is_small, tokens_of, without_layout
from lsp_server.protocol.text import bare_lines, split_lines

_WEAK_LINES = 3
MOSTLY = 0.6  # of a line's tokens: with fewer left, it is another line


class Spans:
    """Changes in the order of the file."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self.all = spans
        self._starts, self._ends = [span.start for span in spans], [span.end for span in spans]

    def touching(self, start: int, end: int) -> Sequence[Span]:
        return self.all[bisect_left(self._ends, start) : bisect_right(self._starts, end)]

    def above(self, line: int) -> Span:
        """The last that ends at this line or before, or an empty one at the top."""
        count = bisect_right(self._ends, line)
        return self.all[count - 1] if count else Span(0, 0, 0, 0)


class Alignment:
    """Lines are matched without their ends, since an editor may show other line ends than the disk has."""

    def __init__(self, base: str, current: str, language: Language) -> None:
        self.language, self._base_text = language, base
        self.base_lines, self.current_lines = split_lines(base), split_lines(current)
        self.base, self.current = bare_lines(self.base_lines), bare_lines(self.current_lines)
        self._pieces: dict[Span, Spans] = {}
        spans = sure_diff(self.base, self.current)
        if (size := _size(spans)) > 2 * _WEAK_LINES:
            known = _loose_lines(base)
            sides = ([known.get(line) or without_layout(line) for line in side] for side in (self.base, self.current))
            loose = sure_diff(*sides)
            if 2 * _size(loose) < size:  # after re-indenting, equal lines are equal by chance
                spans = list(self._with_restyled(loose))
        self.spans = Spans(self._without_chance_matches(spans))

    @property
    def base_counts(self) -> Counter[str]:
        return _counts(self._base_text)

    def old(self, span: Span) -> list[str]:
        return self.base[span.start : span.end]

    def new(self, span: Span) -> list[str]:
        return self.current[span.new_start : span.new_end]

    def pieces(self, start: int, end: int) -> list[Span]:
        """The changes that touch these lines, cut as small as is sure."""
        return [piece for span in self.spans.touching(start, end) for piece in self._cut(span).touching(start, end)]

    def piece_at(self, line: int) -> Span | None:
        return next((piece for piece in self.pieces(line, line) if piece.start <= line < piece.end), None)

    def now(self, line: int) -> int:
        """Where a line is that no piece holds, or that begins one. An insertion there lies above it."""
        above = self.spans.above(line)
        for span in self.spans.touching(line, line):
            if span.start <= line < span.end:
                top = Span(span.start, span.start, span.new_start, span.new_start)
                above = max(top, self._cut(span).above(line))
        return above.new_end + line - above.end

    def is_layout(self, span: Span) -> bool:
        """Whether nothing but layout changed there, and brackets as a formatter adds them."""
        old, new = self.old(span), self.new(span)
        if not is_small(old, new):
            return False
        before, after = (tokens_of(side, self.language).keys for side in (old, new))
        without = [[key for key in keys if key not in "()"] for keys in (before, after)]
        return before == after or (bool(without[0]) and without[0] == without[1])

    def _with_restyled(self, spans: Sequence[Span]) -> Iterator[Span]:
        i = j = 0
        for span in [*spans, Span(len(self.base), len(self.base), len(self.current), len(self.current))]:
            for shift in range(span.start - i):
                if self.base[i + shift] != self.current[j + shift]:
                    yield Span(i + shift, i + shift + 1, j + shift, j + shift + 1)
            if span.size:
                yield span
            i, j = span.end, span.new_end

    def _without_chance_matches(self, spans: Sequence[Span]) -> list[Span]:
        """A few common lines between two rewritten stretches do not show that it is the same code."""
        joined: list[Span] = []
        for span in spans:
            last = joined[-1] if joined else None
            between = self.base[last.end : span.start] if last and span.start - last.end <= _WEAK_LINES else []
            if last and between and min(last.size, span.size) > 2 * len(between) and all(map(self._is_common, between)):
                span = Span(last.start, span.end, joined.pop().new_start, span.new_end)
            joined.append(span)
        return joined

    def _is_common(self, line: str) -> bool:
        return len(WORD.findall(line)) < 2 or self.base_counts[without_layout(line)] > 1

    def _cut(self, span: Span) -> Spans:
        if span not in self._pieces:
            old, new = self.old(span), self.new(span)
            cuts = [(0, 0), (len(old), len(new))]
            if old and new and span.size > 2 and is_small(old, new):
                cuts += _cuts(tokens_of(old, self.language), tokens_of(new, self.language))
            points = sorted({(span.start + i, span.new_start + j) for i, j in cuts})
            pieces = (Span(i, end, j, new_end) for (i, j), (end, new_end) in pairwise(points))
            changed = [piece for piece in pieces if self.old(piece) != self.new(piece)]
            self._pieces[span] = Spans(changed if len(points) > 2 else [span])
        return self._pieces[span]


@lru_cache(maxsize=4)  # the proposals for one file mostly share their base
def align(base: str, current: str, language: Language) -> Alignment:
    return Alignment(base, current, language)


@lru_cache(maxsize=4)  # a base outlasts many keystrokes
def _loose_lines(text: str) -> dict[str, str]:
    return {line: without_layout(line) for line in bare_lines(split_lines(text))}


@lru_cache(maxsize=4)
def _counts(text: str) -> Counter[str]:
    return Counter(map(without_layout, bare_lines(split_lines(text))))


def line_numbers(tokens: Tokens) -> list[int]:
    """Of each token."""
    numbers, line = [], -1
    for gap in tokens.gaps[:-1]:
        numbers.append(line := line + gap.count("\n"))
    return numbers


def kept_tokens(count: int, spans: Sequence[Span]) -> dict[int, int]:
    """Where each token is that the spans leave alone."""
    kept, i, j = dict[int, int](), 0, 0
    for span in [*spans, Span(count, count, 0, 0)]:
        kept |= dict(zip(range(i, span.start), range(j, j + span.start - i), strict=True))
        i, j = span.end, span.new_end
    return kept


def mostly_kept_lines(tokens: Tokens, kept: dict[int, int]) -> set[int]:
    """By its characters, so that a line's brackets and commas count for little."""
    sizes, left = Counter[int](), Counter[int]()
    for n, line in enumerate(line_numbers(tokens)):
        sizes[line] += (size := min(len(tokens.keys[n]), 4))
        left[line] += size if n in kept else 0
    return {line for line, size in sizes.items() if left[line] >= MOSTLY * size}


def _cuts(old: Tokens, new: Tokens) -> Iterator[tuple[int, int]]:
    """Pairs of line numbers at which both sides begin or end the same line."""
    kept = kept_tokens(len(old.keys), sure_diff(old.keys, new.keys))
    old_lines, new_lines, sure = line_numbers(old), line_numbers(new), mostly_kept_lines(old, kept)
    for i, j in kept.items():
        if old_lines[i] in sure:
            for after in (0, 1):
                if all("\n" in gap and "\\" not in gap for gap in (old.gaps[i + after], new.gaps[j + after])):
                    yield old_lines[i] + after, new_lines[j] + after


def _size(spans: Sequence[Span]) -> int:
    return sum(span.size for span in spans)
