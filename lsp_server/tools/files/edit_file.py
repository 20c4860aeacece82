import re
from itertools import islice

from attrs import frozen

from lsp_server.drafts.files import read_file
from lsp_server.protocol.text import BOM
from lsp_server.tools.files.access import Access, write_scratch
from lsp_server.tools.files.content import as_shown
from lsp_server.tools.files.define import file_tool
from lsp_server.tools.files.rewrite import check_encoding, replaced
from lsp_server.tools.tool import ToolError, describer

_MOST_LINES_COMPARED = 50_000


@frozen
class Arguments:
    file_path: str
    old_string: str
    new_string: str
    replace_all: bool = False


def _edit(access: Access, arguments: Arguments) -> str:
    scratch = access.scratch_file(arguments.file_path)
    place, path = (access.place(scratch), arguments.file_path) if scratch else access.to_change(arguments.file_path)
    access.to_read(arguments.file_path)  # what matches and what does not would give a secret away
    old, new = as_shown(arguments.old_string), as_shown(arguments.new_string)
    if not old:
        raise ToolError("old_string is empty. Give the text to replace, or use write_file for a whole file.")
    file = read_file(scratch) if scratch else access.draft.read(path)
    if file is None:
        raise access.missing(place)
    if not file.is_text:
        raise ToolError(f"{path} is a binary file, or UTF-16, and cannot be edited as text.")
    if file.bom and old.startswith(BOM) and old != BOM:
        old, new = old.removeprefix(BOM), new.removeprefix(BOM)
    if old == new:
        raise ToolError("old_string and new_string are the same, so nothing would change.")
    text = as_shown(file.text)
    first = text.find(old)
    if first < 0:
        raise ToolError(f"old_string was not found in {path}. {_nearest(text, old)}")
    matches = re.finditer(re.escape(old), text)
    if not arguments.replace_all and text.find(old, first + 1) >= 0:
        lines = ", ".join(str(_line_at(text, match.start())) for match in islice(matches, 10))
        raise ToolError(
            f"old_string matches {max(text.count(old), 2)} times in {path} (lines {lines})."
            " Add lines around it until it is unique, or set replace_all."
        )
    edited, count = replaced(file, ((*match.span(), new) for match in matches))
    check_encoding(path, file, edited)
    if scratch:
        write_scratch(scratch, edited.data)
    else:
        access.draft.change(path, file, edited, exact=True)
    return f"Edited {path}: " + (f"{count} replacements." if count > 1 else f"line {_line_at(text, first)}.")


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _nearest(text: str, old: str) -> str:
    from rapidfuzz import fuzz, process

    lines, wanted = text.split("\n")[:_MOST_LINES_COMPARED], old.split("\n")
    anchor = max(range(len(wanted)), key=lambda index: len(wanted[index].strip()))
    choices = [line.strip()[:200] for line in lines]
    best = process.extractOne(wanted[anchor].strip()[:200], choices, scorer=fuzz.ratio, score_cutoff=60)
    if not best:
        return "Read the file again, and copy the text exactly, without the line numbers."
    start = max(best[2] - anchor, 0)
    excerpt = "\n".join(lines[start : start + len(wanted)])[:2000]
    return f"Spaces count, and line numbers are not part of it. The nearest text, from line {start + 1}:\n{excerpt}"


EDIT_FILE = file_tool(
    "edit_file",
    "Replace old_string with new_string. It must match exactly, indentation included, and only once unless "
    "replace_all. Prefer this to write_file for an existing file.",
    Arguments,
    _edit,
    describer("Editing", "file_path"),
    changes=True,
)
