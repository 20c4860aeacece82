from attrs import frozen

from lsp_server.tools.files.access import Access
from lsp_server.tools.files.define import file_tool
from lsp_server.tools.tool import describer


@frozen
class Arguments:
    file_path: str


def _delete(access: Access, arguments: Arguments) -> str:
    if scratch := access.scratch_file(arguments.file_path):
        scratch.unlink()
        return f"Deleted {arguments.file_path}."
    place, path = access.to_change(arguments.file_path, follow_last=False)
    if access.kind(place) is None:
        raise access.missing(place)
    access.draft.change(path, access.draft.read(path), None)
    return f"Deleted {path}."


DELETE_FILE = file_tool(
    "delete_file", "Delete one file.", Arguments, _delete, describer("Deleting", "file_path"), changes=True
)
