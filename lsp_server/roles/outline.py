"""Tells which key each line of a TOML text belongs to. It works on text that is still being typed."""

import re
from collections import Counter

from attrs import frozen

from lsp_server.config.faults import Key
from lsp_server.config.spelling import fold
from lsp_server.config.toml import KEY, KEY_PART

_LONGEST_KEY = 4  # no setting lies deeper
_HEADER = re.compile(rf"[ \t]*+(\[\[?)[ \t]*+({KEY})")
_ASSIGNMENT = re.compile(rf"[ \t]*+({KEY})[ \t]*+=")
_TOKEN = re.compile(
    r'''"""(?:\\.|(?!""").)*+"{0,5}|\'\'\'(?:(?!\'\'\').)*+'{0,5}|"(?:\\[^\n]|[^"\n])*+"?|'[^'\n]*+'?|#[^\n]*+|[][{}\n]''',
    re.DOTALL,
)


@frozen
class Line:
    table: Key
    key: Key | None = None  # the key that this line starts
    in_value: bool = False  # it continues the value of an earlier line


def split_key(text: str) -> tuple[str, ...]:
    return tuple(part.strip("\"'") for part in re.findall(KEY_PART, text)[:_LONGEST_KEY])


def outline(text: str) -> list[Line]:
    starts = _statement_lines(text)
    lines: list[Line] = []
    table: Key = ()
    arrays = Counter[Key]()
    for number, line in enumerate(text.split("\n")):
        if number not in starts:
            lines.append(Line(table, in_value=True))
        elif header := _HEADER.match(line):
            table = split_key(header[2])
            if header[1] == "[[":
                arrays[table] += 1
                table = (*table, arrays[table] - 1)
            lines.append(Line(table, table))
        elif assignment := _ASSIGNMENT.match(line):
            lines.append(Line(table, (*table, *split_key(assignment[1]))))
        else:
            lines.append(Line(table))
    return lines


def _statement_lines(text: str) -> set[int]:
    starts, number, depth = {0}, 0, 0
    for token in _TOKEN.findall(text):
        number += token.count("\n")
        depth = max(depth + (token in ("[", "{")) - (token in ("]", "}")), 0)
        if token == "\n" and not depth:
            starts.add(number)
    return starts


class Locator:
    """Finds the line that sets a key, else the line of the nearest table around it, else the first."""

    def __init__(self, text: str) -> None:
        self._lines: dict[str, int] = {}
        for number, line in enumerate(outline(text)):
            for length in range(1, len(line.key or ()) + 1):
                self._lines.setdefault(_spelled((line.key or ())[:length]), number)

    def line_of(self, key: Key) -> int:
        found = (self._lines.get(_spelled(key[:length])) for length in range(len(key), 0, -1))
        return next((number for number in found if number is not None), 0)


def _spelled(key: Key) -> str:
    return fold("".join(map(str, key)))
