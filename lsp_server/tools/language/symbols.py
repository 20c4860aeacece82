"""The `symbol` tool, and asking a language server about a name on a line."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from anyio import to_thread
from attrs import frozen

from lsp_server.drafts.masks import Masker
from lsp_server.protocol.positions import offset_of, width
from lsp_server.protocol.text import bare_lines, readable, split_lines
from lsp_server.protocol.types import Position
from lsp_server.protocol.visible import one_line
from lsp_server.tools.files.access import Access
from lsp_server.tools.files.define import fitting, in_thread
from lsp_server.tools.language.asking import Asker
from lsp_server.tools.language.faults import NoAnswer
from lsp_server.tools.language.session import Session
from lsp_server.tools.tool import Tool, ToolContext, ToolError, describer, parse_arguments, spec_of
from lsp_server.tools.walk import view_beside

_MOST_PLACES = 100
_LAST_WORD = re.compile(r"([\w$]+)\W*$")  # of `prices.total`, the model means `total`


@frozen
class Named:
    file_path: str
    line: int
    name: Annotated[str, "As written on that line"]


@frozen
class _Arguments(Named):
    action: Literal["definition", "references"]


class Answers(NamedTuple):
    each: list[Any]  # for each time that the name stands on its line
    texts: dict[str, str]  # for a rename: of the files that it names or that hold the name, as the server saw them
    session: Session  # only for what never changes


def symbol_tool(asker: Asker) -> Tool:
    description = "Find a symbol's definition, or all references to it, with a language server."
    return Tool(spec_of("symbol", description, _Arguments), partial(_run, asker), describer("Looking up", "name"))


async def ask_about(asker: Asker, context: ToolContext, named: Named, method: str, more: dict[str, Any]) -> Answers:
    path, positions = await in_thread(context, partial(_positions, named))
    faults = []

    async def work(session: Session) -> Answers:
        connection = session.connection
        if not connection.offers(f"{method}Provider"):
            raise NoAnswer(f"does not offer {method}")
        name = _LAST_WORD.findall(named.name)[0]
        others = () if method == "definition" else await to_thread.run_sync(session.sources.mentioning, [name])
        await session.open(path, sorted(others))
        asked = [{"textDocument": connection.document(path), "position": at} | more for at in positions]
        if method == "rename" and session.server.dialect == "tsserver":
            asked = [await _at_definition(session, params, name) for params in asked]
        answers = [await connection.request(f"textDocument/{method}", params) for params in asked]
        if method == "rename" and session.server.dialect == "ty":
            for params, answer in zip(asked, answers, strict=True):
                await _refuse_uses_alone(session, params, answer, name)
        paths = {*others, *map(connection.path_of, _uris(answers))} if method == "rename" else ()
        return Answers(answers, await to_thread.run_sync(session.sources.texts, paths), session)

    for server in asker.covering(path):
        try:
            return await asker.ask(context, server, work)
        except NoAnswer as error:
            faults.append(f"{server.id} {str(error).rstrip('.')}.")
    raise ToolError(f"{' '.join(faults) or f'No language server covers {named.file_path}.'} Use grep instead.")


async def _at_definition(session: Session, params: dict[str, Any], name: str) -> dict[str, Any]:
    """Asked at a use of an import, TypeScript would only give that import an alias."""
    connection, place = session.connection, {key: params[key] for key in ("textDocument", "position")}
    for each in await connection.request("textDocument/definition", place) or ():
        path, start = connection.path_of(each["uri"]), each["range"]["start"]
        text = (await to_thread.run_sync(session.sources.texts, {path} & session.sources.paths)).get(path, "")
        if word_pattern(name).match(text, offset_of(text, Position(**start), "utf-16")):
            await session.open(path)
            return params | {"textDocument": connection.document(path), "position": start}
    return params


async def _refuse_uses_alone(session: Session, params: dict[str, Any], answer: Any, name: str) -> None:
    """Of a module, or of a library's symbol, ty renames the uses and leaves the definition."""
    connection, place = session.connection, {key: params[key] for key in ("textDocument", "position")}
    edited = set(map(connection.path_of, _uris([answer])))
    defining = {
        connection.path_of(each["uri"]) for each in await connection.request("textDocument/definition", place) or ()
    }
    if edited and edited.isdisjoint(defining):
        texts = await to_thread.run_sync(session.sources.texts, edited)
        alias = re.compile(rf"(?<!\b{re.escape(name)})\sas\s+{re.escape(name)}\b")
        if not any(map(alias.search, texts.values())):
            raise NoAnswer(f"would rename the uses of {name}, but not its definition, as with a module or a library")


def word_pattern(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w$]){re.escape(name)}(?![\w$])")


def _uris(edits: list[Any]) -> Iterator[str]:
    for edit in filter(None, edits):
        yield from edit.get("changes") or ()
        yield from (each["textDocument"]["uri"] for each in edit.get("documentChanges") or () if "kind" not in each)


def unseen_note(session: Session) -> list[str]:
    return ["[Files that rules keep from you were not searched.]"] if session.sources.withheld else []


def _positions(named: Named, access: Access) -> tuple[str, list[dict[str, int]]]:
    place = access.to_read(named.file_path)
    if place.inside is None:
        raise ToolError(f"{place} is outside the workspace. Name a place where the workspace uses the symbol.")
    if not (file := access.draft.read(place.inside)):
        raise access.not_a_file(place)
    lines = bare_lines(split_lines(readable(file.text)))
    word = word_pattern(named.name)
    line = lines[named.line - 1] if 0 < named.line <= len(lines) and named.name.strip() else ""
    last = _LAST_WORD.search(named.name)
    if not (last and (starts := [found.start() + last.start() for found in word.finditer(line)])):
        others = [str(number) for number, text in enumerate(lines, 1) if last and word.search(text)]
        hint = f" It is on line {', '.join(others[:10])}." if others else ""
        raise ToolError(f"{named.name!r:.100} is not on line {named.line} of {place}.{hint}")
    return place.inside, [{"line": named.line - 1, "character": width(line[:at], "utf-16")} for at in starts[:10]]


async def _run(asker: Asker, context: ToolContext, given: dict[str, Any]) -> str:
    call = parse_arguments(given, _Arguments)
    more = {"context": {"includeDeclaration": True}} if call.action == "references" else {}
    answers = await ask_about(asker, context, call, call.action, more)
    if not (places := sorted(set(_places(answers)))):
        return f"{answers.session.server.id} knows no {call.action} of {call.name} there. Try grep."

    def listed(access: Access) -> str:
        allowed = [each for each in places if not access.is_guarded(access.place(access.draft.root / each[0]))]
        masker = asker.masker()
        lines, more = fitting((_line(access, masker, *each) for each in allowed), _MOST_PLACES, access.result_limit)
        if more:
            lines.append(f"[The first {len(lines)} of {len(allowed)}.]")
        if len(allowed) < len(places):
            lines.append(f"[{len(places) - len(allowed)} more in files that you may not read without asking.]")
        return "\n".join([*lines, *unseen_note(answers.session)])

    return await in_thread(context, listed)


def _places(answers: Answers) -> Iterator[tuple[str, int]]:
    for answer in answers.each:
        for each in [answer] if isinstance(answer, dict) else answer or ():
            span = each.get("targetSelectionRange") or each["range"]
            yield answers.session.connection.path_of(each.get("targetUri") or each["uri"]), int(span["start"]["line"])


def _line(access: Access, masker: Masker, path: str, line: int) -> str:
    """The text comes from the agent's own view, so that a server cannot show it what it may not read."""
    place, text = access.locate(path), ""
    if not access.is_guarded(place):
        real, inside = place.real, place.inside
        try:
            file = access.draft.read(inside) if inside else view_beside(access.draft, real.parent).read(real.name)
        except OSError:
            file = None
        text = "".join(split_lines(readable(file.text))[line : line + 1]) if file and file.is_text else ""
    return f"{one_line(path, 300)}:{line + 1}: {one_line(masker.mask(text), 200)}".rstrip()
