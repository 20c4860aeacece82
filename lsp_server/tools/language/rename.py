"""The `rename_symbol` tool: all files, or none."""

import re
from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any

from anyio import to_thread
from attrs import frozen

from lsp_server.drafts.draft import Change
from lsp_server.drafts.files import File
from lsp_server.protocol.positions import offset_of
from lsp_server.protocol.types import Position
from lsp_server.protocol.visible import counted, some
from lsp_server.tools.files.access import Access
from lsp_server.tools.files.content import as_shown
from lsp_server.tools.files.define import in_thread
from lsp_server.tools.files.rewrite import check_encoding, replaced
from lsp_server.tools.language.asking import Asker
from lsp_server.tools.language.symbols import Answers, Named, ask_about, unseen_note, word_pattern
from lsp_server.tools.tool import Tool, ToolContext, ToolError, describer, parse_arguments, spec_of

_Edit = tuple[str, int, int, int, int, str]  # a path, the line and column of each end, and the new text

_NAME = re.compile(r"(r#|[#'])?(?!\d)[\w$]+[?!']?")


@frozen
class _Arguments(Named):
    new_name: str


def rename_tool(asker: Asker) -> Tool:
    description = "Rename a symbol wherever it is used, with a language server. It changes all files or none."
    return Tool(spec_of("rename_symbol", description, _Arguments), partial(_run, asker), describer("Renaming", "name"))


async def _run(asker: Asker, context: ToolContext, given: dict[str, Any]) -> str:
    call = parse_arguments(given, _Arguments)
    if not _NAME.fullmatch(call.new_name) or call.new_name == call.name:
        raise ToolError(f"Nothing was renamed: {call.new_name!r:.100} is not a new name.")
    answers = await ask_about(asker, context, call, "rename", {"newName": call.new_name})
    if not (choices := {edits for answer in answers.each if (edits := _edits(answers, answer))}):
        raise ToolError(f"Nothing was renamed: {answers.session.server.id} cannot rename {call.name} there.")
    if len(choices) > 1:
        raise ToolError(f"Nothing was renamed: {call.name} means several things on that line. Name another line.")
    edits = choices.pop()
    if answers.session.server.dialect == "tsserver":
        await to_thread.run_sync(_check_places, edits, answers.texts, call.name)
    changed = await in_thread(context, partial(_carry_out, edits, answers.texts), changes=True)
    done = f"Renamed {call.name} to {call.new_name} in {counted(len(changed), 'file')}: {some(changed, 50)}."
    notes = []
    if left := await in_thread(context, partial(_still_holding, call.name, sorted(answers.texts))):
        notes.append(f"[The old name is still in {some(left)}: another thing, a comment, or a use that was missed.]")
    if taken := [path for path in changed if word_pattern(call.new_name).search(answers.texts.get(path, ""))]:
        notes.append(f"[The new name was already in {some(taken)}. Check that neither thing now hides the other.]")
    return "\n".join([done, *notes, *unseen_note(answers.session)])


def _still_holding(name: str, paths: list[str], access: Access) -> list[str]:
    allowed = (path for path in paths if not access.is_guarded(access.locate(path)))
    return [path for path in allowed if (file := access.draft.read(path)) and word_pattern(name).search(file.text)]


def _edits(answers: Answers, answer: Any) -> frozenset[_Edit]:
    changes = (answer or {}).get("documentChanges")
    if any("kind" in change for change in changes or ()):
        raise ToolError("Nothing was renamed: that would move files. Do it by hand.")
    by_uri = [(each["textDocument"]["uri"], each["edits"]) for each in changes or ()]
    return frozenset(
        (answers.session.connection.path_of(uri), *_ends(edit["range"]), edit["newText"])
        for uri, edits in by_uri or ((answer or {}).get("changes") or {}).items()
        for edit in edits
    )


def _ends(span: Any) -> tuple[int, int, int, int]:
    return span["start"]["line"], span["start"]["character"], span["end"]["line"], span["end"]["character"]


def _check_places(edits: frozenset[_Edit], shown: Mapping[str, str], name: str) -> None:
    """In a file that it has read from disk, TypeScript also ends lines at U+2028 and U+2029."""
    for path, line, column, *_ in edits:
        text = shown.get(path, "")
        if ("\u2028" in text or "\u2029" in text) and not text.startswith(
            name.rpartition(".")[2], offset_of(text, Position(line, column), "utf-16")
        ):
            raise ToolError(f"Nothing was renamed: the language server miscounts the lines of {path}. Do it by hand.")


def _carry_out(edits: frozenset[_Edit], shown: Mapping[str, str], access: Access) -> list[str]:
    changes: dict[str, Change] = {}
    for given in sorted({edit[0] for edit in edits}):
        try:
            path = access.to_change(given)[1]
            access.to_read(given)
        except ToolError as error:
            raise ToolError(f"Nothing was renamed, since that would change {given}. {error}") from None
        file = access.draft.read(path)
        if not file or path != given or as_shown(file.text) != as_shown(shown.get(path, "")):
            raise ToolError(f"Nothing was renamed: {given} has just changed, or is a link. Try again.")
        changes[path] = Change(file, _edited(file, [edit for edit in edits if edit[0] == given]))
        check_encoding(path, file, changes[path].new or file)
    access.draft.change_many(changes, exact=True)
    return list(changes)


def _edited(file: File, edits: list[_Edit]) -> File:
    text = as_shown(file.text)
    at = partial(offset_of, text, encoding="utf-16")
    parts = sorted((at(Position(*edit[1:3])), at(Position(*edit[3:5])), edit[5]) for edit in edits)
    if any(start > end for start, end, _ in parts) or any(one[1] > two[0] for one, two in pairwise(parts)):
        raise ToolError("Nothing was renamed: the language server's edits overlap.")
    return replaced(file, parts)[0]
