"""The file tools, by who gets them."""

from lsp_server.tools.files.delete_file import DELETE_FILE
from lsp_server.tools.files.diagnostics import DIAGNOSTICS
from lsp_server.tools.files.edit_file import EDIT_FILE
from lsp_server.tools.files.glob import GLOB
from lsp_server.tools.files.grep import GREP
from lsp_server.tools.files.list_directory import LIST_DIRECTORY
from lsp_server.tools.files.read_file import READ_FILE
from lsp_server.tools.files.search_replace import SEARCH_REPLACE
from lsp_server.tools.files.write_file import WRITE_FILE

__all__ = ["DIAGNOSTICS", "READ_TOOLS", "WRITE_TOOLS"]

READ_TOOLS = (READ_FILE, LIST_DIRECTORY, GLOB, GREP)
WRITE_TOOLS = (EDIT_FILE, WRITE_FILE, DELETE_FILE, SEARCH_REPLACE)
