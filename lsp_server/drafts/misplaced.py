"""Finds an edit that an editor made at the right positions of the wrong text, since typing had moved that."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from os.path import commonprefix
from typing import NamedTuple

from lsp_server.protocol.edits import TextEdit
from lsp_server.protocol.positions import Encoding, offset_of
from lsp_server.protocol.types import Position

_MOST_LINES, _MOST_COLUMNS = 8, 16  # by which typing moves a place in so short a time
_MOST_TYPED = 1000  # characters


class _Splice(NamedTuple):
    start: int
    end: int
    text: str


def without_misplaced(before: str, edits: Sequence[TextEdit], shown: str, encoding: Encoding) -> str | None:
    """`shown` with only the typing. None unless one shift of the edits explains it better than any other account."""
    from rapidfuzz.distance import Levenshtein

    meant = [_shifted(before, edit, 0, 0, encoding) for edit in edits]
    accounts: dict[str, Sequence[_Splice] | None] = {before: None, _spliced(before, meant): None}
    for splices in _shifts(before, edits, meant, shown, encoding):
        if all(one.end <= two.start for one, two in pairwise(splices)):
            accounts.setdefault(_spliced(before, splices), splices)
    ranked = sorted((Levenshtein.distance(text, shown, score_cutoff=_MOST_TYPED), text) for text in accounts)
    (typed, text), runner_up = ranked[0], ranked[1][0] if ranked[1:] else 0
    if not (0 < typed < runner_up and (found := accounts[text])):
        return None
    blocks, back, growth = Levenshtein.opcodes(text, shown).as_matching_blocks(), [], 0
    for start, end, new in found:
        at, growth = start + growth, growth + len(new) - (end - start)
        if not (block := next((b for b in blocks if b.size and b.a <= at and at + len(new) <= b.a + b.size), None)):
            return None  # the user has typed into it
        back.append(_Splice(at + block.b - block.a, at + block.b - block.a + len(new), before[start:end]))
    return _spliced(shown, back)


def _shifts(
    before: str, edits: Sequence[TextEdit], meant: Sequence[_Splice], shown: str, encoding: Encoding
) -> Iterator[list[_Splice]]:
    """Typing moves the edits from one on by some lines, or that one by some columns."""
    differs = len(commonprefix([_spliced(before, meant), shown]))  # noqa: RUF071 (of characters, on purpose)
    right = growth = 0
    for start, end, text in meant:
        growth += len(text) - (end - start)
        right += end + growth < differs
    for first in range(max(right - 1, 0), min(right + 2, len(edits))):
        for lines in range(-_MOST_LINES, _MOST_LINES + 1):
            yield [*meant[:first], *(_shifted(before, edit, lines, 0, encoding) for edit in edits[first:])]
        for columns in range(-_MOST_COLUMNS, _MOST_COLUMNS + 1):
            yield [*meant[:first], _shifted(before, edits[first], 0, columns, encoding), *meant[first + 1 :]]


def _shifted(text: str, edit: TextEdit, lines: int, columns: int, encoding: Encoding) -> _Splice:
    first = edit.range.start.line
    start, end = (
        offset_of(text, Position(end.line + lines, end.character + (columns if end.line == first else 0)), encoding)
        for end in (edit.range.start, edit.range.end)
    )
    return _Splice(start, max(start, end), edit.new_text)


def _spliced(text: str, splices: Sequence[_Splice]) -> str:
    parts, done = [], 0
    for start, end, new in splices:
        parts += [text[done:start], new]
        done = end
    return "".join([*parts, text[done:]])
