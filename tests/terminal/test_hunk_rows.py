"""What the review shows of a hunk is all that it changes, at its true place."""

import pytest

from lsp_server.frontends.terminal.hunk_rows import hunk_rows
from lsp_server.frontends.terminal.rows import text_of
from lsp_server.protocol.types import Hunk, Position, ProposalFile, Range


def rows_of(current, start, end, old, new):
    hunk = Hunk("h1", "pending", Range(Position(*start), Position(*end)), old, new, None)
    return hunk_rows(ProposalFile("a.py", "file:///a.py", "modify", (hunk,)), hunk, current)


@pytest.mark.parametrize(
    ("hunk", "shown"),
    [
        (("a\nb\n", (1, 0), (1, 0), "", "x\n"), ["1   a", "  + x", "2   b"]),
        (("a\nb", (1, 0), (1, 1), "b", "b\n"), ["1   a", "2 - b", "  + b", "The file now ends with a newline."]),
        (("a\n", (0, 0), (1, 0), "a\n", "a\r\n"), ["1 - a", "  + a", "Line ends change from LF to CRLF."]),
        (("a\n", (0, 0), (1, 0), "mode 644\n", "mode 755\n"), ["  - mode 644", "  + mode 755"]),
        (("a\n", (0, 0), (1, 0), "a\n", "\ufeffa\n"), ["1 - a", r"  + \ufeffa"]),
    ],
)
def test_a_change_that_has_no_glyph_is_still_shown(hunk, shown):
    assert [text_of((*row.margin, *row.parts)).plain for row in rows_of(*hunk)] == shown


def test_a_line_far_inside_a_string_has_the_strings_colour():
    rows = rows_of('"""\n' + "if x\n" * 9 + '"""\n', (8, 0), (9, 0), "if x\n", "if y\n")
    assert len({style for row in rows for _, style in row.parts}) == 1
