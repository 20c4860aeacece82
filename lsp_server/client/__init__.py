"""The typed API: all that a front end may use, beside `protocol`.

This module has what a front end brings to `api.connect`. It is quick to import, and `api` is not.
"""

from lsp_server.drafts.buffers import Buffer
from lsp_server.state.editor import Editor, EditorCapabilities
from lsp_server.state.events import AgentStored, ClientEvent, FileChanged, FileSaved
from lsp_server.state.workspace import Workspace

__all__ = [
    "AgentStored",
    "Buffer",
    "ClientEvent",
    "Editor",
    "EditorCapabilities",
    "FileChanged",
    "FileSaved",
    "Workspace",
]
