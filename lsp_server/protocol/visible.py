"""Makes text safe to show, so that it can neither drive a terminal nor hide part of itself."""

import re
import unicodedata
from collections.abc import Sequence

_HIDDEN_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})


def visible(text: str, keep: str = "\n\t") -> str:
    """Spells out control, formatting and direction characters, except those in `keep`."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if char not in keep and unicodedata.category(char) in _HIDDEN_CATEGORIES else char
        for char in text
    )


def one_line(text: str, width: int = 80) -> str:
    line = visible(" ".join(text[: width * 4].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def cut_middle(text: str, limit: int) -> str:
    """Keeps the start and the end, where a long output says what ran and how it ended."""
    if len(text) <= limit:
        return text
    half = max(limit - 50, 2) // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half} characters cut …]\n{text[-half:]}"


def ticks_around(text: str, least: int = 3) -> str:
    """A Markdown fence that nothing in the text can close."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def without_escapes(output: str) -> str:
    """A program's output without its colours and cursor movements."""
    if "\x1b" not in output:
        return output
    from rich.text import Text  # not before the answer to `initialize`

    lines = output.split("\n")
    return "\n".join(Text.from_ansi(line.rstrip("\r")).plain if "\x1b" in line else line for line in lines)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' if number != 1 else ''}"


def some(paths: Sequence[str], most: int = 10) -> str:
    more = f" and {len(paths) - most:,} more" if len(paths) > most else ""
    return ", ".join(one_line(path, 120) for path in paths[:most]) + more
