from attrs import frozen

from lsp_server.tools.files.access import Access
from lsp_server.tools.files.area import tree_of
from lsp_server.tools.files.define import file_tool, fitting
from lsp_server.tools.tool import describer

_MOST_ENTRIES = 500
_MARKS = {"folder": "/", "link": "@"}


@frozen
class Arguments:
    path: str = ""


def _list(access: Access, arguments: Arguments) -> str:
    tree, folder = tree_of(access, access.to_read(arguments.path))
    names = [path.rpartition("/")[2] + _MARKS.get(kind, "") for path, kind in tree.walk(folder, depth=1)]
    lines, more = fitting(names, _MOST_ENTRIES, access.result_limit)
    if more:
        lines.append(f"[The first {len(lines)} of {len(names)} entries. Use glob to narrow them down.]")
    return "\n".join(lines) or "(The folder is empty, or all in it is ignored.)"


LIST_DIRECTORY = file_tool(
    "list_directory",
    "List one folder (default: the workspace). Folders end in /, links in @.",
    Arguments,
    _list,
    describer("Listing", "path"),
)
