"""What a server finds, and which of it is new. Plain data."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from attrs import frozen

from lsp_server.drafts.diff import Span, diff
from lsp_server.protocol.text import bare_lines, split_lines

ERROR, WARNING = 1, 2


class Problem(NamedTuple):
    path: str
    line: int  # from 0, as is the column
    column: int
    severity: int
    code: str
    message: str
    quote: str  # its line, without the indentation

    @property
    def essence(self) -> tuple[str, str, str]:
        """What stays when its line moves. Some messages cite a line."""
        return self.code, _without_lines(self.message), self.quote


@frozen
class Checked:
    """One file, as a server saw it."""

    lines: Sequence[str] = ()
    problems: Sequence[Problem] = ()

    @classmethod
    def of(cls, path: str, text: str, diagnostics: Sequence[Mapping[str, Any]]) -> "Checked":
        lines, problems = _lines(text) if diagnostics else [], set()
        for each in diagnostics:
            start = each["range"]["start"]
            line, column = int(start["line"]), int(start["character"])
            quote = lines[line].strip() if 0 <= line < len(lines) else ""
            severity, code = int(each.get("severity") or ERROR), str(each.get("code") or "")
            problems.add(Problem(path, line, column, severity, code, str(each["message"]), quote))
        return cls(lines, sorted(problems)) if problems else cls()

    @property
    def errors(self) -> list[Problem]:
        return [each for each in self.problems if each.severity == ERROR]


def introduced(before: Mapping[str, Checked], after: Mapping[str, Checked]) -> list[Problem]:
    """The errors that have no counterpart before. Each old one accounts for one at most, by the surest sign first."""
    old = [error for path, file in before.items() if file != after.get(path) for error in file.errors]
    new = [error for path, file in after.items() if file != before.get(path) for error in file.errors]
    both = {error.path for error in old} & {error.path for error in new}
    spans = {
        path: diff(before[path].lines, after[path].lines) for path in both if before[path].lines != after[path].lines
    }

    def was(error: Problem) -> Hashable:
        return error.path, _place(spans.get(error.path, ()), error.line)

    def now(error: Problem) -> Hashable:
        inside = (span for span in spans.get(error.path, ()) if span.new_start <= error.line < span.new_end)
        return error.path, next(inside, error.line)

    def pair(of_old: Callable[[Problem], Hashable], of_new: Callable[[Problem], Hashable]) -> None:
        waiting: dict[Hashable, list[Problem]] = {}
        for error in old:
            waiting.setdefault(of_old(error), []).append(error)
        new[:] = [error for error in new if not (waiting.get(of_new(error)) and waiting[of_new(error)].pop())]
        old[:] = [error for errors in waiting.values() for error in errors]

    pair(lambda e: (was(e), e.essence), lambda e: (now(e), e.essence))
    pair(lambda e: e.essence, lambda e: e.essence)  # its line has moved, perhaps to another file
    pair(lambda e: (was(e), e.essence[:2]), lambda e: (now(e), e.essence[:2]))  # its line was edited
    # The same fault in the same place, in other words, as when a type has been renamed.
    pair(lambda e: (was(e), e.column, e.quote, e.code or e), lambda e: (now(e), e.column, e.quote, e.code or e))
    return sorted(new)


@lru_cache(maxsize=128)
def _lines(text: str) -> Sequence[str]:
    return bare_lines(split_lines(text))


@lru_cache(maxsize=4096)
def _without_lines(message: str) -> str:
    return re.sub(r"(?<=line )\d+|(?<=:)\d+", "", message)


def _place(spans: Sequence[Span], line: int) -> int | Span:
    """Where an old line is now, or the change that replaced it."""
    shift = 0
    for span in spans:
        if span.start <= line < span.end:
            return span
        if span.end <= line:
            shift = span.new_end - span.end
    return line + shift
