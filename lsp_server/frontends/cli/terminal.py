"""The command line as an editor: it has no buffers, so the core writes the files itself."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

import anyio

from lsp_server.client import EditorCapabilities
from lsp_server.frontends.cli import questions
from lsp_server.frontends.cli.progress import ProgressDisplay
from lsp_server.frontends.cli.screen import Screen, labelled
from lsp_server.protocol.edits import FileEdit
from lsp_server.protocol.types import Agent, Approval, ApprovalAnswer, Diagnostic, Event


class Terminal:
    capabilities = EditorCapabilities()

    def __init__(self, screen: Screen) -> None:
        self.progress: ProgressDisplay | None = None
        self.prints_events = False
        self._screen = screen
        self._turn = anyio.Lock()
        self._has_asked = False

    def apply_edit(self, label: str, edits: Sequence[FileEdit], answered: Callable[[str | None], None]) -> None:
        answered("The command line has no buffers to edit.")

    async def ask(self, approval: Approval) -> ApprovalAnswer:
        async with self._turn:
            # The question about the command line's own scope is expected, so its answer may be typed ahead.
            if self._has_asked or approval.kind != "dispatch":
                questions.forget_typing()
            self._has_asked = True
            with self.progress.paused() if self.progress else nullcontext():
                if approval.kind == "question":
                    return await questions.ask_openly(self._screen.err, approval)
                repeats = approval.kind in ("command", "tool")
                return await questions.ask(self._screen.err, approval.title, approval.detail, offers_always=repeats)

    async def diagnostics(self, uri: str | None) -> Sequence[Diagnostic]:
        return ()

    def tell(self, text: str) -> None:
        if self.progress:
            self.progress.log(*labelled("warning", "yellow", text))
        else:
            self._screen.warn(text)

    def agent_changed(self, agent: Agent) -> None:
        if self.progress:
            self.progress.agent_changed(agent)

    def event(self, event: Event) -> None:
        if self.prints_events:
            self._screen.out.json(event)
        if self.progress:
            self.progress.event(event)
