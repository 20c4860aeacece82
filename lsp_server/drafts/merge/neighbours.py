"""Whether an edit still has the surroundings that it was written for."""

from collections.abc import Sequence

from lsp_server.drafts.diff import Span, diff
from lsp_server.drafts.edits import Edit
from lsp_server.drafts.merge.alignment import Alignment, kept_tokens, mostly_kept_lines
from lsp_server.drafts.merge.edges import begins_alike, ending, ends_alike
from lsp_server.drafts.merge.languages import Language
from lsp_server.drafts.merge.tokens import indent_of, is_small, tokens_of
from lsp_server.protocol.text import bare_lines

_TOP, _BOTTOM = 0, -1


def fits_neighbours(texts: Alignment, edit: Edit, reach: tuple[int, int], merged_with: Sequence[Span]) -> bool:
    """Two changes may touch if one of them only alters the line at which they do. Blank lines hardly part them."""
    start, end = top, bottom = reach
    while top and not texts.base[top - 1].strip():
        top -= 1
    while bottom < len(texts.base) and not texts.base[bottom].strip():
        bottom += 1
    ours = texts.base[edit.start : edit.end], bare_lines(edit.lines)
    if not any(map(_filled, ours)):
        return True
    for piece in texts.pieces(top, bottom):
        if piece in merged_with or _is_harmless(texts, piece):
            continue
        theirs, is_above = (texts.old(piece), texts.new(piece)), piece.end <= start
        upper, lower = (theirs, ours) if is_above else (ours, theirs)
        is_apart = piece.end < start or piece.start > end
        if is_apart and not any(map(indent_of, _filled(lower[1])[:1])):
            continue  # it is in no block
        if _could_slide_away(*theirs, _BOTTOM if is_above else _TOP) and not (is_above and edit.start == edit.end):
            continue
        if not (_keeps_edge(*upper, _BOTTOM, texts.language) or _keeps_edge(*lower, _TOP, texts.language)):
            return False
    return True


def is_same_line(old: str, new: str, language: Language) -> bool:
    if not (is_small([old, new]) and begins_alike(old, new)):
        return False
    before, after = tokens_of([old], language), tokens_of([new], language)
    return bool(mostly_kept_lines(before, kept_tokens(len(before.keys), diff(before.keys, after.keys))))


def _is_harmless(texts: Alignment, piece: Span) -> bool:
    """Layout is, unless it leaves a bracket open and no parser will look at the result."""
    old, new = _filled(texts.old(piece)), _filled(texts.new(piece))
    if not texts.language.grammar:
        return texts.is_layout(piece) and (not (old and new) or ends_alike(old, new))
    if new and ending(new[-1]) == "," and piece.end < len(texts.base) and piece.new_end < len(texts.current):
        with_closer = Span(piece.start, piece.end + 1, piece.new_start, piece.new_end + 1)
        return texts.is_layout(piece) or texts.is_layout(with_closer)  # a trailing comma shows only beside that
    return texts.is_layout(piece)


def _could_slide_away(old: Sequence[str], new: Sequence[str], edge: int) -> bool:
    """Then the line there reads as it did, though a new line below it may belong to either copy."""
    old, new = _filled(old), _filled(new)
    return bool(old and new) and old[edge] == new[edge]


def _keeps_edge(old: Sequence[str], new: Sequence[str], edge: int, language: Language) -> bool:
    old, new = _filled(old), _filled(new)
    if not (old and new) or indent_of(old[edge]) != indent_of(new[edge]):
        return False
    if not begins_alike(old[edge], new[edge]) or (edge == _BOTTOM and not ends_alike(old, new)):
        return False
    if old[edge] == new[edge] or len(old) == len(new) == 1:
        return len(old) == len(new) == 1
    is_wrapped = edge == _TOP and new[0].rstrip().endswith(("(", "[")) and old[0].startswith(new[0].rstrip())
    return is_wrapped or is_same_line(old[edge], new[edge], language)


def _filled(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if line.strip()]
