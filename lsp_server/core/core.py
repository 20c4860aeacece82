"""What all the clients of a process share."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup, TaskStatus

from lsp_server.concurrency import background
from lsp_server.config.folders import UserDirs
from lsp_server.config.settings import DaemonSettings
from lsp_server.core.delegation import Delegation
from lsp_server.core.groups.attempts import Attempts
from lsp_server.core.groups.batch import Items
from lsp_server.core.left_buffers import follow_disk
from lsp_server.core.log_file import start_log
from lsp_server.core.registry import Registry
from lsp_server.core.supervisor import Supervisor
from lsp_server.runtime.approvals import Approvals
from lsp_server.runtime.loop_factory import Services
from lsp_server.runtime.scheduler import Scheduler
from lsp_server.sandbox.service import Sandbox
from lsp_server.state.agent import timestamp
from lsp_server.state.client import Client
from lsp_server.state.questions import OpenQuestions
from lsp_server.state.store_writer import StoreWriter
from lsp_server.store.database import StoreError
from lsp_server.store.store import Store
from lsp_server.tools.language.pool import LanguagePool
from lsp_server.tools.mcp import McpPool

_KEEP_CLOSED = timedelta(days=30)
_STOP_SECONDS = 1.0
_LAST_COMMIT_SECONDS = 0.4


class Core:
    def __init__(self, environ: Mapping[str, str], tasks: TaskGroup, *, is_shared: bool) -> None:
        self.is_shared = is_shared  # so it outlives its clients
        self.idle_seconds = DaemonSettings().idle_timeout_sec  # as the last client to leave had it
        self.state_folder = UserDirs.of(environ).state
        self.tasks = tasks
        self.clients: list[Client] = []  # those that are connected
        self.writer = StoreWriter(Store(self.state_folder), self.clients)
        self.registry = Registry(self.writer)
        self.questions = OpenQuestions(self.clients)
        sandbox = Sandbox(environ)
        self.services = Services(
            Approvals(self.questions, tasks), Scheduler(), sandbox, McpPool(tasks), LanguagePool(tasks, sandbox)
        )
        self.supervisor = Supervisor(
            self.services,
            self.writer,
            self.registry,
            tasks,
            lambda supervisor, run: Delegation(supervisor, run).tools(),
            lambda supervisor, agent: (Items if agent.snapshot.batch else Attempts)(supervisor, agent),
        )

    async def serve(
        self,
        client: Client,
        left: anyio.Event,
        until_answered: Callable[[], Awaitable[None]],
        *,
        task_status: TaskStatus[None],
    ) -> None:
        """Keeps its connections to models open until it has left and its agents have ended."""
        async with client.models:
            self.clients.append(client)
            task_status.started()
            try:
                await left.wait()
            finally:
                client.owners.leave()
            async with background() as tasks:
                tasks.start_soon(follow_disk, client.workspace.buffers)
                await until_answered()  # a request that is under way may yet start an agent
                while runs := [run for agent, run in self.supervisor.runs.items() if agent.tree.depends_on(client)]:
                    await runs[0].ended.wait()

    def leave(self, client: Client) -> None:
        self.clients.remove(client)
        client.has_left = True
        for catalog in client.settings.catalogs.values():
            self.idle_seconds = catalog.loaded.settings.daemon.idle_timeout_sec

    def take_over_buffers(self, client: Client) -> None:
        """Agents whose editor has gone follow the typing in this one. All else stays their own client's."""
        for tree in {agent.tree for agent in self.supervisor.runs}:
            is_attended = any(tree.view.buffers is each.workspace.buffers and each.is_editor for each in self.clients)
            if tree.is_seen_by(client) and tree.client.has_left and not is_attended:
                tree.view.buffers = client.workspace.buffers

    async def end(self) -> None:
        """Active agents are interrupted, with their work so far stored. If that is slow, the next process does it."""
        with anyio.move_on_after(_STOP_SECONDS, shield=True):
            await self.supervisor.end()
        with anyio.move_on_after(_LAST_COMMIT_SECONDS, shield=True):
            await self.writer.settle()
            await to_thread.run_sync(self.services.sandbox.close, abandon_on_cancel=True)

    async def prune(self) -> None:
        writer = self.writer
        with suppress(StoreError, OSError):
            await writer.call(writer.store.prune, timestamp(datetime.now(UTC) - _KEEP_CLOSED))
            await to_thread.run_sync(self.services.sandbox.prune, await writer.call(writer.store.undecided))


@asynccontextmanager
async def open_core(environ: Mapping[str, str], *, is_shared: bool = False) -> AsyncIterator[Core]:
    """`environ` names the state folder and the sandbox's programs. All else comes from each client's own."""
    async with background() as tasks:
        core = Core(environ, tasks, is_shared=is_shared)
        await to_thread.run_sync(start_log, core.state_folder)
        tasks.start_soon(core.writer.run)
        try:
            yield core
        finally:
            await core.end()
    await core.writer.call(core.writer.store.close)
