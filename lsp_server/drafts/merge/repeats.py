"""Clashes between changes that are far apart: both add the same text, or one moves what the other changes."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import product

from attrs import field, frozen

from lsp_server.drafts.edits import Edit
from lsp_server.drafts.merge.alignment import Alignment
from lsp_server.drafts.merge.enclosing import Home, are_apart, home_of
from lsp_server.drafts.merge.indentation import parent_of
from lsp_server.drafts.merge.tokens import WORD, indent_of, without_layout, words_of
from lsp_server.protocol.text import bare_lines

_LONG = 15  # characters: a line that is not the same by chance
_CLOSE = 3  # lines
_NEAR = 30  # lines: further apart, two additions of what the file has elsewhere too are for different code
_FEW = 5  # lines: more, in two places, are one passage that each side found a place for
_ALIKE = 90  # of 100: a line that was moved, and changed a little
_MOST_COMPARED = 1_000_000  # pairs of lines


@frozen
class _Addition:
    lines: Counter[str]  # without layout, and only those with a word
    heads: set[str]  # the least indented
    place: int  # in the base
    end: int
    new: Sequence[str]
    dirs: dict[str, list[Home | None]] = field(factory=dict)  # of the lines that were asked for


def clashes_afar(texts: Alignment, edits: Sequence[Edit], deleted_by_both: Iterable[str]) -> set[int]:
    """The numbers of the edits that add what the user added elsewhere or deleted, or whose block has moved."""
    theirs, grown = _users_additions(texts)
    ours = [_addition(texts.base[edit.start : edit.end], edit.lines, edit.start) for edit in edits]
    removed = Counter(_keys(line for edit in edits for line in texts.base[edit.start : edit.end]))
    both = (Counter(_keys(line for edit in edits for line in edit.lines)) - removed).keys() & grown
    moved = {line for line in theirs.keys() - grown if _base_keys(texts)[line] == 1}
    gone = set(_keys(deleted_by_both)) | (removed.keys() & _users_removals(texts))
    return {
        n
        for n, (edit, added) in enumerate(zip(edits, ours, strict=True))
        if any(_is_repeat(texts, added, other, both) for line in both & added.lines.keys() for other in theirs[line])
        or _adds_the_same_words(texts, edit)
        or _is_mostly(added, gone & added.lines.keys())
        or (edit.end > edit.start and _takes_in(texts.base[edit.start : edit.end], edit.lines, gone))
        or _has_moved_header(texts, edit, moved)
    }


def stays_elsewhere(texts: Alignment, old: Sequence[str], new: Sequence[str], place: int) -> bool:
    """Whether the user has only moved the lines that an edit removed at this place."""
    from rapidfuzz import fuzz, process

    removed, added = _addition(new, old), _users_additions(texts)[0].keys()
    found = {line for line in removed.lines if line in added}
    if not new and len(removed.lines) * len(added) <= _MOST_COMPARED:
        long = (line for line in removed.lines if len(line) > _LONG)
        found |= {line for line in long if process.extractOne(line, added, scorer=fuzz.ratio, score_cutoff=_ALIKE)}
    near = texts.spans.touching(place - _CLOSE, place + _CLOSE) if not new else ()
    is_joined = any(_takes_in(texts.old(span), texts.new(span), removed.lines) for span in near)
    return is_joined or _is_mostly(removed, found) or bool(found & removed.heads)


@lru_cache(maxsize=2)
def _users_additions(texts: Alignment) -> tuple[dict[str, list[_Addition]], set[str]]:
    """The additions that hold each line, and the lines of which the file now has more."""
    holders: dict[str, list[_Addition]] = {}
    balance = Counter[str]()
    for span in texts.spans.all:
        addition = _addition(texts.old(span), texts.new(span), span.start)
        balance.update(_keys(texts.new(span)))
        balance.subtract(_keys(texts.old(span)))
        if addition.lines and not (span.end > span.start and texts.is_layout(span)):
            for line in addition.lines:
                holders.setdefault(line, []).append(addition)
    return holders, {line for line in holders if balance[line] > 0}


@lru_cache(maxsize=2)
def _users_removals(texts: Alignment) -> set[str]:
    """The lines of which no word is left in their place."""
    removed: set[str] = set()
    for span in texts.spans.all:
        left = set(words_of(texts.new(span)))
        removed.update(_keys(line for line in texts.old(span) if left.isdisjoint(WORD.findall(line))))
    return removed


@lru_cache(maxsize=2)
def _base_keys(texts: Alignment) -> Counter[str]:
    return Counter(_keys(texts.base))


def _keys(lines: Iterable[str]) -> list[str]:
    return [without_layout(line).rstrip(",;") for line in lines if WORD.search(line)]


def _addition(old: Sequence[str], new: Sequence[str], place: int = 0) -> _Addition:
    lines = Counter(_keys(new)) - Counter(_keys(old))
    least = min((len(indent_of(line)) for line in new if WORD.search(line)), default=0)
    heads = set(_keys(line for line in new if len(indent_of(line)) == least)) & lines.keys()
    return _Addition(lines, heads, place, place + len(old), new)


def _dirs(texts: Alignment, addition: _Addition, key: str) -> list[Home | None]:
    if key not in addition.dirs:
        new = bare_lines(addition.new)
        found = [n for n, line in enumerate(new) if _keys([line]) == [key]]
        dirs = (home_of(texts, addition.place, addition.end, new, n) for n in found)
        addition.dirs[key] = list(dirs) if len(found) <= _FEW else [None]
    return addition.dirs[key]


def _is_repeat(texts: Alignment, ours: _Addition, theirs: _Addition, both: set[str]) -> bool:
    """Two new tests may share a line, but not their name or most of their text. Two functions may gain the same."""
    shared = both & ours.lines.keys() & theirs.lines.keys()
    if shared not in (ours.lines.keys(), theirs.lines.keys()):
        shared = {line for line in shared if not line.isidentifier()}  # such as `end`
    known = _base_keys(texts)
    is_new = any(line not in known and (len(line) > _LONG or line in ours.heads) for line in shared)
    if len(shared) <= _FEW and all(
        are_apart(*pair) for line in shared for pair in product(_dirs(texts, ours, line), _dirs(texts, theirs, line))
    ):
        dirs = (home for side in (ours, theirs) for line in shared for home in _dirs(texts, side, line))
        if all(isinstance(header, int) for home in dirs for header in home or ()):
            return False
        is_new = False  # but a new function may be the other side's lines under a name
    if abs(ours.place - theirs.place) > _NEAR:
        shared = {line for line in shared if known[line] < 2}
    return is_new or _is_mostly(ours, shared) or _is_mostly(theirs, shared)


def _adds_the_same_words(texts: Alignment, edit: Edit) -> bool:
    """As a change close by does, where one of the two puts them on a line of their own."""
    near = texts.pieces(edit.start - _CLOSE, edit.end + _CLOSE)
    apart = (piece for piece in near if piece.size <= _NEAR and not edit.collides(piece.start, piece.end))
    pieces = [piece for piece in apart if not all(words_of(texts.base[s.start : s.end]) for s in (piece, edit))]
    ours = texts.base[edit.start : edit.end], edit.lines
    sides = ((texts.old(piece), texts.new(piece)) for piece in pieces)
    return any(_adds_no_more(ours, theirs) or _adds_no_more(theirs, ours) for theirs in sides)


def _adds_no_more(change: Sequence[Sequence[str]], other: Sequence[Sequence[str]]) -> bool:
    """Whether it only adds words, and the other adds all of them. Each is its old and its new lines."""
    before, after, other_before, other_after = (Counter(words_of(lines)) for lines in (*change, *other))
    return before < after and after - before <= other_after - other_before


def _takes_in(old: Sequence[str], new: Sequence[str], lines: Collection[str]) -> bool:
    """Whether a change has joined one of these lines to another."""
    before, after = ("\n".join(_keys(side)) for side in (old, new))
    return len(lines) <= _NEAR and any(line in after and line not in before for line in lines)


def _is_mostly(addition: _Addition, lines: set[str]) -> bool:
    return bool(lines) and 2 * sum(map(len, lines)) >= sum(map(len, addition.lines))


def _has_moved_header(texts: Alignment, edit: Edit, moved: set[str]) -> bool:
    """As when the user swaps two functions whose bodies are alike, which a diff takes for a swap of their names."""
    if not (edit.start and moved):
        return False
    header = edit.start - 1 if edit.end == edit.start else parent_of(texts.base, edit.start)
    while header is not None:
        piece = texts.piece_at(header)
        if piece and moved.intersection(_keys([texts.base[header]])).difference(_keys(texts.new(piece))):
            return True
        header = parent_of(texts.base, header)
    return False
