"""All output passes through here, so that no text from a model, a file or a command can drive the terminal."""

import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from io import TextIOWrapper
from typing import IO, cast

from rich.cells import cell_len
from rich.console import Console, Group
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from lsp_server.protocol.codec import to_json
from lsp_server.protocol.visible import visible

Part = str | tuple[str, str]  # text, or text with its style
Line = Sequence[Part]

_BAR = "  │ "


class Prose(list[Part]):
    """A line that is broken between words at a terminal. Its continuations stand behind `margin`."""

    def __init__(self, head: Line, text: Part, margin: str) -> None:
        super().__init__([*head, text])
        self.margin = margin


class _Outlet:
    """A reader that has gone must not break the code that saves the work."""

    def __init__(self, file: IO[str] | None) -> None:
        if isinstance(file, TextIOWrapper):
            with suppress(OSError):  # it flushes what an earlier write could not
                file.reconfigure(errors="backslashreplace", newline="" if not file.isatty() else None)
        self.encoding = getattr(file, "encoding", "utf-8")
        self.fault: OSError | None = None
        self._file = file

    def isatty(self) -> bool:
        return bool(self._file and self._file.isatty())

    def write(self, text: str) -> None:
        if self._file and not self.fault:
            try:
                self._file.write(text)
                self._file.flush()
            except OSError as fault:
                self.fault = fault

    def flush(self) -> None:
        """Every write is flushed."""


class Stream:
    def __init__(self, file: IO[str] | None) -> None:
        self.outlet = _Outlet(file)
        self.is_terminal = self.outlet.isatty()
        self.console = Console(file=cast(IO[str], self.outlet), markup=False, emoji=False, highlight=False)

    def line(self, *parts: Part) -> None:
        self.lines([parts])

    def lines(self, lines: Iterable[Line]) -> None:
        self.send(segment for line in lines for row in self._rows(line) for segment in (*row, Segment.line()))

    def _rows(self, line: Line) -> list[list[Segment]]:
        parts = segments(line)
        if not (self.is_terminal and isinstance(line, Prose)):
            return [parts]
        *head, (text, style, _) = parts
        room = max(self.console.width - max(sum(part.cell_length for part in head), len(line.margin)), 20)
        first, *rest = (Segment(row.plain, style) for row in Text(text).wrap(self.console, room, tab_size=4))
        return [[*head, first], *([*segments([(line.margin, "dim")]), row] for row in rest)]

    def table(self, lines: Iterable[Line]) -> None:
        """At a terminal a row is cut short, since a wrapped one would hide the columns."""
        if self.is_terminal:
            self.console.print(Group(*map(cropped, lines)))
        else:
            self.lines(lines)

    def sections(self, sections: Iterable[Sequence[Line]]) -> None:
        """With a blank line between them."""
        self.lines([line for section in sections if section for line in ([], *section)][1:])

    def advise(self, lines: Sequence[Line]) -> None:
        self.lines([[], *lines] if lines else [])

    def send(self, safe: Iterable[Segment]) -> None:
        self.console.print(Segments(safe), soft_wrap=True, end="")

    def json(self, value: object) -> None:
        self.outlet.write(json.dumps(to_json(value)) + "\n")  # in ASCII, with every control character escaped

    def check_written(self) -> None:
        fault = self.outlet.fault
        if fault and not isinstance(fault, BrokenPipeError):  # a reader such as `head` has had enough
            raise OSError(f"The output could not be written: {fault.strerror}.")


class Screen:
    """Results go to `out`. Progress, questions, faults and advice go to `err`."""

    def __init__(self) -> None:
        self.out, self.err = Stream(sys.stdout), Stream(sys.stderr)
        self.has_user = self.err.is_terminal and bool(sys.stdin and sys.stdin.isatty())

    def error(self, text: str) -> None:
        self.err.lines(labelled("error", "bold red", text))

    def warn(self, text: str) -> None:
        self.err.lines(labelled("warning", "yellow", text))


def segments(line: Line) -> list[Segment]:
    return [
        Segment(visible(text, keep="\t"), Style.parse(style) if style else None)
        for text, style in ((part, "") if isinstance(part, str) else part for part in line)
    ]


def cropped(line: Line) -> Text:
    parts = ((segment.text, segment.style or "") for segment in segments(line))
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


def paragraph(text: str, margin: str = "", style: str = "") -> list[Line]:
    return [[(margin, "dim"), (line.removesuffix("\r"), style)] for line in text.rstrip("\r\n").split("\n")]


def quoted(text: str, style: str = "") -> list[Line]:
    """Behind a bar, so that no line of it passes for one of ours."""
    return [Prose(line[:1], line[1], _BAR) for line in paragraph(text, _BAR, style)]


def labelled(label: str, style: str, text: str) -> list[Line]:
    first, _, rest = text.partition("\n")
    return [Prose([(f"{label}: ", style)], first, "  "), *(quoted(rest) if rest.strip() else ())]


def columns(rows: Sequence[Line]) -> list[Line]:
    """Each part is a cell. A column that is empty throughout takes no room."""
    sizes = [[cell_len(segment.text) for segment in segments(row)] for row in rows]
    widths = [max(column) for column in zip(*sizes, strict=True)]
    lines: list[Line] = []
    for row, own in zip(rows, sizes, strict=True):
        cells = zip(row, own, widths, strict=True)
        parts = [part for cell, size, width in cells if width for part in (cell, " " * (width - size + 2))]
        while parts and not segments(parts[-1:])[0].text.strip():
            parts.pop()
        lines.append(parts)
    return lines
