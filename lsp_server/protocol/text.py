"""Bytes as text and lines, without losing any: line ends, a BOM and bytes that are not UTF-8 all survive."""

import re
from collections.abc import Sequence
from functools import lru_cache

BOM = "\ufeff"
_LONG, _HUGE = 10_000, 200_000  # characters

# Not str.splitlines, which also splits at form feeds and U+2028. LSP knows only these three line ends.
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_LINE_END = re.compile(r"\r\n|\r|\n")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def readable(text: str) -> str:
    """For a person or a model: bytes that are not UTF-8 become U+FFFD."""
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def split_lines(text: str) -> list[str]:
    """Each line keeps its end."""
    return list(_split_long(text)) if _LONG < len(text) < _HUGE else _split(text)


def _split(text: str) -> list[str]:
    if "\r" not in text and len(lines := text.splitlines(keepends=True)) == text.count("\n") and text[-1:] == "\n":
        return lines  # several times as fast
    return _LINE.findall(text)


_split_long = lru_cache(maxsize=6)(_split)  # placing a hunk asks for the same few texts many times


def bare(line: str) -> str:
    return line.rstrip("\r\n")


def bare_lines(lines: Sequence[str]) -> list[str]:
    return [line.rstrip("\r\n") for line in lines]


def line_ends(text: str) -> dict[str, int]:
    """How often each style of line end occurs, if it does."""
    returns, both = (text.count("\r"), text.count("\r\n")) if "\r" in text else (0, 0)
    counts = {"\n": text.count("\n") - both, "\r\n": both, "\r": returns - both}
    return {end: count for end, count in counts.items() if count}


def usual_line_end(text: str) -> str | None:
    counts = line_ends(text)
    return max(counts, key=counts.__getitem__) if counts else None


def with_line_ends(text: str, end: str) -> str:
    return text if end == "\n" and "\r" not in text else _LINE_END.sub(end, text)
