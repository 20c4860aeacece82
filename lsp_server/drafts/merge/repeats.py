"""Clashes between changes that are far apart: both add the same text, or one moves what the other changes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from attrs import frozen

from lsp_server.drafts.diff import Span
from lsp_server.drafts.edits import Edit
from lsp_server.drafts.merge.alignment import Alignment
from lsp_server.drafts.merge.indentation import parent_of
from lsp_server.drafts.merge.tokens import WORD, indent_of, without_layout

_LONG = 15  # characters: a line that is not the same by chance
_ALIKE = 90  # of 100: a line that was moved, and changed a little
_MOST_COMPARED = 1_000_000  # pairs of lines


@frozen
class _Addition:
    lines: Counter[str]  # without layout, and only those with a word
    heads: set[str]  # the least indented


def clashes_afar(texts: Alignment, edits: Sequence[Edit], deleted_by_both: Iterable[str]) -> set[int]:
    """The numbers of the edits that add what the user added elsewhere or deleted, or whose block has moved."""
    theirs, grown = _users_additions(texts)
    ours = [_addition(texts.base[edit.start : edit.end], edit.lines) for edit in edits]
    removed = Counter(_keys(line for edit in edits for line in texts.base[edit.start : edit.end]))
    both = (Counter(_keys(line for edit in edits for line in edit.lines)) - removed).keys() & grown
    gone = set(_keys(deleted_by_both))
    return {
        n
        for n, (edit, added) in enumerate(zip(edits, ours, strict=True))
        if any(_is_repeat(texts, added, other, both) for line in both & added.lines.keys() for other in theirs[line])
        or _is_mostly(added, gone & added.lines.keys())
        or _has_moved_header(texts, edit, theirs)
    }


def stays_elsewhere(texts: Alignment, old: Sequence[str], new: Sequence[str]) -> bool:
    """Whether the user has only moved lines that an edit removes."""
    from rapidfuzz import fuzz, process

    removed, added = _addition(new, old), list(_users_additions(texts)[0])
    found = removed.lines.keys() & added
    if not new and len(removed.lines) * len(added) <= _MOST_COMPARED:
        long = (line for line in removed.lines if len(line) > _LONG)
        found |= {line for line in long if process.extractOne(line, added, scorer=fuzz.ratio, score_cutoff=_ALIKE)}
    return _is_mostly(removed, found) or bool(found & removed.heads)


@lru_cache(maxsize=2)
def _users_additions(texts: Alignment) -> tuple[dict[str, list[_Addition]], set[str]]:
    """The additions that hold each line, and the lines of which the file now has more."""
    holders: dict[str, list[_Addition]] = {}
    balance = Counter[str]()
    for span in texts.spans.all:
        addition = _addition(texts.old(span), texts.new(span))
        balance.update(_keys(texts.new(span)))
        balance.subtract(_keys(texts.old(span)))
        if addition.lines and not (span.end > span.start and texts.is_layout(span)):
            for line in addition.lines:
                holders.setdefault(line, []).append(addition)
    return holders, {line for line in holders if balance[line] > 0}


def _keys(lines: Iterable[str]) -> list[str]:
    return [without_layout(line).rstrip(",;") for line in lines if WORD.search(line)]


def _addition(old: Sequence[str], new: Sequence[str]) -> _Addition:
    lines = Counter(_keys(new)) - Counter(_keys(old))
    least = min((len(indent_of(line)) for line in new if WORD.search(line)), default=0)
    return _Addition(lines, set(_keys(line for line in new if len(indent_of(line)) == least)) & lines.keys())


def _is_repeat(texts: Alignment, ours: _Addition, theirs: _Addition, both: set[str]) -> bool:
    """Two new tests may share a line that the file is full of. They may not share their name, or most of their text."""
    shared = both & ours.lines.keys() & theirs.lines.keys()
    is_new = any(not texts.base_counts[line] and (len(line) > _LONG or line in ours.heads) for line in shared)
    return is_new or _is_mostly(ours, shared) or _is_mostly(theirs, shared)


def _is_mostly(addition: _Addition, lines: set[str]) -> bool:
    return bool(lines) and 2 * sum(map(len, lines)) >= sum(map(len, addition.lines))


def _has_moved_header(texts: Alignment, edit: Edit, added: dict[str, list[_Addition]]) -> bool:
    """As when the user swaps two functions whose bodies are alike, which a diff takes for a swap of their names."""
    if not (edit.start and added and any(texts.base_counts[line] == 1 for line in added)):
        return False
    inside = edit.start if edit.end > edit.start else edit.start - 1
    header = inside if edit.end == edit.start else parent_of(texts.base, inside)
    while header is not None:
        piece: Span | None = texts.piece_at(header)
        for key in _keys([texts.base[header]]) if piece else ():
            if key in added and piece and key not in _keys(texts.new(piece)):
                return True
        header = parent_of(texts.base, header)
    return False
