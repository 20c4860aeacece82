"""What a feature can put before the user, and the place in a document that it is asked about."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import frozen
from lsprotocol.types import DiagnosticSeverity

from lsp_server.client import Buffer
from lsp_server.protocol.codec import to_json
from lsp_server.protocol.positions import Encoding, offset_of, text_in, width
from lsp_server.protocol.types import Agent, Diagnostic, Position, Range

SOURCE = "subagent"
_LINE_END = 2**31 - 1

Handler = Callable[[Any], Awaitable[Any]]


@frozen
class Action:
    title: str
    command: str
    params: object
    kind: str = "quickfix"
    is_local: bool = True  # it belongs to the cursor's place, and so comes before those that do not

    def as_command(self) -> dict[str, Any]:
        return {"title": self.title, "command": self.command, "arguments": [to_json(self.params)]}


@frozen
class OwnDiagnostic:
    """A diagnostic of ours."""

    uri: str
    range: Range
    message: str
    severity: DiagnosticSeverity = DiagnosticSeverity.Hint


@frozen
class Choice:
    """A completion, which replaces the `typed` text before the cursor."""

    label: str
    text: str
    typed: str
    doc: str


@frozen
class Place:
    buffer: Buffer
    path: Path
    span: Range
    encoding: Encoding
    problems: tuple[Diagnostic, ...] = ()  # those of other servers

    @property
    def uri(self) -> str:
        return self.buffer.uri

    @property
    def line(self) -> int:
        return self.span.start.line

    @property
    def line_text(self) -> str:
        return line_of(self.buffer.text, self.line)

    @property
    def before_cursor(self) -> str:
        line = self.line_text
        return line[: offset_of(line, Position(0, self.span.start.character), self.encoding)]

    def touches(self, lines: range) -> bool:
        own = lines_of(self.span)
        return own.start < lines.stop and lines.start < own.stop


class Feature:
    """Each method answers with nothing, until a feature has something to say."""

    @property
    def commands(self) -> Mapping[str, Handler]:
        return {}

    def agent_changed(self, before: Agent | None, agent: Agent) -> None:
        pass

    async def actions(self, place: Place) -> Sequence[Action]:
        return ()

    async def hover(self, place: Place) -> Sequence[str]:
        """Markdown."""
        return ()

    async def choices(self, place: Place) -> Sequence[Choice]:
        return ()

    async def refresh(self) -> Sequence[OwnDiagnostic]:
        """Called soon after any change. It brings what the feature shows up to date, and gives all its marks."""
        return ()


def lines_of(span: Range) -> range:
    """At least one. A range that ends at the start of a line does not hold that line."""
    return range(span.start.line, max(span.end.line + bool(span.end.character), span.start.line + 1))


def line_of(text: str, line: int) -> str:
    return text_in(text, Range(Position(line, 0), Position(line, _LINE_END)), "utf-32")


def whole_line(text: str, line: int, encoding: Encoding) -> Range:
    return Range(Position(line, 0), Position(line, width(line_of(text, line), encoding)))
