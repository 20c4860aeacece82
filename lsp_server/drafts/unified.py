"""A change as unified text, in the form that `git apply` reads."""

import base64
import hashlib
import os
import re
import stat
import string
import zlib
from collections.abc import Iterator

from lsp_server.drafts.diff import Span, diff
from lsp_server.drafts.files import File
from lsp_server.protocol.text import decode, readable
from lsp_server.protocol.visible import visible

_CONTEXT = 3
_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # for git, a lone CR ends no line
_LENGTHS = string.ascii_uppercase + string.ascii_lowercase  # of a binary patch's line, from 1 to 52 bytes


def unified(
    path: str, before: File | None, after: File | None, new_path: str | None = None, *, exact: bool = False
) -> str:
    """With `exact`, what is not UTF-8 text goes as a binary patch. Without, it is written for a person."""
    new_path = new_path or path
    if before and after and before.is_link != after.is_link:  # git knows no change of kind
        return unified(path, before, None, exact=exact) + unified(new_path, None, after, exact=exact)
    a, b = _quoted(f"a/{path}"), _quoted(f"b/{new_path}")
    old, new = a if before else "/dev/null", b if after else "/dev/null"
    parts = [
        _modes(before, after),
        f"rename from {_quoted(path)}\nrename to {_quoted(new_path)}\n" if path != new_path else "",
    ]
    old_data, new_data = before.data if before else b"", after.data if after else b""
    if old_data == new_data:
        pass
    elif exact and not (File(old_data).is_utf8 and File(new_data).is_utf8):
        parts.append(f"index {_blob_id(before)}..{_blob_id(after)}\nGIT binary patch\n")
        parts += [*_literal(new_data), *_literal(old_data)]
    elif b"\0" in old_data or b"\0" in new_data:
        parts.append(f"Binary files {old} and {new} differ\n")
    else:
        old_gap, new_gap = ("\t" if " " in name else "" for name in (old, new))  # marks the end of a name with spaces
        parts.append(f"--- {old}{old_gap}\n+++ {new}{new_gap}\n")
        parts += _hunks(_LINE.findall(decode(old_data)), _LINE.findall(decode(new_data)))
    return readable("".join([f"diff --git {a} {b}\n", *parts])) if any(parts) else ""


def _blob_id(file: File | None) -> str:
    if file is None:
        return "0" * 40
    return hashlib.sha1(b"blob %d\0%s" % (len(file.data), file.data), usedforsecurity=False).hexdigest()


def _literal(data: bytes) -> Iterator[str]:
    yield f"literal {len(data)}\n"
    packed = zlib.compress(data)
    for start in range(0, len(packed), len(_LENGTHS)):
        part = packed[start : start + len(_LENGTHS)]
        yield f"{_LENGTHS[len(part) - 1]}{base64.b85encode(part, pad=True).decode()}\n"
    yield "\n"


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
        return f"old mode {_mode(before)}\nnew mode {_mode(after)}\n" if _mode(before) != _mode(after) else ""
    return f"new file mode {_mode(after)}\n" if after else f"deleted file mode {_mode(before)}\n" if before else ""


def _mode(file: File) -> str:
    """Git knows only these three."""
    return "120000" if file.is_link else "100755" if file.mode & stat.S_IXUSR else "100644"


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
