"""Carries an edit's lines over to the indentation that the user has given their block."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from os.path import commonprefix

from lsp_server.drafts.merge.alignment import Alignment
from lsp_server.drafts.merge.neighbours import is_same_line
from lsp_server.drafts.merge.tokens import indent_of, tokens_of

Shift = tuple[str, str]  # a line's indentation in the base, and now
Reindent = Callable[[str], str]


def reindenting(
    texts: Alignment, start: int, end: int, new: Sequence[str], is_in_literal: Callable[[int], bool]
) -> Reindent | None:
    """For `new`, which replaces these lines of the base.

    None if it is unsure which block they belong to, or if a line would change of which `is_in_literal` holds.
    """

    def spares_literals(reindent: Reindent) -> bool:
        return not any(reindent(line) != line and is_in_literal(n) for n, line in enumerate(new))

    old, indents = texts.base[start:end], [indent_of(line) for line in new if line.strip()]
    if tokens_of(old, texts.language).indents() == tokens_of(new, texts.language).indents() or not indents:
        return _unchanged  # no line is added or moved, so each keeps the user's indentation
    widest = len(indents[0])
    above = next((n for n in reversed(range(start)) if _is_within(texts.base[n], widest)), None)
    below = next((n for n in range(end, len(texts.base)) if texts.base[n].strip()), None)
    around = [line for line in (above, below) if line is not None]
    shifts = {shift for line in [*around, *range(start, end)] if (shift := _shift(texts, line))}
    if all(before == after for before, after in shifts):
        # A new block at the top level is sound in either unit, so it is converted only if that is safe.
        is_new_block = shifts == {("", "")} and not indents[0] and any(indents) and _has_new_unit(texts)
        reindent = _as_whole_file(texts, indents) if is_new_block else None
        return reindent if reindent and spares_literals(reindent) else _unchanged
    reindent = _moved_as_one(shifts, indents) if len(around) == 2 and all(_shift(texts, n) for n in around) else None
    if not reindent and indents[0] in _whole_file(texts) and all(_keeps_parent(texts, line) for line in around):
        reindent = _as_whole_file(texts, indents)
    return reindent if reindent and spares_literals(reindent) else None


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


@lru_cache(maxsize=2)
def _has_new_unit(texts: Alignment) -> bool:
    """By the last indented line first, so that mere typing does not cost a look at every line."""
    last = next(
        (n for n in reversed(range(len(texts.base))) if texts.base[n][:1].isspace() and texts.base[n].strip()), None
    )
    shift = None if last is None else _shift(texts, last)
    return shift is not None and shift[0] != shift[1] and _units(_whole_file(texts)) is not None


def _units(table: dict[str, str]) -> Shift | None:
    """One level of indentation, in the base and now. None unless it accounts for the file's first levels."""
    before = min(table.keys() - {"", " "}, key=len, default="")  # one space only aligns the stars of a comment
    after = table[before] if before else ""
    return (before, after) if after and all(table.get(before * n, after * n) == after * n for n in range(3)) else None


def _as_whole_file(texts: Alignment, indents: Sequence[str]) -> Reindent | None:
    """Levels that the file did not have get its new unit. None if that is unknown, or they are no whole levels."""
    table = dict(known := _whole_file(texts))
    units = _units(known)
    for indent in set(indents) - known.keys():
        levels = len(indent) // len(units[0]) if units else 0
        if not (units and indent == units[0] * levels):
            return None
        table[indent] = units[1] * levels
    pairs = pairwise(sorted({*indents}, key=len))
    return _by_table(table) if all(len(table[outer]) < len(table[inner]) for outer, inner in pairs) else None


def _by_table(table: dict[str, str]) -> Reindent:
    def reindent(line: str) -> str:
        known = [before for before in table if line.strip() and line.startswith(before)]
        return table[longest := max(known, key=len)] + line[len(longest) :] if known else line

    return reindent
