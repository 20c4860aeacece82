"""The `apply_patch` tool: all of a patch, or none of it."""

import re
from pathlib import PurePosixPath

from attrs import frozen

from lsp_server.drafts.draft import Change
from lsp_server.drafts.files import File
from lsp_server.protocol.visible import one_line, some
from lsp_server.tools.files.access import Access
from lsp_server.tools.files.content import as_shown
from lsp_server.tools.files.define import file_tool
from lsp_server.tools.files.patch_format import FilePatch, parse_patch, replacements
from lsp_server.tools.files.rewrite import check_encoding, replaced, rewritten
from lsp_server.tools.tool import ToolError


@frozen
class Arguments:
    input: str


def _apply(access: Access, arguments: Arguments) -> str:
    files: dict[str, File | None] = {}
    patches = parse_patch(arguments.input)
    for patch in patches:
        place, path = access.to_change(patch.path, follow_last=patch.action != "Delete")
        current = files[path] if path in files else access.draft.read(path)
        if patch.action == "Add":
            _check_free(access, files, path)
            files[path] = rewritten(None, "".join(f"{line[1:]}\n" for part in patch.parts for line in part.lines))
        elif current is None:
            raise access.missing(place)
        elif patch.action == "Delete":
            files[path] = None
        else:
            access.to_read(patch.path)
            files[path] = _updated(current, patch)
            if patch.new_path and (new_path := access.to_change(patch.new_path)[1]) != path:
                _check_free(access, files, new_path)
                files[new_path], files[path] = files[path], None
    changes = {path: Change(access.draft.read(path), file) for path, file in files.items()}
    if all(change.base == change.new for change in changes.values()):
        raise ToolError("The patch changes nothing.")
    access.draft.change_many(changes, exact=True)
    return f"Applied. Changed: {some(list(changes), 50)}"


def _updated(file: File, patch: FilePatch) -> File:
    if not any(part.lines for part in patch.parts):
        return file
    if not file.is_text:
        raise ToolError(f"{patch.path} is a binary file, or UTF-16, and cannot be edited as text.")
    edited, _ = replaced(file, replacements(as_shown(file.text), patch))
    check_encoding(patch.path, file, edited)
    return edited


def _check_free(access: Access, files: dict[str, File | None], path: str) -> None:
    if files[path] if path in files else access.tree.kind(path):
        raise ToolError(f"Nothing was changed: {path} exists. Update it, or delete it first in the same patch.")
    for above in map(str, PurePosixPath(path).parents[:-1]):
        if files[above] if above in files else access.tree.kind(above) not in ("folder", None):
            raise ToolError(f"{above} is a file, so nothing can be below it. Choose another path.")


def _describe(arguments: dict[str, object]) -> str:
    paths = re.findall(r"(?m)^\*\*\* \w+ File: *(.+)", str(arguments.get("input")))
    return one_line(f"Editing {', '.join(paths)}")


APPLY_PATCH = file_tool(
    "apply_patch",
    "Edit files with a patch from `*** Begin Patch` to `*** End Patch`, with `*** Add File: `, `*** Delete File: ` and "
    "`*** Update File: ` sections, `*** Move to: `, and @@ parts of context, - and + lines.",
    Arguments,
    _apply,
    _describe,
    changes=True,
)
