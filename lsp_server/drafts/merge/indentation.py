"""Carries an edit's lines over to the indentation that the user has given their block."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from os.path import commonprefix

from lsp_server.drafts.merge.alignment import Alignment
from lsp_server.drafts.merge.neighbours import is_same_line
from lsp_server.drafts.merge.tokens import indent_of, tokens_of

Shift = tuple[str, str]  # a line's indentation in the base, and now
Reindent = Callable[[str], str]


def reindenting(texts: Alignment, start: int, end: int, new: Sequence[str]) -> Reindent | None:
    """For `new`, which replaces these lines of the base. None if it is unsure which block they belong to."""
    old, indents = texts.base[start:end], [indent_of(line) for line in new if line.strip()]
    if tokens_of(old, texts.language).indents() == tokens_of(new, texts.language).indents() or not indents:
        return _unchanged  # no line is added or moved, so each keeps the user's indentation
    widest = len(indents[0])
    above = next((n for n in reversed(range(start)) if _is_within(texts.base[n], widest)), None)
    below = next((n for n in range(end, len(texts.base)) if texts.base[n].strip()), None)
    around = [line for line in (above, below) if line is not None]
    shifts = {shift for line in [*around, *range(start, end)] if (shift := _shift(texts, line))}
    if all(before == after for before, after in shifts):
        return _unchanged
    if len(around) == 2 and all(_shift(texts, line) for line in around) and (moved := _moved_as_one(shifts, indents)):
        return moved
    if (table := _whole_file(texts)) and all(_keeps_parent(texts, line) for line in around):
        return _by_table(table) if indents[0] in table else None
    return None


def parent_of(lines: Sequence[str], line: int) -> int | None:
    """The line that opens its block."""
    width = len(indent_of(lines[line]))
    return next((n for n in reversed(range(line)) if _is_within(lines[n], width - 1)), None) if width else None


def _unchanged(line: str) -> str:
    return line


def _is_within(line: str, width: int) -> bool:
    return bool(line.strip()) and len(indent_of(line)) <= width


def _now(texts: Alignment, line: int) -> int | None:
    """None for a line that is gone, or that no longer surely begins one."""
    if not (piece := texts.piece_at(line)):
        return texts.now(line)
    at = next((n for n in range(piece.new_start, piece.new_end) if texts.current[n].strip()), None)
    if at is None or any(map(str.strip, texts.base[piece.start : line])):
        return None
    return at if texts.is_layout(piece) or is_same_line(texts.base[line], texts.current[at], texts.language) else None


def _shift(texts: Alignment, line: int) -> Shift | None:
    at = _now(texts, line) if texts.base[line].strip() else None
    return None if at is None else (indent_of(texts.base[line]), indent_of(texts.current[at]))


def _moved_as_one(shifts: Iterable[Shift], indents: Sequence[str]) -> Reindent | None:
    """In the middle of a block that was wrapped or unwrapped."""
    before, after = min(shifts, key=lambda shift: len(shift[0]))
    is_uniform = all(old.startswith(before) and new == after + old[len(before) :] for old, new in shifts)
    is_inside = before != after and all(indent.startswith(before) for indent in indents)
    is_shift = bool(commonprefix([before, after])) or not (before and after)  # noqa: RUF071 (of characters)
    has_levels = len({old for old, _ in shifts}) > 1 or set(indents) == {before}
    return _by_table({before: after}) if is_uniform and is_inside and is_shift and has_levels else None


@lru_cache(maxsize=2)
def _whole_file(texts: Alignment) -> dict[str, str]:
    """What each indentation has become, for those that nearly all of their lines agree on."""
    votes: dict[str, list[str]] = {}
    for line in range(len(texts.base)):
        if shift := _shift(texts, line):
            votes.setdefault(shift[0], []).append(shift[1])
    usual = {before: max(set(afters), key=afters.count) for before, afters in votes.items()}
    return {before: after for before, after in usual.items() if votes[before].count(after) >= 0.9 * len(votes[before])}


def _keeps_parent(texts: Alignment, line: int) -> bool:
    if (at := _now(texts, line)) is None or not (shift := _shift(texts, line)):
        return False
    parent = parent_of(texts.base, line)
    is_usual = _whole_file(texts).get(shift[0]) == shift[1]
    return is_usual and parent_of(texts.current, at) == (None if parent is None else _now(texts, parent))


def _by_table(table: dict[str, str]) -> Reindent:
    def reindent(line: str) -> str:
        known = [before for before in table if line.strip() and line.startswith(before)]
        return table[longest := max(known, key=len)] + line[len(longest) :] if known else line

    return reindent
