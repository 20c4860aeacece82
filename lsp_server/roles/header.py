"""Reads the header of a Markdown role a line at a time, since many headers in use are not valid YAML."""

import re
import textwrap
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

from attrs import Factory, define

from lsp_server.config.faults import Fault, Severity, Unreadable
from lsp_server.config.spelling import near_word, same_word
from lsp_server.config.toml import check_shape
from lsp_server.protocol import limits

_FENCE = re.compile(r"\s*-{3,}\s*")
_FIELD = re.compile(r"""(\s*)["']?([^\W\d][\w -]{0,60})["']?[ \t]?[:=\uff1a](.*)""")
_BLOCK = re.compile(r"[|>][+\-\d]{0,2}(\s+#.*)?")
_COMMENT = re.compile(r"(?:^|(?<=\s))#.*")
_LIST_ITEM = re.compile(r"[^\s,;\uff0c\[\]\"'`\u2018\u2019\u201c\u201d()]+(?:[ \t]?\([^()]*\)?)?")
_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d", "\u2018": "\u2019"}


@define
class Field:
    line: int
    first: str  # what follows the colon
    more: list[str] = Factory(list)

    @cached_property
    def is_nested(self) -> bool:
        """Whether indented lines below belong to it, whatever they look like."""
        open_quote = self.first[:1] in ('"', "'") and self.first[0] not in re.sub(r"''|\\.", "", self.first[1:])
        return open_quote or not _COMMENT.sub("", self.first) or bool(_BLOCK.fullmatch(self.first))

    def word(self) -> str:
        return _unquoted(self._uncommented().strip())

    def words(self) -> list[str]:
        """From `a, b`, `[a, b]` or a dashed list. Parentheses stay with their word."""
        return [word for word in _LIST_ITEM.findall(self._uncommented()) if word not in ("-", "|", ">", ">-", "|-")]

    def prose(self, *, comments: bool = False) -> str:
        """`#` is text, as in "fixes issue #4", unless `comments` is set and a space follows it."""
        if _BLOCK.fullmatch(self.first):
            block = textwrap.dedent("\n".join(self.more)).strip()
            return block if self.first.startswith("|") else " ".join(block.split())
        text = " ".join(filter(None, (line.strip() for line in [self.first, *self.more])))
        closing = text.rfind(_QUOTES[text[0]]) if text[:1] in _QUOTES else 0
        if closing > 0 and not _COMMENT.sub("", text[closing + 1 :]).strip():
            return _unquoted(text[: closing + 1])
        return re.split(r"(?:^|\s)#(?:\s|$)", text, maxsplit=1)[0].strip() if comments else text

    def data(self) -> Any:
        """The value as YAML, for the one field that nests."""
        import yaml

        text, depth = "\n".join([f"value: {self.first}", *self.more]), 0
        try:
            for count, event in enumerate(yaml.parse(text, yaml.SafeLoader)):
                depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
                check_shape(depth, count)
                if isinstance(event, yaml.AliasEvent):
                    raise Unreadable("YAML aliases are not supported")
            return yaml.safe_load(text)["value"]
        except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError):
            raise Unreadable("is not valid YAML") from None

    def _uncommented(self) -> str:
        return "\n".join(_COMMENT.sub("", line) for line in [self.first, *self.more])


def _unquoted(text: str) -> str:
    if len(text) < 2 or _QUOTES.get(text[0]) != text[-1]:
        return text
    if text[0] == '"':
        return re.sub(r'\\([nt"\\])', lambda match: {"n": "\n", "t": "\t"}.get(match[1], match[1]), text[1:-1]).strip()
    return text[1:-1].replace("''", "'").strip()


@define
class Header:
    body: str
    fields: dict[str, Field] = Factory(dict)
    faults: list[Fault] = Factory(list)
    unknown: list[str] = Factory(list)  # the lines that start a field which the format lacks

    def fault(self, key: str, message: str, severity: Severity = "error") -> None:
        self.faults.append(Fault((key,), message, severity, self.fields[key].line if key in self.fields else 0))

    def word(self, key: str) -> str | None:
        return (self.fields[key].word() or None) if key in self.fields else None

    def choice(self, key: str, choices: Collection[str], *, required: bool = False) -> Any:
        word = self.word(key)
        choice = same_word(word, choices) if word else None
        if word and not choice:
            self.fault(key, f"expected one of {', '.join(choices)}, got {word!r:.60}")
        elif required and not word:
            self.fault(key, f"is required: {' or '.join(choices)}")
        return choice


def header_span(lines: list[str]) -> tuple[int, int | None] | None:
    """The lines of the opening and closing `---`."""
    start = next((index for index, line in enumerate(lines) if line.strip()), 0)
    if not _FENCE.fullmatch(lines[start]):
        return None
    indent = len(lines[start]) - len(lines[start].lstrip())
    fences = (index for index in range(start + 1, len(lines)) if _FENCE.fullmatch(lines[index]))
    return start, next((index for index in fences if lines[index].index("-") <= indent + 1), None)


def read_header(text: str, keys: Collection[str], restricting: Mapping[str, str], prose: str) -> Header:
    """`restricting` maps spellings to the keys that must survive a slip. The field `prose` may run over lines."""
    lines = text.split("\n")
    if (span := header_span(lines)) is None:
        raise Unreadable("the file must start with a header between two --- lines")
    start, end = span
    if end is None:
        raise Unreadable("the header has no closing --- line", start)
    if end - start > limits.HEADER_LINES:
        raise Unreadable(f"the header is longer than the limit of {limits.HEADER_LINES} lines", start)
    scanner = _Scanner(Header("\n".join(lines[end + 1 :]).strip()), keys, restricting, prose)
    for number in range(start + 1, end):
        scanner.take(number, lines[number].replace("\u00a0", " "))
    lists = (field for key, field in scanner.header.fields.items() if key in restricting)
    check_shape(values=sum(len(field.words()) for field in lists))
    return scanner.header


@define
class _Scanner:
    header: Header
    keys: Collection[str]
    restricting: Mapping[str, str]
    prose: str
    current: Field | None = None
    margin: int = 0
    spilled: bool = False  # the prose has gone on over unindented lines, such as `user: ...` in an example
    in_example: bool = False

    def take(self, number: int, line: str) -> None:
        text = line.strip()
        indented = len(line) - len(line.lstrip()) > self.margin
        if self.current and (not text or (indented and self.current.is_nested)):
            self.current.more.append(line)
        elif text and not text.startswith("#"):
            in_prose = self.current is not None and self.current is self.header.fields.get(self.prose)
            if not self._starts_field(number, line, continues=indented or (in_prose and self.spilled)):
                self._continue(number, line, in_prose=in_prose, indented=indented)
            if "example>" in line:
                self.spilled, self.in_example = True, line.rfind("<example>") > line.rfind("</example>")

    def _starts_field(self, number: int, line: str, *, continues: bool) -> bool:
        match = _FIELD.match(line)
        if match is None or (self.in_example and match[2] not in self.keys and match[2][0].isupper()):
            return False
        key = self._key(match[2], number)
        if key is None and self.current and continues:
            return False
        self.current, self.margin = Field(number, match[3].strip()), len(match[1])
        self.spilled = self.in_example = False
        if key:
            _add(self.header, key, self.current)
        else:
            self.header.unknown.append(f"{match[2].strip().replace(' ', '_')}: {match[3]}")
        return True

    def _continue(self, number: int, line: str, *, in_prose: bool, indented: bool) -> None:
        word = line.split()[0]
        if not indented and (word[0].islower() or not in_prose) and near_word(word, self.restricting):
            self.header.faults.append(Fault((), f"line {number + 1} lacks the colon after its key", line=number))
        elif self.current and (in_prose or indented or word[0] in "-]"):
            self.current.more.append(line)
            self.spilled |= not indented
        else:
            self.header.faults.append(Fault((), f"line {number + 1} is not of the form `key: value`", line=number))

    def _key(self, written: str, line: int) -> str | None:
        if key := same_word(written, self.keys):
            return key
        if spelling := near_word(written, self.restricting):
            key = self.restricting[spelling]
            self.header.faults.append(Fault((written,), f"unknown key, read as {key}", "warning", line))
        elif meant := near_word(written, self.keys):
            self.header.faults.append(Fault((written,), f"unknown key; did you mean {meant}?", "hint", line))
        return key


def _add(header: Header, key: str, field: Field) -> None:
    earlier = header.fields.setdefault(key, field)
    if earlier is not field and (earlier.first != field.first or field.is_nested):
        header.faults.append(Fault((key,), f"is set twice, first on line {earlier.line + 1}", line=field.line))


def optional_header(text: str, keys: Collection[str]) -> Header:
    """For a file that may be all body. Raises Unreadable for a header without an end."""
    if header_span(text.split("\n")) is None:
        return Header(text.strip())
    return read_header(text, keys, {}, "description")
