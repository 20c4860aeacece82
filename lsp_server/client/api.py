"""One client's way to the core."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, asynccontextmanager
from typing import Any

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from lsp_server.client.agents import AgentsApi
from lsp_server.client.documents import DocumentsApi
from lsp_server.client.proposal_views import ProposalViews
from lsp_server.client.proposals import ProposalsApi
from lsp_server.client.settings import SettingsApi
from lsp_server.concurrency import background
from lsp_server.core.check_watcher import CheckWatcher
from lsp_server.core.core import Core, open_core
from lsp_server.core.problem_watcher import ProblemWatcher
from lsp_server.core.proposal_watcher import ProposalWatcher
from lsp_server.state.client import Client
from lsp_server.state.editor import Editor
from lsp_server.state.events import ClientEvent
from lsp_server.state.workspace import Workspace
from lsp_server.store.owners import Owners

__all__ = ["Api", "Core", "connect", "connect_alone", "open_core"]


class Api:
    """It takes and gives plain data. A refusal is a RequestError."""

    def __init__(self, core: Core, client: Client, tasks: TaskGroup) -> None:
        self._core, self._client, self._tasks = core, client, tasks
        self._checks = CheckWatcher(client, core.registry)
        self._problems = ProblemWatcher(client, core.registry, core.services.language)
        self._watcher = ProposalWatcher(
            client,
            core.registry,
            lambda: [agent for agent in core.supervisor.writers() if agent.tree.depends_on(client)],
        )
        self.workspace, self.capabilities = client.workspace, client.editor.capabilities
        self.agents = AgentsApi(core, client, self._watcher, self._checks, tasks)
        self.proposals = ProposalsApi(core, client, self._watcher, self._checks, self._problems)
        self.views = ProposalViews(client, core.registry)
        self.settings = SettingsApi(core, client, tasks)
        self.documents = DocumentsApi(client)

    @property
    def methods(self) -> dict[str, Callable[[Any], Awaitable[Any]]]:
        """Those of the protocol, by name."""
        return {
            "agent/spawn": self.agents.spawn,
            "agent/dispatch": self.agents.dispatch,
            "agent/list": self.agents.list,
            "agent/wait": self.agents.wait,
            "agent/transcript": self.agents.transcript,
            "agent/steer": self.agents.steer,
            "agent/resume": self.agents.resume,
            "agent/choose": self.agents.choose,
            "agent/move": self.agents.move,
            "agent/stop": self.agents.stop,
            "agent/close": self.agents.close,
            "agent/roles": self.settings.roles,
            "agent/context": self.settings.context,
            "agent/model": self.settings.model,
            "agent/permissions": self.settings.permissions,
            "approval/list": self.agents.approvals,
            "approval/answer": self.agents.answer,
            "proposal/get": self.proposals.get,
            "proposal/patch": self.proposals.patch,
            "proposal/preview": self.proposals.preview,
            "proposal/apply": self.proposals.apply,
            "proposal/reject": self.proposals.reject,
            "proposal/resolve": self.proposals.resolve,
            "proposal/undo": self.proposals.undo,
            "proposal/take": self.proposals.take,
            "proposal/commit": self.proposals.commit,
        }

    def start_watchers(self) -> None:
        """For a client that stays: it follows typing and other processes, and is asked the questions that wait."""
        for watch in (self._watcher.follow_typing, self._watcher.follow_renames, self._checks.run, self._core.prune):
            self._tasks.start_soon(watch)
        self.agents.watch_other_processes()
        self._tasks.start_soon(self._problems.run)
        self._client.is_editor = True
        self._core.take_over_buffers(self._client)
        self._core.questions.ask_again(self._client)
        self.settings.reload()

    def reporting(self, what: str) -> AbstractContextManager[None]:
        """For work that no request waits for. The user hears of an error of ours, and the log has it."""
        return self._client.reporting(what)

    async def shut_down(self) -> None:
        """Interrupts every agent of the process, unless that outlives its clients."""
        if not self._core.is_shared:
            await self._core.end()

    def _heard(self, event: ClientEvent) -> None:
        self._watcher.heard(event)
        self.views.heard(event)


@asynccontextmanager
async def connect(
    core: Core,
    editor: Editor,
    workspace: Workspace,
    environ: Mapping[str, str],
    until_answered: Callable[[], Awaitable[None]] = checkpoint,
) -> AsyncIterator[Api]:
    """Its agents go on after it has left, for as long as the core is open. So may its last requests."""
    client = Client(editor, workspace, environ, Owners(core.state_folder), core.clients)
    left = anyio.Event()
    await core.tasks.start(core.serve, client, left, until_answered)
    try:
        async with background() as tasks:
            api = Api(core, client, tasks)
            with workspace.events.subscribed(api._heard):
                yield api
    finally:
        core.leave(client)
        left.set()


@asynccontextmanager
async def connect_alone(editor: Editor, workspace: Workspace, environ: Mapping[str, str]) -> AsyncIterator[Api]:
    """To a core of its own. On leaving, active agents are interrupted."""
    async with open_core(environ) as core, connect(core, editor, workspace, environ) as api:
        try:
            yield api
        finally:
            await core.end()
