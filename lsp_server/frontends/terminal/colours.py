"""Syntax colours, as the parts of rows."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import PurePosixPath

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_by_name, find_lexer_class_for_filename
from pygments.token import Token, _TokenType, is_token_subtype
from pygments.util import ClassNotFound
from rich.style import Style
from rich.syntax import Syntax

from lsp_server.frontends.terminal.rows import Part

Coloured = list[tuple[Part, ...]]  # the parts of each line

_MOST_CHARACTERS = 200_000
_LONGEST_LINE = 2000  # some lexers take minutes over minified code
_THEME = Syntax.get_theme("github-dark")


@cache
def language_of(path: str) -> type[Lexer] | None:
    return find_lexer_class_for_filename(PurePosixPath(path).name)


@cache
def language_named(name: str) -> type[Lexer] | None:
    try:
        return find_lexer_class_by_name(name)
    except ClassNotFound:
        return None


def coloured(language: type[Lexer] | None, lines: Sequence[str]) -> Coloured:
    return _lexed(language, tuple(lines))[0]


def coloured_at(language: type[Lexer] | None, file: Sequence[str], line: int, lines: Sequence[str]) -> Coloured:
    """As they would be at that line of the file, which may be inside a string or a comment."""
    inside, start = _lexed(language, tuple(file))[1], line
    while start - 1 in inside:
        start -= 1
    return coloured(language, [*file[start:line], *lines])[line - start :]


@lru_cache(maxsize=32)
def _lexed(language: type[Lexer] | None, lines: tuple[str, ...]) -> tuple[Coloured, set[int]]:
    """With the lines that end inside a string or a comment."""
    plain: Coloured = [((line, ""),) for line in lines]
    if not language or sum(map(len, lines)) > _MOST_CHARACTERS or any(len(line) > _LONGEST_LINE for line in lines):
        return plain, set()
    found: list[list[Part]] = [[]]
    inside = set()
    for kind, text in language(stripnl=False).get_tokens("".join(f"{line}\n" for line in lines)):
        for number, piece in enumerate(text.split("\n")):
            if number:
                if is_token_subtype(kind, Token.String) or is_token_subtype(kind, Token.Comment.Multiline):
                    inside.add(len(found) - 1)
                found.append([])
            if piece:
                found[-1].append((piece, _style(kind)))
    # A lexer may drop or change text, and the text matters more than its colour.
    if tuple("".join(text for text, _ in parts) for parts in found[:-1]) != lines:
        return plain, set()
    return [tuple(parts) for parts in found[:-1]], inside


@cache
def _style(kind: _TokenType) -> Style:
    return Style(color=_THEME.get_style_for_token(kind).color)
