"""The person's side, as the agents see it: an LSP client or the command line."""

from collections.abc import Callable, Sequence
from typing import Protocol

from attrs import frozen

from lsp_server.protocol.edits import FileEdit
from lsp_server.protocol.positions import Encoding
from lsp_server.protocol.types import Agent, Approval, ApprovalAnswer, Diagnostic, Event


@frozen
class EditorCapabilities:
    encoding: Encoding = "utf-16"
    applies_edits: bool = False  # if not, the server writes the files
    versions_edits: bool = False
    file_operations: frozenset[str] = frozenset()
    transactional: bool = False  # an edit of several files lands whole or not at all
    reports_failures: bool = False  # if not, it may skip a stale edit and answer yes, or take version 0 as any version
    adapts_line_ends: bool = False  # to those of the file, in what it inserts
    hides_buffers: bool = False  # it may hold a file open, and edit it for us, without ever showing it to us
    may_misplace: bool = False  # it may take an edit for a text that typing has changed, without a new version
    reports_at_pause: bool = False  # it sends changes only once the user stops typing
    diagnostics: bool = False
    name: str = "an editor"


class Editor(Protocol):
    @property
    def capabilities(self) -> EditorCapabilities: ...

    def apply_edit(self, label: str, edits: Sequence[FileEdit], answered: Callable[[str | None], None]) -> None:
        """Sends at once. `answered` hears why the editor refused, or None."""

    async def ask(self, approval: Approval) -> ApprovalAnswer:
        """Cancelled when the question has been answered in another way, or has become moot."""

    async def diagnostics(self, uri: str | None) -> Sequence[Diagnostic]: ...

    def tell(self, text: str) -> None:
        """A warning that belongs to no agent."""

    def agent_changed(self, agent: Agent) -> None: ...

    def event(self, event: Event) -> None:
        """Of a transcript that is followed."""
