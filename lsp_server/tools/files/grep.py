from collections.abc import Iterable, Iterator
from itertools import islice

import regex
from attrs import frozen

from lsp_server.protocol.text import readable
from lsp_server.tools.files.access import Access
from lsp_server.tools.files.area import not_searched, texts_in
from lsp_server.tools.files.content import Content
from lsp_server.tools.files.define import file_tool, fitting
from lsp_server.tools.files.patterns import Budget, TooSlow, compile_regex
from lsp_server.tools.files.ripgrep import Prefilter
from lsp_server.tools.tool import describer

_MOST_LINES = 200
_WIDTH = 300
_MOST_CONTEXT = 50


@frozen
class Arguments:
    pattern: str
    path: str = ""
    glob: str = ""
    ignore_case: bool = False
    context: int = 0
    files_only: bool = False
    before: int = 0
    after: int = 0
    limit: int = 0


def _grep(access: Access, arguments: Arguments) -> str:
    most = arguments.limit if 0 < arguments.limit <= 5 * _MOST_LINES else _MOST_LINES
    lines, more = fitting(_results(access, arguments), most, access.result_limit)
    if more:
        lines.append(f"[The first {len(lines)} matches; there are more. Give a narrower pattern, path or glob.]")
    hint = " A match cannot span lines." if "\\n" in arguments.pattern or "\n" in arguments.pattern else ""
    return "\n".join(lines) or f"No matches.{hint} {not_searched(access)}"


def _results(access: Access, arguments: Arguments) -> Iterator[str]:
    source = ("(?i)" if arguments.ignore_case else "") + readable(arguments.pattern)
    pattern, budget, found = compile_regex(source), Budget(), False
    prefilter = Prefilter(source, False, arguments.glob, access.environ)
    before, after = (
        min(max(arguments.context, each, 0), _MOST_CONTEXT) for each in (arguments.before, arguments.after)
    )
    try:
        for place, content in texts_in(access, access.to_read(arguments.path), arguments.glob, prefilter):
            matches = _matching_lines(pattern, content, budget)
            if arguments.files_only:
                lines: Iterable[str] = (str(place) for _ in islice(matches, 1))
            elif (before or after) and not content.huge:
                lines = _in_context(str(place), content, dict(islice(matches, 5 * _MOST_LINES + 1)), before, after)
            else:
                lines = (f"{place}:{number}:{line}" for number, line in matches)
            for line in lines:
                found = True
                yield line
    except TooSlow as error:
        if not found:
            raise
        yield f"[Stopped early. {error}]"


def _in_context(path: str, content: Content, matches: dict[int, str], before: int, after: int) -> Iterator[str]:
    """As grep shows them: each match with the lines around it, and `--` before each group."""
    lines, shown = next(content.pieces()).removesuffix("\n").split("\n") if matches else [], -1
    for match in matches:
        numbers = range(max(match - before, shown + 1, 1), min(match + after, len(lines)) + 1)
        group = ["--"] if numbers.start > shown + 1 else []
        group += [
            f"{path}:{n}:{matches[n]}" if n in matches else f"{path}-{n}-{_excerpt(lines[n - 1], 0)}" for n in numbers
        ]
        yield from ["\n".join(group)] if numbers else ()
        shown = max(shown, numbers.stop - 1)


def _matching_lines(pattern: regex.Pattern[str], content: Content, budget: Budget) -> Iterator[tuple[int, str]]:
    """Searching the whole text finds the next line worth a look much faster than trying each line."""
    number = 1
    for text in content.pieces():
        counted = position = 0
        sees_line_ends = "(?!" in pattern.pattern or "(?<!" in pattern.pattern  # so each line is tried alone
        while position < len(text):
            with budget.spending() as timeout:
                near = None if sees_line_ends else pattern.search(text, position, concurrent=True, timeout=timeout)
                if not (near or sees_line_ends):
                    break
                start = text.rfind("\n", 0, near.start()) + 1 if near else position
                end = text.find("\n", start)
                line = text[start:] if end < 0 else text[start:end]
                match = start < len(text) and pattern.search(line, concurrent=True, timeout=timeout)
            position = start + len(line) + 1
            if match:
                number, counted = number + text.count("\n", counted, start), start
                yield number, _excerpt(line, match.start())
        number += text.count("\n", counted)


def _excerpt(line: str, at: int) -> str:
    start = max(min(at - _WIDTH // 3, len(line) - _WIDTH), 0)
    return ("…" if start > 0 else "") + line[start : start + _WIDTH] + ("…" if start + _WIDTH < len(line) else "")


GREP = file_tool(
    "grep",
    "Search contents for a regular expression, a line at a time. Gives path:line:text. "
    "path is a folder or file; glob picks files, such as *.py; context adds lines around.",
    Arguments,
    _grep,
    describer("Searching for", "pattern"),
    unlisted=("before", "after", "limit"),
)
