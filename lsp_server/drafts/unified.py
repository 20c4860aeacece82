"""A change as unified text, in the form that `git apply` reads."""

from collections.abc import Iterator

from lsp_server.drafts.diff import Span, diff
from lsp_server.drafts.files import File
from lsp_server.drafts.text import bare, decode, readable, split_lines
from lsp_server.protocol.visible import visible

_CONTEXT = 3


def unified(path: str, before: File | None, after: File | None) -> str:
    if before == after:
        return ""
    name = visible(path, keep="")
    old, new = f"a/{name}" if before else "/dev/null", f"b/{name}" if after else "/dev/null"
    parts = [f"diff --git a/{name} b/{name}\n", _modes(before, after)]
    old_data, new_data = before.data if before else b"", after.data if after else b""
    if b"\0" in old_data or b"\0" in new_data:
        parts.append(f"Binary files {old} and {new} differ\n" * (old_data != new_data))
    elif old_data != new_data:
        gap = "\t" * (" " in name)  # marks the end of a name with spaces
        parts += [
            f"--- {old}{gap}\n+++ {new}{gap}\n",
            *_hunks(split_lines(decode(old_data)), split_lines(decode(new_data))),
        ]
    return readable("".join(parts))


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
        ending = "\n\\ No newline at end of file\n" if bare(line) == line else "" if line.endswith("\n") else "\n"
        yield mark + line + ending
