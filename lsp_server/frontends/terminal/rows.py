"""A row of text. All that comes from a model, a file or a command is drawn through here, and so stays text."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.style import Style
from rich.text import Text

from lsp_server.protocol.text import bare_lines, split_lines
from lsp_server.protocol.visible import visible

Part = tuple[str, str | Style]  # text, with its style
BAR: Part = ("│ ", "dim")
VIOLET = "#c792ea"  # the theme's magenta looks like its red


class Row(NamedTuple):
    parts: tuple[Part, ...] = ()
    margin: tuple[Part, ...] = ()
    hanging: tuple[Part, ...] = ()  # the margin of its continuations, which is as wide
    background: str = ""


def row(*parts: str | Part) -> Row:
    return Row(tuple((part, "") if isinstance(part, str) else part for part in parts))


def marked(mark: Part, *parts: str | Part) -> Row:
    return Row(row(*parts).parts, (mark,), ((" " * len(mark[0]), ""),))


def quoted(text: str, style: str = "", indent: str = "") -> list[Row]:
    """Behind a bar, so that no line of it passes for one of ours."""
    margin = ((indent, ""), BAR)
    return [Row(((line, style),), margin, margin) for line in bare_lines(split_lines(text.rstrip()))]


def text_of(parts: Sequence[Part]) -> Text:
    text = Text.assemble(*((visible(words, keep="\t"), style) for words, style in parts), end="")
    text.expand_tabs(4)
    return text
