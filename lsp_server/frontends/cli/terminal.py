"""The command line as an editor: it has no buffers, so the core writes the files itself."""

from collections.abc import Callable, Iterable, Sequence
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
        self._followed: set[str] | None = None  # in a shared core: the agents that this command is about
        self._held: list[Event] | None = None  # while the earlier events are fetched
        self._last: dict[str, int] = {}

    def follow_only(self, agents: Iterable[Agent] = ()) -> None:
        """And their descendants. Events wait for `replay`."""
        self._followed, self._held = {agent.id for agent in agents}, []

    def replay(self, agents: Iterable[Agent], earlier: Iterable[Event]) -> None:
        held, self._held = self._held or [], None
        self._followed = {*(self._followed or ()), *(agent.id for agent in agents)}
        for agent in agents:
            self.agent_changed(agent)
        for event in (*earlier, *held):
            self.event(event)

    async def ask_if_followed(self, approval: Approval) -> ApprovalAnswer:
        """Any other question is left to another client, and so is every one if nobody is at this terminal."""
        is_followed = approval.agent_id in (self._followed or ())
        if is_followed and not self._screen.has_user:
            self.tell(f"Waiting for an answer from a terminal or an editor. {approval.title}")
        if not (is_followed and self._screen.has_user):
            await anyio.sleep_forever()
        return await self.ask(approval)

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
                always = "always in this task" if approval.kind in ("command", "tool") else None
                always = "its children too" if approval.delegates else always
                return await questions.ask(self._screen.err, approval.title, approval.detail, always=always)

    async def diagnostics(self, uri: str | None) -> Sequence[Diagnostic]:
        return ()

    def tell(self, text: str) -> None:
        if self.progress:
            self.progress.log(*labelled("warning", "yellow", text))
        else:
            self._screen.warn(text)

    def agent_changed(self, agent: Agent) -> None:
        if self._followed is not None:
            if self._followed.isdisjoint((agent.id, agent.parent_id)):
                return
            self._followed.add(agent.id)
        if self.progress:
            self.progress.agent_changed(agent)

    def event(self, event: Event) -> None:
        if self._held is not None:
            self._held.append(event)
            return
        if event.seq <= self._last.get(event.agent_id, 0):
            return
        self._last[event.agent_id] = event.seq
        if self.prints_events:
            self._screen.out.json(event)
        if self.progress:
            self.progress.event(event)
