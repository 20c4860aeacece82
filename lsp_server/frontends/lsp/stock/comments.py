"""Finds `@role task` comments, in any language and without parsing one."""

import re
from collections.abc import Iterator
from itertools import islice

from attrs import frozen

from lsp_server.protocol.text import BOM, bare_lines, split_lines

_LINE_CHARACTERS = 4000  # a longer line is data or minified
_MOST_COMMENTS = 500
_DOC_COMMENT_LINES = 200

_ANYWHERE = r"\#{1,8}|//|--(?:\[\[)?|;{1,4}|%{1,3}|/\*|\{/\*|<!--|<%\#|<%--|<\#|\(\*|\{-|\{\#|\{\{!(?:--)?|\#\||\#="
_FIRST_ON_ITS_LINE = r"""["'!*]\s|(?i:rem)\s|dnl\s|::|\.\.\s"""
_OPENING = re.compile(rf"(?:^\s*(?P<first>{_FIRST_ON_ITS_LINE})|(?<![^\s;,)}}\]])(?P<marker>{_ANYWHERE}))\s*@")
_ROLE = r"\w[\w.-]*"
_TASK = re.compile(rf"(?P<role>{_ROLE})(?:\((?P<scope>.*?)\))?[:,]?\s+(?P<prompt>[^\s#/].*)")
# fmt: off
_CLOSERS = {
    "/*": "*/", "{/*": "*/", "* ": "*/", "<!--": "-->", "<%#": "%>", "<%--": "--%>", "<#": "#>", "(*": "*)", "{-": "-}",
    "{#": "#}", "{{!": "}}", "{{!--": "--}}", "#|": "|#", "#=": "=#", "--[[": "]]",
}
# fmt: on
_STRINGS = re.compile(r""""(?:\\.|[^"\\])*"|`[^`]*`|(?<!\w)'(?:\\.|[^'\\])*'(?!\w)""")
_GLOBS = re.compile(r"(?:\{[^{}]*\}|[^,])+")
_OPTION = re.compile(r"attempts *= *(?P<attempts>[0-9]{1,4})|each *= *(?P<each>.+)")
# Roles of these names meet JSDoc's, Swagger's and Helm's tags, which take a value where a task has a sentence.
_TAG_NAMES = frozenset({"default", "security", "performance", "author", "example", "test", "todo", "internal"})
_SENTENCE = re.compile(r"[^\W\d]\S*\s+\S+\s+\S")


@frozen
class Comment:
    lines: range
    role: str
    scope: tuple[str, ...] | None
    prompt: str
    attempts: int | None = None
    each: tuple[str, ...] | None = None


def comments_in(text: str) -> list[Comment]:
    """Whether a role of that name exists is the caller's to check."""
    if "@" not in text:
        return []
    lines = bare_lines(split_lines(text.removeprefix(BOM)))
    found = (_comment(lines, number) for number, line in enumerate(lines) if "@" in line)
    return list(islice(filter(None, found), _MOST_COMMENTS))


def globs_in(listed: str) -> tuple[str, ...]:
    return tuple(filter(None, (glob.strip().strip("\"'") for glob in _GLOBS.findall(listed))))


def role_being_typed(before_cursor: str) -> str | None:
    """What follows the `@` that opens a comment, if the cursor is still in that word."""
    for opening in _openings(before_cursor):
        if re.fullmatch(f"(?:{_ROLE})?", typed := before_cursor[opening.end() :]):
            return typed
    return None


def is_documentation(lines: list[str], number: int) -> bool:
    """Whether a line that starts with `*` is anything but the inside of a plain block comment."""
    if not lines[number].lstrip().startswith("*"):
        return False
    above = (line.lstrip() for line in reversed(lines[max(number - _DOC_COMMENT_LINES, 0) : number]))
    opening = next((line for line in above if not line.startswith("*")), "")
    return not re.match(r"/\*(?![*!])", opening)


def _openings(line: str) -> Iterator[re.Match[str]]:
    if len(line) > _LINE_CHARACTERS:
        return
    for opening in _OPENING.finditer(line):
        if opening["first"]:
            quote = opening["first"][0]
            if quote not in "\"'" or not line.rstrip(",; ").endswith(quote):
                yield opening
        elif not _is_in_string(line, opening.start()):
            yield opening


def _is_in_string(line: str, offset: int) -> bool:
    return any(string.start() < offset < string.end() for string in _STRINGS.finditer(line))


def _comment(lines: list[str], number: int) -> Comment | None:
    line = lines[number]
    opening = next(_openings(line), None)
    if opening is None or (opening["first"] and is_documentation(lines, number)):
        return None
    closer = _CLOSERS.get(opening["first"] or opening["marker"], "\n")
    body, closed, _ = line[opening.end() :].partition(closer)
    if (task := _TASK.fullmatch(body.rstrip())) is None:
        return None
    if task["role"].casefold() in _TAG_NAMES and not _SENTENCE.match(task["prompt"]):
        return None
    prefix = line[: opening.end() - 1]
    more = [] if closed or line[: opening.start()].strip() else list(_continued(lines, number + 1, prefix, closer))
    given = globs_in(task["scope"] or "")
    options = [option for option in map(_OPTION.fullmatch, given) if option]
    globs = tuple(glob for glob in given if not _OPTION.fullmatch(glob))
    return Comment(
        range(number, number + 1 + len(more)),
        task["role"],
        None if task["scope"] is None or (options and not globs) else globs,
        "\n".join([task["prompt"], *more]),
        next((int(option["attempts"]) for option in options if option["attempts"]), None),
        tuple(option["each"] for option in options if option["each"]) or None,
    )


def _continued(lines: list[str], start: int, prefix: str, closer: str) -> Iterator[str]:
    """The comment goes on in lines that open just as it does, up to an empty one or another tag."""
    for number in range(start, len(lines)):
        text = lines[number][len(prefix) :].partition(closer)[0].strip()
        if not lines[number].startswith(prefix) or not text or text.startswith("@"):
            return
        yield text
