from collections.abc import Callable
from typing import Any

from attrs import frozen

from lsp_server.drafts.secrets import is_secret
from lsp_server.drafts.view import relative
from lsp_server.protocol.types import Diagnostic
from lsp_server.protocol.uris import path_of
from lsp_server.protocol.visible import one_line
from lsp_server.tools.files.access import Access, ResolvedPath
from lsp_server.tools.files.define import fitting, in_thread
from lsp_server.tools.tool import Tool, ToolContext, describer, parse_arguments, spec_of

_MOST_PROBLEMS = 100
_SEVERITIES = {2: "warning", 3: "info", 4: "hint"}


@frozen
class Arguments:
    file_path: str = ""


async def _run(context: ToolContext, given: dict[str, Any]) -> str:
    path = parse_arguments(given, Arguments).file_path
    place = await in_thread(context, lambda access: access.to_read(path)) if path else None
    return await editors_problems(context, place)


async def editors_problems(
    context: ToolContext, place: ResolvedPath | None, is_covered: Callable[[str], bool] = lambda _: False
) -> str:
    """Without those of the files that something better covers."""

    def is_wanted(access: Access, problem: Diagnostic) -> bool:
        if not (path := path_of(problem.uri)):
            return not is_secret(problem.uri)
        return not (access.is_guarded(found := access.place(path)) or is_covered(found.inside or ""))

    only = place.real if place and place.inside != "" else None
    told = await context.diagnostics(only)
    problems = await in_thread(context, lambda access: [each for each in told if only or is_wanted(access, each)])
    problems.sort(key=lambda problem: (problem.severity or 1, problem.uri, problem.range.start.line))
    lines, more = fitting((_line(context, problem) for problem in problems), _MOST_PROBLEMS, context.result_limit)
    if more:
        lines.append(f"[The first {len(lines)} of {len(problems)}, errors first.]")
    lines = lines or ["The editor shows no problems."]
    if context.draft.changes:
        lines.append("[The editor has not seen your changes.]")
    return "\n".join(lines)


def _line(context: ToolContext, problem: Diagnostic) -> str:
    path, start = path_of(problem.uri), problem.range.start
    where = f"{(path and relative(context.draft, path)) or path or problem.uri}:{start.line + 1}:{start.character + 1}"
    source = f" ({problem.source})" if problem.source else ""
    return f"{where}: {_SEVERITIES.get(problem.severity or 1, 'error')}: {one_line(problem.message, 500)}{source}"


DIAGNOSTICS = Tool(
    spec_of("diagnostics", "The editor's errors and warnings, for one file or all. Blind to your changes.", Arguments),
    _run,
    describer("Checking problems", "file_path"),
)
