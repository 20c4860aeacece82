from collections.abc import Iterator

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


@frozen
class Arguments:
    pattern: str
    path: str = ""
    glob: str = ""


def _grep(access: Access, arguments: Arguments) -> str:
    lines, more = fitting(_results(access, arguments), _MOST_LINES, access.result_limit)
    if more:
        lines.append(f"[The first {len(lines)} matches; there are more. Give a narrower pattern, path or glob.]")
    hint = " A match cannot span lines." if "\\n" in arguments.pattern or "\n" in arguments.pattern else ""
    return "\n".join(lines) or f"No matches.{hint} {not_searched(access)}"


def _results(access: Access, arguments: Arguments) -> Iterator[str]:
    source = readable(arguments.pattern)
    pattern, budget, found = compile_regex(source), Budget(), False
    prefilter = Prefilter(source, False, arguments.glob, access.environ)
    try:
        for place, content in texts_in(access, access.to_read(arguments.path), arguments.glob, prefilter):
            for number, line in _matching_lines(pattern, content, budget):
                found = True
                yield f"{place}:{number}:{line}"
    except TooSlow as error:
        if not found:
            raise
        yield f"[Stopped early. {error}]"


def _matching_lines(pattern: regex.Pattern[str], content: Content, budget: Budget) -> Iterator[tuple[int, str]]:
    """Searching the whole text finds the next line worth a look much faster than trying each line."""
    number = 1
    for text in content.pieces():
        counted = position = 0
        while position < len(text):
            with budget.spending() as timeout:
                if not (near := pattern.search(text, position, concurrent=True, timeout=timeout)):
                    break
                start = text.rfind("\n", 0, near.start()) + 1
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
    "Search contents for a regular expression, a line at a time; (?i) ignores case. Gives path:line:text. "
    "path is a folder or file; glob picks files, such as *.py.",
    Arguments,
    _grep,
    describer("Searching for", "pattern"),
)
