"""Tells at little cost that a keystroke has left a proposal's hunks as they were, but for their line numbers."""

from collections.abc import Iterable
from functools import lru_cache

from attrs import frozen

from lsp_server.drafts.buffers import Buffer
from lsp_server.drafts.diff import shared_start
from lsp_server.protocol.text import split_lines

_MARGIN = 5  # lines. Only what is shown depends on it: an apply always merges anew


@frozen
class Typing:
    """Lines `start` to `end` of a text changed, and it grew by `growth`."""

    start: int
    end: int
    growth: int
    lines: frozenset[str]  # the old and the new

    def moves(self, line: int) -> int:
        return self.growth if line >= self.end else 0


@frozen
class HunkContext:
    """Where some hunks are in a buffer, and which lines they add or remove."""

    buffer: Buffer
    places: tuple[tuple[int, int], ...]
    lines: frozenset[str]

    @classmethod
    def of(cls, buffer: Buffer, places: Iterable[tuple[int, int]], sides: Iterable[str]) -> "HunkContext":
        return cls(buffer, tuple(places), _telling(line for side in sides for line in split_lines(side)))

    def after(self, buffer: Buffer | None) -> "tuple[HunkContext, Typing] | None":
        """None if what has happened may matter to the hunks. A save or a discard always may."""
        if buffer is None or buffer.session != self.buffer.session or buffer.outdated or self.buffer.outdated:
            return None
        if buffer is self.buffer:
            return self, Typing(0, 0, 0, frozenset())
        typing = _typing(self.buffer.text, buffer.text)
        is_near = any(start - _MARGIN <= typing.end and typing.start <= end + _MARGIN for start, end in self.places)
        if is_near or not self.lines.isdisjoint(typing.lines):
            return None
        places = tuple((start + typing.moves(start), end + typing.moves(start)) for start, end in self.places)
        return HunkContext(buffer, places, self.lines), typing


@lru_cache(maxsize=4)  # all proposals for a file ask the same
def _typing(old: str, new: str) -> Typing:
    before, after = split_lines(old), split_lines(new)
    head = shared_start(before, after)
    tail = shared_start(reversed(before[head:]), reversed(after[head:]))
    changed = [*before[head : len(before) - tail], *after[head : len(after) - tail]]
    return Typing(head, len(before) - tail, len(after) - len(before), _telling(changed))


def _telling(lines: Iterable[str]) -> frozenset[str]:
    return frozenset(line.strip() for line in lines if any(map(str.isalnum, line)))
