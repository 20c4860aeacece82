"""LSP positions in the three encodings."""

import re
from typing import Literal

from lsp_server.protocol.text import bare
from lsp_server.protocol.types import Position, Range

Encoding = Literal["utf-8", "utf-16", "utf-32"]

_CODECS: dict[Encoding, tuple[str, int]] = {
    "utf-8": ("utf-8", 1),
    "utf-16": ("utf-16-le", 2),
    "utf-32": ("utf-32-le", 4),
}
_LINE_END = re.compile(r"\r\n|\r|\n")
_REST_OF_LINE = re.compile(r"[^\r\n]*")


def width(text: str, encoding: Encoding) -> int:
    codec, unit = _CODECS[encoding]
    return len(text) if text.isascii() else len(text.encode(codec, "surrogatepass")) // unit


def offset_of(text: str, position: Position, encoding: Encoding) -> int:
    """A position past the end of its line, or of the text, means that end. One inside a character means its start."""
    start = 0
    if (count := min(position.line, len(text) + 1)) > 0:
        parts = _LINE_END.split(text, count) if "\r" in text else text.split("\n", count)
        if len(parts) <= count:
            return len(text)
        start = len(text) - len(parts[-1])
    line = match[0] if (match := _REST_OF_LINE.match(text, start)) else ""
    low, high = 0, min(len(line), max(position.character, 0))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if width(line[:middle], encoding) <= position.character else (low, middle - 1)
    return start + low


def text_in(text: str, span: Range, encoding: Encoding) -> str:
    return text[offset_of(text, span.start, encoding) : offset_of(text, span.end, encoding)]


def replaced(text: str, span: Range, new: str, encoding: Encoding) -> str:
    start, end = sorted(offset_of(text, position, encoding) for position in (span.start, span.end))
    return text[:start] + new + text[end:]


def line_range(lines: list[str], start: int, end: int, encoding: Encoding) -> Range:
    return Range(position_after(lines, start, "", encoding), position_after(lines, end, "", encoding))


def position_after(lines: list[str], line: int, text: str, encoding: Encoding) -> Position:
    """The position after `text`, which starts that line. Without a final newline, no line follows the last."""
    if line >= len(lines) > 0 and bare(lines[-1]) == lines[-1]:
        return Position(len(lines) - 1, width(lines[-1], encoding))
    parts = _LINE_END.split(text)
    return Position(min(line, len(lines)) + len(parts) - 1, width(parts[-1], encoding))
