"""What the server announces. It is apart from the features, which are imported only after `initialize`."""

from lsprotocol import types

from lsp_server.protocol.methods import CLIENT_TO_SERVER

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


def announce(capabilities: types.ServerCapabilities) -> None:
    capabilities.experimental = {"subagents": {"version": 1}}
    capabilities.text_document_sync = types.TextDocumentSyncOptions(
        open_close=True, change=types.TextDocumentSyncKind.Incremental, save=types.SaveOptions(include_text=False)
    )
    everything = [types.FileOperationFilter(types.FileOperationPattern("**"), scheme="file")]
    capabilities.workspace = capabilities.workspace or types.WorkspaceOptions()
    capabilities.workspace.file_operations = types.FileOperationOptions(
        did_rename=types.FileOperationRegistrationOptions(everything)
    )
    capabilities.code_action_provider = types.CodeActionOptions(code_action_kinds=["quickfix", "refactor"])
    capabilities.code_lens_provider = types.CodeLensOptions()
    capabilities.completion_provider = types.CompletionOptions(trigger_characters=["@"])
    capabilities.hover_provider = True
    commands = [*COMMANDS, *(method.name for method in CLIENT_TO_SERVER)]
    capabilities.execute_command_provider = types.ExecuteCommandOptions(commands=commands)
