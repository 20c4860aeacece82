"""What the server announces. It is apart from the features, which are imported only after `initialize`."""

from typing import Any

from lsprotocol import types

from lsp_server import __version__
from lsp_server.protocol.methods import CLIENT_TO_SERVER
from lsp_server.protocol.positions import Encoding

START, STATUS, ACT, ANSWER, SEND, DISCARD = COMMANDS = tuple(
    f"subagent.{name}" for name in ("start", "status", "act", "answer", "send", "discard")
)
STOCK_REQUESTS = (
    types.TEXT_DOCUMENT_CODE_ACTION,
    types.TEXT_DOCUMENT_CODE_LENS,
    types.TEXT_DOCUMENT_COMPLETION,
    types.TEXT_DOCUMENT_HOVER,
    types.WORKSPACE_EXECUTE_COMMAND,
)


def initialize_result(encoding: Encoding, *, is_shared: bool) -> dict[str, Any]:
    sync = {"openClose": True, "change": types.TextDocumentSyncKind.Incremental.value, "save": {"includeText": False}}
    capabilities = {
        "positionEncoding": encoding,
        "textDocumentSync": sync,
        "workspace": {
            "workspaceFolders": {"supported": True, "changeNotifications": True},
            "fileOperations": {"didRename": {"filters": [{"scheme": "file", "pattern": {"glob": "**"}}]}},
        },
        "codeActionProvider": {"codeActionKinds": ["quickfix", "refactor"]},
        "codeLensProvider": {},
        "completionProvider": {"triggerCharacters": ["@"]},
        "hoverProvider": True,
        "executeCommandProvider": {"commands": [*COMMANDS, *(method.name for method in CLIENT_TO_SERVER)]},
        "experimental": {"subagents": {"version": 1, **({"background": True} if is_shared else {})}},
    }
    return {"capabilities": capabilities, "serverInfo": {"name": "subagent-lsp", "version": __version__}}
