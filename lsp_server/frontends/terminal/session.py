"""What the panel knows: the core keeps it up to date, as it does an editor, and the screens draw it."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

import anyio
from attrs import Factory, frozen

from lsp_server.client import EditorCapabilities
from lsp_server.client.api import Api
from lsp_server.concurrency import Flag
from lsp_server.protocol import methods as m
from lsp_server.protocol.edits import FileEdit
from lsp_server.protocol.errors import RequestError
from lsp_server.protocol.types import Agent, Approval, ApprovalAnswer, Diagnostic, Event

T = TypeVar("T")
_LAST_SEQ = 2**53


@frozen
class Draft:
    """What is typed in the message box and its fields."""

    message: str = ""
    fields: dict[str, str] = Factory(dict)


class Session:
    capabilities = EditorCapabilities()  # it has no buffers, so the core writes the files
    api: Api

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.is_shared = False  # its agents go on without it
        self.agents: dict[str, Agent] = {}  # oldest first, and none that is closed
        self.questions: dict[str, Approval] = {}
        self.drafts: dict[str | None, Draft] = {}  # for each agent, and under None for a new task
        self.notices: list[tuple[str, str]] = []  # with their colours. They stay until the next key
        self.model = m.ModelStatus(None, None)
        self.roles = m.RoleList((), ())
        self.permissions: m.Permissions | None = None
        self.followed: str | None = None
        self.events: dict[int, Event] = {}  # of the followed agent, by `seq`
        self.is_loading = False  # its earlier events
        self.changed = Flag()
        self._answers: dict[str, anyio.Future[ApprovalAnswer]] = {}
        self._closed: set[str] = set()
        self._requests: set[anyio.CancelScope] = set()
        self._is_over = False

    async def open(self, api: Api, *, is_shared: bool) -> None:
        self.api, self.is_shared = api, is_shared
        api.agents.watch_other_processes()
        listed = (await api.agents.list(m.ListParams())).agents
        self.agents = {agent.id: agent for agent in listed if agent.id not in self._closed} | self.agents
        await api.agents.approvals(m.ApprovalListParams(ask_again=True))

    async def read_settings(self) -> None:
        settings, here = self.api.settings, m.RolesParams()
        self.roles = await self.request(settings.roles(here)) or self.roles
        self.model = await self.request(settings.model(here)) or self.model
        self.permissions = await self.request(settings.permissions(m.PermissionsParams()))

    async def follow(self, agent_id: str) -> None:
        earlier, self.followed, self.events, self.is_loading = self.followed, agent_id, {}, True
        if earlier:
            await self.request(self.api.agents.transcript(m.TranscriptParams(earlier, _LAST_SEQ, follow=False)))
        if found := await self.request(self.api.agents.transcript(m.TranscriptParams(agent_id, 0, follow=True))):
            self.events = {event.seq: event for event in found.events} | self.events
        self.is_loading = False

    def can_choose(self, attempt: Agent) -> bool:
        parent = self.agents.get(attempt.parent_id or "")
        return bool(attempt.attempt and attempt.proposal and parent and parent.attempts and parent.chosen != attempt.id)

    async def choose(self, attempt: Agent) -> Agent | None:
        """Gives the agent whose proposal it now is."""
        if parent := await self.request(self.api.agents.choose(m.ChooseParams(attempt.parent_id or "", attempt.id))):
            self.say(f"Attempt {attempt.attempt} is now the proposal of {parent.name}.")
        return parent

    async def request(self, call: Awaitable[T]) -> T | None:
        """None if it was refused, which the user is told."""
        with anyio.CancelScope() as scope:
            self._requests.add(scope)
            if self._is_over:
                scope.cancel()
            try:
                return await call
            except (RequestError, OSError) as refusal:
                self.say(str(refusal), "red")
            finally:
                self._requests.remove(scope)
                self.changed.set()
        return None

    def end(self) -> None:
        """Nothing waits any longer for a core that may have gone."""
        self._is_over = True
        for scope in self._requests:
            scope.cancel()

    def say(self, text: str, colour: str = "green") -> None:
        if (text, colour) not in self.notices:
            self.notices.append((text, colour))
        self.changed.set()

    def answer(self, approval: Approval, answer: ApprovalAnswer) -> None:
        if self.questions.pop(approval.id, None):
            self._answers[approval.id].return_value = answer

    async def ask(self, approval: Approval) -> ApprovalAnswer:
        answer = self._answers[approval.id] = anyio.Future[ApprovalAnswer]()
        self.questions[approval.id] = approval
        self.changed.set()
        try:
            return await answer
        finally:
            if self._answers.get(approval.id) is answer:  # else it has been asked again
                del self._answers[approval.id]
                self.questions.pop(approval.id, None)
            self.changed.set()

    def agent_changed(self, agent: Agent) -> None:
        self.agents[agent.id] = agent
        if agent.state == "closed":
            self._closed.add(self.agents.pop(agent.id).id)
        self.changed.set()

    def event(self, event: Event) -> None:
        if event.agent_id == self.followed:
            self.events[event.seq] = event
            self.changed.set()

    def tell(self, text: str) -> None:
        self.say(text, "yellow")

    def apply_edit(self, label: str, edits: Sequence[FileEdit], answered: Callable[[str | None], None]) -> None:
        answered("The panel has no buffers to edit.")

    async def diagnostics(self, uri: str | None) -> Sequence[Diagnostic]:
        return ()
