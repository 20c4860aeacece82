"""The LSP client as the agents' editor."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import anyio
from lsprotocol import types

from lsp_server.client import EditorCapabilities
from lsp_server.protocol.codec import from_json, to_json
from lsp_server.protocol.edits import FileEdit, workspace_edit
from lsp_server.protocol.errors import BadParams
from lsp_server.protocol.methods import DiagnosticList, DiagnosticsParams
from lsp_server.protocol.positions import Encoding
from lsp_server.protocol.rpc import METHOD_NOT_FOUND, Connection, PeerError
from lsp_server.protocol.types import Agent, Approval, ApprovalAnswer, Diagnostic, Event
from lsp_server.protocol.visible import one_line

_DIAGNOSTICS_SECONDS = 10


def announces(params: types.InitializeParams, feature: str) -> bool:
    """Whether the client has this under `experimental.subagents`."""
    experimental = params.capabilities.experimental
    ours = experimental.get("subagents") if isinstance(experimental, dict) else None
    return isinstance(ours, dict) and ours.get(feature) is True


def capabilities_of(params: types.InitializeParams, encoding: Encoding) -> EditorCapabilities:
    workspace = params.capabilities.workspace or types.WorkspaceClientCapabilities()
    edit = workspace.workspace_edit or types.WorkspaceEditClientCapabilities()
    operations = edit.resource_operations
    has_versions = bool(edit.document_changes or operations)  # Neovim announces only the second, which needs the first
    transactional = edit.failure_handling in ("transactional", "textOnlyTransactional", "undo")
    # An editor attaches a server by language. Our extension attaches it to every file, and a script has no languages.
    by_language = params.capabilities.text_document is not None and not announces(params, "panel")
    is_eglot = params.client_info is not None and params.client_info.name == "Eglot"
    counts_typing = has_versions and (operations or edit.failure_handling) and not is_eglot
    return EditorCapabilities(
        encoding=encoding,
        applies_edits=bool(workspace.workspace_edit) if workspace.apply_edit is None else workspace.apply_edit,
        versions_edits=has_versions,
        file_operations=frozenset(each.value for each in operations or ()),
        transactional=transactional,
        reports_failures=edit.failure_handling is not None,
        adapts_line_ends=bool(edit.normalizes_line_endings),
        hides_buffers=by_language and not transactional,
        may_misplace=not (transactional or counts_typing),
        reports_at_pause=is_eglot,
        diagnostics=announces(params, "diagnostics"),
        name=one_line(params.client_info.name, 60) if params.client_info else "an editor",
    )


class LspEditor:
    """The `Editor` at the other end of a connection."""

    ask_in_stock_lsp: Callable[[Approval], Awaitable[ApprovalAnswer]]  # set before any agent can start

    def __init__(self, connection: Connection, capabilities: EditorCapabilities) -> None:
        self.capabilities = capabilities
        self._connection = connection

    def apply_edit(self, label: str, edits: Sequence[FileEdit], answered: Callable[[str | None], None]) -> None:
        def heard(answer: Any, error: PeerError | None) -> None:
            if isinstance(answer, dict) and answer.get("applied") is False:
                answered(str(answer.get("failureReason") or "it gave no reason"))
            else:
                answered(str(error) if error else None)

        labelled = {"label": label} if label else {}  # Neovim prints a label
        edit = workspace_edit(edits, versioned=self.capabilities.versions_edits)
        self._connection.ask(types.WORKSPACE_APPLY_EDIT, {**labelled, "edit": edit}, heard)

    async def ask(self, approval: Approval) -> ApprovalAnswer:
        try:
            if (answer := await self._connection.request("approval/request", to_json(approval))) is not None:
                return from_json(answer, ApprovalAnswer)
        except PeerError as error:
            if error.code != METHOD_NOT_FOUND:
                return ApprovalAnswer("deny", f"The editor failed to ask: {error!s:.300}")
        except BadParams as error:
            return ApprovalAnswer("deny", f"The editor's answer was malformed: {error}")
        return await self.ask_in_stock_lsp(approval)

    async def diagnostics(self, uri: str | None) -> Sequence[Diagnostic]:
        try:
            with anyio.fail_after(_DIAGNOSTICS_SECONDS):
                answer = await self._connection.request("editor/diagnostics", to_json(DiagnosticsParams(uri)))
            return from_json(answer, DiagnosticList).diagnostics
        except (PeerError, BadParams, TimeoutError) as error:
            raise OSError(f"The editor gave no diagnostics: {str(error) or 'it did not answer'}") from None

    def tell(self, text: str) -> None:
        self._connection.notify(types.WINDOW_SHOW_MESSAGE, {"type": types.MessageType.Warning.value, "message": text})

    def agent_changed(self, agent: Agent) -> None:
        self._connection.notify("agent/didChange", {"agent": to_json(agent)})

    def event(self, event: Event) -> None:
        self._connection.notify("agent/event", {"id": event.agent_id, "event": to_json(event)})
