import re
from collections.abc import Iterator
from typing import Any

import regex
from anyio import from_thread
from attrs import Factory, define, frozen

from lsp_server.drafts.draft import Change
from lsp_server.protocol.text import readable
from lsp_server.tools.files.access import Access
from lsp_server.tools.files.area import NOT_SEARCHED, Lister, texts_in, walked
from lsp_server.tools.files.content import as_shown
from lsp_server.tools.files.define import in_thread
from lsp_server.tools.files.patterns import Budget, compile_regex
from lsp_server.tools.files.rewrite import Replacement, check_encoding, replaced
from lsp_server.tools.files.ripgrep import Prefilter
from lsp_server.tools.tool import Tool, ToolContext, ToolError, describer, parse_arguments, spec_of

_MOST_NAMED = 30


@frozen
class Arguments:
    search: str
    replace: str
    path: str = ""
    glob: str = ""
    regex: bool = False


@define
class _Plan:
    changes: dict[str, Change] = Factory(dict)
    counts: dict[str, int] = Factory(dict)
    outside: list[str] = Factory(list)
    huge: list[str] = Factory(list)


class _Finder:
    def __init__(self, arguments: Arguments) -> None:
        self.search, self._replace = as_shown(arguments.search), as_shown(arguments.replace)
        self._pattern = compile_regex(self.search) if arguments.regex else None
        self._budget = Budget()

    def __call__(self, text: str) -> Iterator[Replacement]:
        if self._pattern is None:
            yield from ((*match.span(), self._replace) for match in re.finditer(re.escape(self.search), text))
            return
        with self._budget.spending() as timeout:
            for match in self._pattern.finditer(text, concurrent=True, timeout=timeout):
                from_thread.check_cancelled()
                try:
                    yield *match.span(), match.expand(self._replace)
                except (regex.error, IndexError) as error:
                    raise ToolError(f"Invalid replace: {error}. \\1 is a group, and \\\\ a backslash.") from None


def _plan(access: Access, arguments: Arguments) -> _Plan:
    if not arguments.search:
        raise ToolError("search is empty. Give the text to replace.")
    start = access.locate(arguments.path)
    if start.inside is None or access.kind(start) == "file":
        access.to_change(arguments.path)
    plan, find = _Plan(), _Finder(arguments)
    lister: Lister = walked  # a regular expression may span lines, which ripgrep would not find
    if not arguments.regex:
        lister = Prefilter(max(find.search.split("\n"), key=len)[:1000], True, arguments.glob, access.environ)
    for place, content in texts_in(access, access.to_read(arguments.path), arguments.glob, lister):
        path = str(place)
        if not any(any(find(piece)) for piece in content.pieces()):
            continue
        if not access.draft.scope.allows(path):
            plan.outside.append(path)
        elif content.huge:
            plan.huge.append(path)
        else:
            file, plan.counts[path] = replaced(content.file, find(as_shown(content.file.text)))
            check_encoding(path, content.file, file)
            plan.changes[path] = Change(content.file, file)
    return plan


def _carry_out(access: Access, plan: _Plan) -> str:
    lines = []
    if plan.changes:
        access.draft.change_many(plan.changes, exact=True)
        files = _some([f"{path} ({count})" for path, count in plan.counts.items()])
        lines.append(f"Made {sum(plan.counts.values())} replacement(s) in {len(plan.counts)} file(s): {files}.")
    if plan.outside:
        lines.append(f"Skipped, as outside your scope: {_some(plan.outside)}. {access.scope_note}")
    if plan.huge:
        lines.append(f"Skipped, as past the limit of a file's size: {_some(plan.huge)}.")
    report = readable("\n".join(lines))
    if not plan.changes:
        raise ToolError(f"Nothing was replaced. {report or f'No matches. {NOT_SEARCHED}'}")
    return report


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + (
        f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    )


async def _run(context: ToolContext, given: dict[str, Any]) -> str:
    """The search may be slow, so it can be abandoned. Only then does the draft change, all at once."""
    arguments = parse_arguments(given, Arguments)
    plan = await in_thread(context, lambda access: _plan(access, arguments))
    return await in_thread(context, lambda access: _carry_out(access, plan), changes=True)


_DESCRIPTION = (
    "Replace every match in many files, as for a rename; path and glob as in grep. search is literal unless regex, "
    "where \\1 in replace is a group. Skips files outside your scope."
)
SEARCH_REPLACE = Tool(spec_of("search_replace", _DESCRIPTION, Arguments), _run, describer("Replacing", "search"))
