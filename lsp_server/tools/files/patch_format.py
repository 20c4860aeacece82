"""Reads the patches that OpenAI's models write, and finds where each part belongs."""

import re
from collections.abc import Callable, Iterator

from attrs import Factory, define

from lsp_server.tools.files.rewrite import Replacement
from lsp_server.tools.tool import ToolError

_FILE = re.compile(r"\*\*\* (Add|Delete|Update) File: *(.+?)\s*")
_MOVE = re.compile(r"\*\*\* Move to: *(.+?)\s*")
_NUMBERS = re.compile(r"-\d+(,\d+)? \+\d+(,\d+)? @@ ?")
_READINGS: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip)


@define
class Part:
    anchors: list[str] = Factory(list)  # lines that come before it, such as its function's first
    lines: list[str] = Factory(list)  # each after a space, a minus or a plus
    is_at_end: bool = False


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
        elif files and line.startswith("@@"):
            files[-1].parts += [Part()] if files[-1].parts[-1].lines else []
            files[-1].parts[-1].anchors += filter(None, [_NUMBERS.sub("", line[2:].strip()).removesuffix("@@").strip()])
        elif files and line[:1] in ("+" if files[-1].action == "Add" else " +-"):
            files[-1].parts[-1].lines.append(line or " ")
        elif line.strip() and line.rstrip() not in ("*** Begin Patch", "*** End Patch"):
            raise ToolError(f"The patch cannot be read at {line!r:.100}. A line starts with ***, @@, a space, + or -.")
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
    for anchor in part.anchors:
        found = _find(lines, [anchor], start) or [
            n for n in range(start, len(lines)) if lines[n].strip().startswith(anchor)
        ]
        if not found and not any(line.strip().startswith(anchor) for line in lines[:start]):
            raise ToolError(f"Nothing was changed: {path} has no line `{anchor:.200}`.")
        start = found[0] if found else start
    if not (old := [line[1:] for line in part.lines if line[0] != "+"]):
        return start + 1 if part.anchors and not part.is_at_end else len(lines)
    while not (found := _find(lines, old, start)) and len(old) > 1 and part.lines[-1] == " ":
        del old[-1], part.lines[-1]  # an empty line before the next part
    if part.is_at_end and len(lines) - len(old) in found:
        return len(lines) - len(old)
    if not found:
        shown = "\n".join(old[:20])
        raise ToolError(f"Nothing was changed: these lines are not in {path}, after the part before them:\n{shown}")
    if len(found) > 1 and not (part.anchors or start):
        places = ", ".join(str(n + 1) for n in found[:10])
        raise ToolError(
            f"Nothing was changed: the first part fits {path} at lines {places}. Add context, or an @@ line."
        )
    return found[0]


def _find(lines: list[str], wanted: list[str], start: int) -> list[int]:
    """Every place, under the strictest reading of spaces that finds one."""
    for read in _READINGS:
        have, want = list(map(read, lines)), list(map(read, wanted))
        if found := [n for n in range(start, len(have)) if have[n] == want[0] and have[n : n + len(want)] == want]:
            return found
    return []
