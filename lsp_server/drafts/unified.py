"""A change as unified text, in the form that `git apply` reads."""

import os
import re
from collections.abc import Iterator

from lsp_server.drafts.diff import Span, diff
from lsp_server.drafts.files import File
from lsp_server.drafts.text import decode, readable
from lsp_server.protocol.visible import visible

_CONTEXT = 3
_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # for git, a lone CR ends no line


def unified(path: str, before: File | None, after: File | None) -> str:
    if before == after:
        return ""
    a, b = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    old, new = a if before else "/dev/null", b if after else "/dev/null"
    parts = [f"diff --git {a} {b}\n", _modes(before, after)]
    old_data, new_data = before.data if before else b"", after.data if after else b""
    if b"\0" in old_data or b"\0" in new_data:
        parts.append(f"Binary files {old} and {new} differ\n" * (old_data != new_data))
    elif old_data != new_data:
        gap = "\t" * (" " in path)  # marks the end of a name with spaces
        parts += [
            f"--- {old}{gap}\n+++ {new}{gap}\n",
            *_hunks(_LINE.findall(decode(old_data)), _LINE.findall(decode(new_data))),
        ]
    return readable("".join(parts))


def _quoted(name: str) -> str:
    """As git writes a name with quotes, backslashes or characters that do not show."""
    escaped = "".join(
        "".join(f"\\{byte:03o}" for byte in os.fsencode(char))
        if char in '"\\' or visible(char, keep="") != char
        else char
        for char in name
    )
    return name if escaped == name else f'"{escaped}"'


def _modes(before: File | None, after: File | None) -> str:
    if before and after:
        return f"old mode {before.mode:o}\nnew mode {after.mode:o}\n" * (before.mode != after.mode)
    return f"new file mode {after.mode:o}\n" if after else f"deleted file mode {before.mode:o}\n" if before else ""


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    groups: list[list[Span]] = []
    for span in diff(old, new):
        if groups and span.start - groups[-1][-1].end <= 2 * _CONTEXT:
            groups[-1].append(span)
        else:
            groups.append([span])
    for group in groups:
        first, last = group[0], group[-1]
        lead, trail = min(_CONTEXT, first.start), min(_CONTEXT, len(old) - last.end)
        old_range = _range(first.start - lead, last.end + trail)
        yield f"@@ -{old_range} +{_range(first.new_start - lead, last.new_end + trail)} @@\n"
        done = first.start - lead
        for span in group:
            yield from _marked(" ", old[done : span.start])
            yield from _marked("-", old[span.start : span.end])
            yield from _marked("+", new[span.new_start : span.new_end])
            done = span.end
        yield from _marked(" ", old[done : done + trail])


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line + ("" if line.endswith("\n") else "\n\\ No newline at end of file\n")
