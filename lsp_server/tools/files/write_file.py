from pathlib import PurePosixPath

from attrs import frozen

from lsp_server.protocol.text import readable
from lsp_server.tools.files.access import Access, write_scratch
from lsp_server.tools.files.define import file_tool
from lsp_server.tools.files.rewrite import check_encoding, rewritten
from lsp_server.tools.tool import ToolError, describer


@frozen
class Arguments:
    file_path: str
    content: str


def _write(access: Access, arguments: Arguments) -> str:
    if scratch := access.scratch_file(arguments.file_path):
        write_scratch(scratch, readable(arguments.content).encode())
        return f"Wrote {arguments.file_path}, which is in no proposal."
    _, path = access.to_change(arguments.file_path)
    for above in map(str, PurePosixPath(path).parents[:-1]):
        if access.tree.kind(above) not in ("folder", None):
            raise ToolError(f"{above} is a file, so nothing can be below it. Choose another path.")
    current = access.draft.read(path)
    file = rewritten(access.draft.seen.get(path) or current, arguments.content)
    check_encoding(path, current, file)
    access.draft.change(path, current, file)
    return f"{'Wrote' if current else 'Created'} {path}: {len(file.data):,} bytes."


WRITE_FILE = file_tool(
    "write_file",
    "Create a file, and its folders, or replace all of its content.",
    Arguments,
    _write,
    describer("Writing", "file_path"),
    changes=True,
)
