"""The product without a transport: every custom method, for the language server and the command line alike."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, get_args

from anyio import to_thread

from lsp_server.core.planning import check_message
from lsp_server.core.review import Review
from lsp_server.core.supervisor import Supervisor
from lsp_server.protocol import methods as m
from lsp_server.protocol.errors import BadParams, RequestError
from lsp_server.protocol.types import Agent, AgentStatus, RoleSummary
from lsp_server.roles.catalog import RoleCatalog
from lsp_server.runtime.routes import for_default
from lsp_server.runtime.run import stop_all
from lsp_server.runtime.services import Services
from lsp_server.state.agent import AgentState, timestamp
from lsp_server.state.editor import Editor
from lsp_server.state.run_result import RunResult
from lsp_server.state.workspace import Workspace
from lsp_server.store.database import StoreError

log = logging.getLogger(__name__)

_UNCLOSED = [state for state in get_args(AgentStatus) if state != "closed"]
_KEEP_CLOSED = timedelta(days=30)
_STOP_SECONDS = 1.0
_LAST_COMMIT_SECONDS = 0.4
_POLL_SECONDS = 0.2


class Core:
    def __init__(self, environ: Mapping[str, str], workspace: Workspace, editor: Editor) -> None:
        self.services = Services(environ, workspace, editor)
        self._registry = self.services.registry
        self._journal = self.services.journal
        self._policy = self.services.policy
        self._supervisor = Supervisor(self.services)
        self.review = Review(self.services, self._supervisor)
        self._background: set[asyncio.Task[None]] = set()

    @property
    def methods(self) -> dict[str, Callable[[Any], Awaitable[Any]]]:
        return {
            "agent/spawn": self.spawn,
            "agent/dispatch": self.dispatch,
            "agent/list": self.agents,
            "agent/wait": self.wait,
            "agent/transcript": self.transcript,
            "agent/steer": self.steer,
            "agent/move": self.move,
            "agent/stop": self.stop,
            "agent/close": self.close,
            "agent/roles": self.roles,
            "agent/model": self.model,
            "agent/permissions": self.permissions,
            "proposal/get": self.review.get,
            "proposal/patch": self.review.patch,
            "proposal/preview": self.review.preview,
            "proposal/apply": self.review.apply,
            "proposal/reject": self.review.reject,
            "proposal/resolve": self.review.resolve,
            "proposal/undo": self.review.undo,
        }

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """On leaving, active agents are interrupted, with their work so far stored."""
        self._in_background(self._journal.keep())
        async with self.services.models, self.services.mcp:
            try:
                yield
            finally:
                await self.end()
                for task in self._background:
                    task.cancel()
        await self._journal.call(self._journal.store.close)

    async def end(self) -> None:
        for seconds, step in ((_STOP_SECONDS, self._supervisor.end), (_LAST_COMMIT_SECONDS, self._journal.settle)):
            with suppress(TimeoutError):  # the next process finds them orphaned
                async with asyncio.timeout(seconds):
                    await step()

    def attend(self) -> None:
        """For a process that stays: it follows typing and other processes, and tidies up."""
        following = self.review.follower.follow_typing(), self.review.follower.follow_renames()
        for work in (self._registry.watch_other_processes(), *following, self.review.staleness.follow(), self.tidy()):
            self._in_background(work)
        self.reload()

    async def tidy(self) -> None:
        store = self._journal.store
        with suppress(StoreError, OSError):
            await self._journal.call(store.prune, timestamp(datetime.now(UTC) - _KEEP_CLOSED))
            await to_thread.run_sync(self.services.sandbox.prune, await self._journal.call(store.undecided))

    def configure(self, overrides: Mapping[str, Any]) -> None:
        self._policy.configuration.set_overrides(overrides)

    def reload(self) -> None:
        """Settings or folders have changed: running agents hear of it, and the user of any fault."""
        self._in_background(self._reload())

    async def spawn(self, params: m.SpawnParams) -> Agent:
        return (await self.dispatch(m.DispatchParams((params,), params.approved))).agents[0]

    async def dispatch(self, params: m.DispatchParams) -> m.AgentList:
        members = await self._supervisor.dispatch(params.tasks, approved=bool(params.approved))
        agents = tuple(member.agent for member in members)
        try:
            await self._journal.flush()
        except StoreError as failure:  # the client hears of a refusal, so they must not go on if the store recovers
            await stop_all(members, RunResult("error", error=str(failure)))
            raise
        return m.AgentList(agents)

    async def agents(self, params: m.ListParams) -> m.AgentList:
        if (params.limit or 0) < 0:
            raise BadParams("invalidParams", "limit is negative.")
        await self.review.follower.settle_unsaved()
        states = _UNCLOSED if params.states is None else list(set(params.states))
        limit = None if params.limit is None else min(params.limit, 2**31)
        return m.AgentList(await self.review.staleness.in_agents(await self._registry.agents(states, limit)))

    async def wait(self, params: m.WaitParams) -> m.WaitResult:
        if (params.timeout_ms or 0) < 0:
            raise BadParams("invalidParams", "timeoutMs is negative.")
        loop, is_any = asyncio.get_running_loop(), params.mode == "any"
        deadline = loop.time() + min(2**40 if params.timeout_ms is None else params.timeout_ms, 2**40) / 1000
        while True:
            found = {agent_id: await self._registry.find(agent_id) for agent_id in dict.fromkeys(params.ids)}
            members = [found[agent_id] for agent_id in params.ids]
            active = [member for member in members if member.agent.active]
            is_over = not active or (is_any and len(active) < len(members))
            if is_over or (left := deadline - loop.time()) <= 0:
                agents = await self.review.staleness.in_agents([member.agent for member in members])
                await self._journal.settle()
                return m.WaitResult(agents, not is_over)
            if len(ends := [member.run.ended for member in active if member.run]) == len(active):
                await asyncio.wait(ends, timeout=left, return_when="FIRST_COMPLETED" if is_any else "ALL_COMPLETED")
            else:
                await asyncio.sleep(min(left, _POLL_SECONDS))

    async def transcript(self, params: m.TranscriptParams) -> m.Transcript:
        after = min(max(params.after or 0, 0), 2**53)
        return m.Transcript(tuple(await self._registry.events(params.id, after, params.follow)))

    async def steer(self, params: m.SteerParams) -> Agent:
        check_message(params.message, "message")
        async with self._registry.holding(params.id) as member:
            await self._supervisor.tell(member, params.message, interrupt=bool(params.interrupt))
        return await self._saved(member)

    async def move(self, params: m.MoveParams) -> Agent:
        async with self._registry.holding(params.id) as member:
            await self._supervisor.move(member, params.provider, params.model)
        return await self._saved(member)

    async def stop(self, params: m.IdParams) -> Agent:
        async with self._registry.holding(params.id) as member:
            await stop_all([member])
        return await self._saved(member)

    async def close(self, params: m.CloseParams) -> Agent:
        async with self._registry.holding(params.id) as member:
            await self._supervisor.close(member, discard=bool(params.discard))
        return await self._saved(member)

    async def roles(self, params: m.RolesParams) -> m.RoleList:
        _, catalog = await self._catalog(params.workspace_folder)
        roles = (RoleSummary(r.name, r.description, r.permission, r.source, r.built_in) for r in catalog.roles.values())
        return m.RoleList(tuple(roles), (*catalog.loaded.problems, *catalog.problems))

    async def model(self, params: m.RolesParams) -> m.ModelStatus:
        folder, _ = await self._catalog(params.workspace_folder)
        try:
            routing = await for_default(self.services, folder)
        except RequestError as refusal:
            return m.ModelStatus(None, str(refusal))
        return m.ModelStatus(routing.choice.id, None, routing.choice.provider)

    async def permissions(self, params: m.PermissionsParams) -> m.Permissions:
        self._supervisor.permit(params)
        folder, catalog = await self._catalog(None)
        return await self._policy.permissions(catalog.loaded.settings, self.services.sandbox, folder)

    async def _catalog(self, uri: str | None) -> tuple[Path, RoleCatalog]:
        """With no folder open, the personal roles and settings still hold."""
        workspace = self.services.workspace
        folder = workspace.folder(uri) if uri is not None or workspace.folders else self._policy.configuration.dirs.user
        return folder, await self._policy.load(folder)

    async def _saved(self, member: AgentState) -> Agent:
        agent = member.agent
        await self._journal.settle()
        return agent

    async def _reload(self) -> None:
        for place, folder in enumerate(list(self.services.workspace.folders)):
            settings = (await self._policy.load(folder)).loaded.settings
            if not place:
                self.services.slots.resize(settings.agents.max_concurrent_threads_per_session)
                await self.services.models.warm(settings)

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._background.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("Background work failed", exc_info=error)
