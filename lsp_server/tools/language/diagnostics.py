"""The `diagnostics` tool: of the draft where a language server covers it, and else the editor's."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from anyio import to_thread

from lsp_server.protocol.visible import counted, one_line
from lsp_server.tools.files.define import fitting, in_thread
from lsp_server.tools.files.diagnostics import DIAGNOSTICS, Arguments, editors_problems
from lsp_server.tools.language.asking import Asker, project_in
from lsp_server.tools.language.faults import NoAnswer, leaves_out
from lsp_server.tools.language.problems import ERROR, WARNING, Problem
from lsp_server.tools.language.session import Session
from lsp_server.tools.language.wording import is_guarded_in, presentable
from lsp_server.tools.tool import Tool, ToolContext, ToolError, parse_arguments, spec_of

_MOST_PROBLEMS = 100
_MOST_FILES = 200
_DESCRIPTION = "Errors and warnings from language servers, with your changes: for a file, a folder or the project."


def diagnostics_tool(asker: Asker, *, has_editor: bool) -> Tool:
    return Tool(spec_of("diagnostics", _DESCRIPTION, Arguments), partial(_run, asker, has_editor), DIAGNOSTICS.describe)


async def _run(asker: Asker, has_editor: bool, context: ToolContext, given: dict[str, Any]) -> str:
    path = parse_arguments(given, Arguments).file_path or "."
    place = await in_thread(context, lambda access: access.to_read(path))
    if not (kind := await in_thread(context, lambda access: access.kind(place))):
        raise await in_thread(context, lambda access: access.missing(place))
    is_folder = kind == "folder" and place.inside is not None
    problems, notes, answered = list[Problem](), list[str](), []
    for server in asker.servers if is_folder else asker.covering(place.inside):
        try:
            work = partial(_check, place.inside or "", is_folder, list(context.draft.changes))
            found, checked, left_out, total = await asker.ask(context, server, work)
        except NoAnswer as error:
            notes.append(f"[Not checked: {server.id} {error}]")
            continue
        if left_out:
            notes.append(f"[Not checked: {server.id} {leaves_out(left_out)}]")
        if checked:
            problems += found
            answered.append(server)
            part = f" of {total:,}. Name a folder or a file for others" if checked + len(left_out) < total else ""
            notes.append(f"[{server.id} checked {counted(checked, 'file')} of your draft{part}.]")
    lines = await to_thread.run_sync(_lines, asker, context, problems, is_folder) if answered else []
    if has_editor and (is_folder or not answered):
        try:
            rest = await editors_problems(context, place, lambda path: any(each.covers(path) for each in answered))
            notes += [f"From the editor, for {'other files' if answered else 'lack of a language server'}:\n{rest}"]
        except ToolError:
            if not answered:
                raise
    elif not answered:
        raise ToolError("\n".join(notes) or f"No language server covers {place}. Run the project's checks instead.")
    return "\n".join([*lines, *notes])


async def _check(
    path: str, is_folder: bool, changed: Sequence[str], session: Session
) -> tuple[list[Problem], int, list[str], int]:
    """With how many files were checked, those that the server left out, and how many there are."""
    paths, sources = [path], session.sources
    if is_folder:
        first = {*changed, *await to_thread.run_sync(sources.nearest, changed, set[str], _MOST_FILES)}
        inside = (each for each in sources.paths if not path or each.startswith(f"{path}/"))
        paths = sorted(inside, key=lambda each: (each not in changed, each not in first, each))
    checked = await session.check(paths[:_MOST_FILES])
    left_out = await session.left_out(checked)
    return (
        [each for file in checked.values() for each in file.problems if each.severity <= WARNING],
        len(checked) - len(left_out),
        left_out,
        len(paths),
    )


def _lines(asker: Asker, context: ToolContext, problems: list[Problem], is_folder: bool) -> list[str]:
    """Blocks."""
    project = project_in(context)
    problems = [each for each in problems if not (is_folder and is_guarded_in(project, each.path))]
    problems.sort(key=lambda each: (each.severity, each.path not in context.draft.changes, each))
    shown = presentable(project, problems[: _MOST_PROBLEMS + 1], asker.masker().mask, is_allowed=True)
    lines, more = fitting(map(_line, shown), _MOST_PROBLEMS, context.result_limit)
    return (
        [*lines, f"[The first {len(lines)} of {len(problems)}, errors first.]"] if more else lines or ["No problems."]
    )


def _line(problem: Problem) -> str:
    severity, code = "error" if problem.severity == ERROR else "warning", one_line(problem.code)
    where = f"{one_line(problem.path, 200)}:{problem.line + 1}:{problem.column + 1}"
    return f"{where}: {severity}: {problem.message}{f' ({code})' if code else ''}"
