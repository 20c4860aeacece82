"""Which lines lie inside a string, a here-document or the like, where indentation is content."""

import re
from collections.abc import Iterator

from lsp_server.drafts.merge import syntax
from lsp_server.drafts.merge.languages import Language

# For a text that no parser reads. It errs towards literals: one that is not closed goes on to the end.
_LITERAL = re.compile(
    r"""
      (?<!\S)(?:\#|//)[^\n]* | \\.
    | <<<?[-~]?[ ]?["'\\]?(?P<tag>[A-Za-z_]\w*) .*? (?:^[ \t]*(?P=tag)\b|\Z)
    | (?P<fence>\"\"\"|'''|```|\$\$|`) .*? (?:(?P=fence)|\Z)
    | (?P<quote>"|(?<!\w)') (?:(?!(?P=quote))[^\\]|\\.)*+ (?:(?P=quote)|\Z)
    | \[=*\[ .*? (?:\]=*\]|\Z)
    | %[qQ]?\{ [^}]* \}? | %[qQ]?\( [^)]* \)?
    | <(?P<element>pre|textarea)\b .*? (?:</(?P=element)|\Z)
    | ^(?P<indent>[ ]*+)[^\n]*[:-][ ]+[|>][-+\d]*[ ]*(?:\#[^\n]*)?$ (?:\n(?:(?P=indent)[ ][^\n]*|[ ]*$))*+
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


def lines_in_literals(text: str, language: Language) -> set[int]:
    """The numbers of the lines that begin inside one. A docstring is none, since its indentation is not kept."""
    rows = syntax.string_rows(text, language) if syntax.parses(text, language) else _guessed_rows(text)
    return {line for first, last in rows for line in range(first + 1, last + 1)}


def _guessed_rows(text: str) -> Iterator[tuple[int, int]]:
    line = done = 0
    for found in _LITERAL.finditer(text):
        line, done = line + text.count("\n", done, found.start()), found.start()
        if found[0] != "\\\n":
            yield line, line + found[0].count("\n")
