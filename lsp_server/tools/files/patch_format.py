"""Reads the patches that OpenAI's models write, and finds where each part belongs."""

import re
from collections.abc import Iterator

from attrs import Factory, define

from lsp_server.tools.files.rewrite import Replacement
from lsp_server.tools.tool import ToolError

_FILE = re.compile(r"\*\*\* (Add|Delete|Update) File: *(.+?)\s*")
_MOVE = re.compile(r"\*\*\* Move to: *(.+?)\s*")
_HEADER = re.compile(r"@@(?: -(\d+)(?:,\d+)? \+\d+(?:,\d+)? @@)? ?(.*?)(?: @@)?\s*")
_CONTINUES = re.compile(r"[{})\]#]|end\b|//|where\b|(public|private|protected):")
_PUNCTUATION = str.maketrans("\u2010\u2011\u2013\u2014\u2212\u2018\u2019\u201c\u201d\u00a0", "-----''\"\" ")


@define
class Part:
    anchors: list[str] = Factory(list)  # lines that come before it, such as its function's first
    lines: list[str] = Factory(list)  # each after a space, a minus or a plus
    is_at_end: bool = False
    line: int | None = None  # as in a unified diff's header


@define
class FilePatch:
    action: str
    path: str
    new_path: str | None = None
    parts: list[Part] = Factory(list)


def parse_patch(text: str) -> list[FilePatch]:
    lines = [*text.replace("\r\n", "\n").split("\n")]
    marks = [line.rstrip() for line in lines]
    if "*** Begin Patch" not in marks or "*** End Patch" not in marks:
        raise ToolError("A patch starts with the line `*** Begin Patch`, and ends with `*** End Patch`.")
    files: list[FilePatch] = []
    for line in lines[marks.index("*** Begin Patch") + 1 : len(marks) - 1 - marks[::-1].index("*** End Patch")]:
        if found := _FILE.fullmatch(line):
            files.append(FilePatch(found[1], found[2], parts=[Part()]))
        elif files and (found := _MOVE.fullmatch(line)):
            files[-1].new_path = found[1]
        elif files and line.rstrip() == "*** End of File":
            files[-1].parts[-1].is_at_end = True
        elif files and (found := _HEADER.fullmatch(line)):
            files[-1].parts += [Part()] if files[-1].parts[-1].lines else []
            files[-1].parts[-1].anchors += [found[2]] if found[2].strip() and not found[1] else []
            files[-1].parts[-1].line = int(found[1]) if found[1] else None
        elif files and files[-1].action == "Add" and not line:
            files[-1].parts[-1].lines.append(" ")
        elif line.startswith("\\ No newline"):
            pass
        elif files and line[:1] in (("+",) if files[-1].action == "Add" else ("", " ", "+", "-")):
            files[-1].parts[-1].lines.append(line or " ")
        elif line.strip() and line.rstrip() not in ("*** Begin Patch", "*** End Patch"):
            raise ToolError(f"The patch cannot be read at {line!r:.100}. A line starts with ***, @@, a space, + or -.")
    for added in (file.parts[-1].lines for file in files if file.action == "Add"):
        while added[-1:] == [" "]:  # empty lines before the next file
            added.pop()
    if not files:
        raise ToolError("The patch names no file.")
    return files


def replacements(text: str, patch: FilePatch) -> Iterator[Replacement]:
    """Only the lines that it removes and adds, so those around them keep their bytes."""
    lines = text.removesuffix("\n").split("\n") if text else []
    starts = [0]
    for line in lines:
        starts.append(starts[-1] + len(line) + 1)
    at = 0
    for part in (part for part in patch.parts if part.lines):
        at = _place(lines, part, at, patch.path)
        for run in re.finditer(r" +|[-+]+", "".join(line[0] for line in part.lines)):
            removed = len(run[0]) - run[0].count("+")
            if run[0][0] != " ":
                start, end = starts[at], starts[at + removed]
                new = "".join(f"{line[1:]}\n" for line in part.lines[run.start() : run.end()] if line[0] == "+")
                if end > len(text):  # its last line has no line end
                    new = ("\n" if start > len(text) else "") + new.removesuffix("\n")
                yield min(start, len(text)), min(end, len(text)), new
            at += removed


def _place(lines: list[str], part: Part, start: int, path: str) -> int:
    """Where the part begins. It must be clear: a patch that lands in the wrong place would look as if it had worked."""
    anchor, end = _anchored(lines, part, start, path)
    start = max(start, anchor or 0)
    while (
        len(part.lines) > 1 and part.lines[-1] == " " and all(line[0] == "+" for line in part.lines[:-1] if line != " ")
    ):
        part.lines.pop()  # an empty line before the next part
    if not (old := [line[1:] for line in part.lines if line[0] != "+"]):
        if part.line is not None and not part.is_at_end:
            return min(max(part.line, start), len(lines))
        return len(lines) if anchor is None or part.is_at_end else max(anchor + 1, start)
    while not (found := _find(lines, old, start)) and len(old) > 1 and part.lines[-1] == " ":
        del old[-1], part.lines[-1]
    found = [n for n in found if n + len(old) == len(lines)] if part.is_at_end else [n for n in found if n < end]
    if not found:
        where = (
            "at the end of"
            if part.is_at_end
            else "in"
            if anchor is None
            else f"under `{lines[anchor].strip():.100}` in"
        )
        shown = "\n".join(old[:20])
        raise ToolError(
            f"Nothing was changed: these lines are not {where} {path}, after the part before them:\n{shown}"
        )
    if part.line is not None and part.line - 1 in found:
        return part.line - 1
    if len(found) > 1:
        places = ", ".join(str(n + 1) for n in found[:10])
        raise ToolError(f"Nothing was changed: a part fits {path} at lines {places}. Add context, or an @@ line.")
    return found[0]


def _anchored(lines: list[str], part: Part, start: int, path: str) -> tuple[int | None, int]:
    """The line of its innermost anchor, and the end of the block that this opens. It may be inside that already."""
    anchor, end = None, len(lines)
    for text in part.anchors:
        among = range(0 if anchor is None else anchor + 1, end)
        begins = re.compile(rf"{re.escape(text.strip())}(?!(?<=\w)\w)")
        fitting = [n for n in among if _plain(lines[n]) == _plain(text)] if text[0].isspace() else []
        fitting = fitting or [n for n in among if begins.match(lines[n].strip())]
        if not (fitting := [n for n in fitting if _block_end(lines, n) > start or n >= start]):
            raise ToolError(
                f"Nothing was changed: {path} has no line `{text.strip():.200}` there. Keep parts in the file's order."
            )
        anchor = next((n for n in fitting if _plain(lines[n]) == _plain(text)), fitting[0])
        if (block_end := _block_end(lines, anchor)) > anchor + 1:  # a plain line bounds nothing
            end = block_end
    return anchor, end


def _block_end(lines: list[str], first: int) -> int:
    """With its closing bracket. The brace or the rest of a signature may stand on later lines."""
    depth, end = _indent(lines[first]), first + 1
    for number in range(first + 1, len(lines)):
        if text := lines[number].strip():
            if _indent(lines[number]) <= depth and not _CONTINUES.match(text):
                break
            end = number + 1
    return end


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _plain(line: str) -> str:
    """Indentation counts, since it can be meaning. Spaces at the end, and the kind of a dash or a quote, do not."""
    return line.rstrip().translate(_PUNCTUATION)


def _find(lines: list[str], wanted: list[str], start: int) -> list[int]:
    have, want = list(map(_plain, lines)), list(map(_plain, wanted))
    return [n for n in range(start, len(have)) if have[n] == want[0] and have[n : n + len(want)] == want]
