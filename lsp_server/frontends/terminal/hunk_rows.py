"""The rows of a review: the list of hunks, and one hunk among the lines around it."""

from collections.abc import Iterator

from lsp_server.frontends.terminal.colours import Coloured, coloured_at, language_of
from lsp_server.frontends.terminal.rows import Row, quoted, row
from lsp_server.protocol.text import bare, bare_lines, line_ends, split_lines
from lsp_server.protocol.types import Hunk, HunkState, ProposalFile, Verification
from lsp_server.protocol.verdicts import in_full

_CONTEXT = 3
_STATES: dict[HunkState, str] = {"pending": "yellow", "conflicted": "bold red", "applied": "green", "rejected": "dim"}
_SIDES = {
    " ": ("dim", ""),
    "-": ("bold red", "on #3c1618"),
    "+": ("bold green", "on #12341f"),
    "!": ("bold yellow", "on #3a3010"),
}
_LINE_ENDS = {"\n": "LF", "\r\n": "CRLF", "\r": "CR"}


def listed(file: ProposalFile, hunk: Hunk) -> Row:
    state = (f"{hunk.state:12}", _STATES[hunk.state])
    if hunk.renames:
        return row(state, f"{file.old_path} → {file.path}")
    place = {"create": " (new)", "delete": " (deleted)"}.get(file.kind, f":{hunk.range.start.line + 1}")
    old, new = len(split_lines(hunk.old_text)), len(split_lines(hunk.new_text))
    return row(state, f"{file.path}{place}  ", (f"+{new} ", "green"), (f"-{old}", "red"))


def check_rows(check: Verification) -> list[Row]:
    stale = " The proposal or the files have changed since." if check.stale else ""
    return [row((in_full(check), check_colour(check)), (stale, "yellow")), *quoted(check.output)]


def check_colour(check: Verification) -> str:
    return "red" if check.verdict != "passed" else "yellow" if check.stale else "green"


def hunk_rows(file: ProposalFile, hunk: Hunk, current: str) -> list[Row]:
    """`current` is the file as it is now. It is slow for a long one."""
    if hunk.renames:
        taken = [row(("It cannot move there as the files are now.", "red"))] if hunk.state == "conflicted" else []
        return [row(f"Renames {file.old_path} to {file.path}."), *taken]
    start, end = (each.line + bool(each.character) for each in (hunk.range.start, hunk.range.end))
    lines, language = bare_lines(split_lines(current)), language_of(file.path)
    there = hunk.new_text if hunk.state == "applied" else hunk.old_text
    fits = end <= len(lines) and lines[start:end] == _lines(there if hunk.current_text is None else hunk.current_text)
    is_reworked = not fits and hunk.state == "applied" and end - start < len(lines) >= end  # as by a resolution
    if not (fits or is_reworked):
        lines, start, end = [], 0, 0  # such as a change of mode: no lines around it are better than wrong ones
    digits = len(str(end + _CONTEXT + len(_lines(hunk.new_text))))

    def side(sign: str, text: list[str], at: int, *, is_numbered: bool = True) -> Iterator[Row]:
        return _numbered(sign, coloured_at(language, lines, at, text), at if is_numbered and lines else None, digits)

    first = max(start - _CONTEXT, 0)
    rows = list(side(" ", lines[first:start], first))
    if hunk.current_text is not None:
        rows += [_label("Yours, as it is now" if hunk.current_text else "You have removed this")]
        rows += side("!", _lines(hunk.current_text), start)
        rows += [_label("As the agent found it"), *side("-", _lines(hunk.old_text), start, is_numbered=False)]
        rows += [_label("The agent's" if hunk.new_text else "The agent removes it")]
    else:
        rows += side("-", _lines(hunk.old_text), start, is_numbered=hunk.state != "applied")
    if is_reworked:
        rows += [_label("As it is now, which is not the agent's text"), *side("!", lines[start:end], start)]
    else:
        rows += side("+", _lines(hunk.new_text), start, is_numbered=hunk.state == "applied")
        rows += map(_label, _unseen_changes(hunk))
    return [*rows, *side(" ", lines[end : end + _CONTEXT], end)]


def _lines(text: str) -> list[str]:
    return bare_lines(split_lines(text))


def _numbered(sign: str, lines: Coloured, first: int | None, digits: int) -> Iterator[Row]:
    style, background = _SIDES[sign]
    for offset, parts in enumerate(lines):
        number = "" if first is None else str(first + offset + 1)
        margin = ((f"{number:>{digits}} ", "dim"), (f"{sign} ", style))
        yield Row(parts, margin, ((" " * (digits + 1), ""), ("↪ ", "dim")), background)


def _label(text: str) -> Row:
    return row((text, "bold italic"))


def _unseen_changes(hunk: Hunk) -> Iterator[str]:
    old, new = (" and ".join(_LINE_ENDS[end] for end in line_ends(side)) for side in (hunk.old_text, hunk.new_text))
    if old and new and old != new:
        yield f"Line ends change from {old} to {new}."
    had, has = (not side or bare(side) != side for side in (hunk.old_text, hunk.new_text))
    if had != has and hunk.new_text:
        yield "The file now ends with a newline." if has else "The file ends without a newline."
    if not (hunk.old_text or hunk.new_text):
        yield "The file is empty."
