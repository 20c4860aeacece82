"""Starts, steers, stops and closes agents, for the user and for a parent alike. The caller holds the tree."""

import asyncio
import secrets
from collections.abc import Sequence

from anyio import to_thread
from attrs import evolve

from lsp_server.core.delegation import Delegation
from lsp_server.core.planning import Planned, plan
from lsp_server.drafts.git import branch
from lsp_server.drafts.memory import StartingPoint
from lsp_server.protocol import limits
from lsp_server.protocol.errors import BadParams, InvalidState
from lsp_server.protocol.methods import PermissionsParams
from lsp_server.protocol.types import NO_USAGE, Agent, Task
from lsp_server.runtime import routes
from lsp_server.runtime.approvals import SharedQuestion
from lsp_server.runtime.run import Run, stop_all
from lsp_server.runtime.services import Services
from lsp_server.state.agent import AgentState, Tree, timestamp
from lsp_server.state.run_result import RunResult
from lsp_server.store.records import Progress
from lsp_server.tools.tool import is_unguarded


class Supervisor:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._active: dict[asyncio.Task[None], AgentState] = {}
        self._is_ending = False

    async def dispatch(
        self, tasks: Sequence[Task], *, approved: bool, parent: AgentState | None = None
    ) -> list[AgentState]:
        """All or none."""
        start = StartingPoint.of(self._services.workspace.buffers.open, parent.draft if parent else None)
        start = parent.sync.memory.hand_down(start) if parent else start
        planned = await plan(self._services, tasks, parent)
        folders = {each.folder for each in planned if each.scope}
        branches = {folder: await to_thread.run_sync(branch, folder) for folder in folders}
        shown = {(each.folder, path) for each in planned if each.scope for path in each.setup.focus}
        start = await to_thread.run_sync(start.holding, shown) if shown else start
        if self._services.journal.failure:
            await self._services.journal.flush()
        self._check_room(len(planned))
        if parent:
            self._check_children(parent, planned)
        members = [self._create(each, parent, approved=approved) for each in planned]
        question = self._services.approvals.dispatch(members, self.writers())
        for member in members:
            member.sync.memory.start = start
            member.work = evolve(member.work, branch=branches.get(member.tree.folder))
            self._start(member, question)
            self._services.registry.add(member)
        return members

    async def tell(self, member: AgentState, message: str, *, interrupt: bool = False) -> None:
        while True:
            if (run := member.run) and not run.closing:
                member.post(message)
                if interrupt:
                    run.context.interrupt()
                return None
            if run:
                await asyncio.shield(run.ended)
                continue
            async with member.tree.deciding:
                if not member.run:
                    return await self.activate(member, message)

    async def activate(self, member: AgentState, message: str, *, shown: str | None = None) -> None:
        """For an agent that has ended, under its tree's lock."""
        services = self._services
        _check_unclosed(member)
        await services.policy.load(member.tree.folder)
        await routes.check_thread(services, member)
        await services.journal.flush()
        messages = await services.journal.call(services.journal.store.messages, member.id)
        await services.proposals.resume(member)
        self._check_room(1)
        member.messages = messages
        member.post(message, shown=shown)
        self._start(member, services.approvals.dispatch([member], self.writers()))

    async def move(self, member: AgentState, provider: str | None, model: str | None) -> None:
        async with member.tree.deciding:
            _check_unclosed(member)
            if any(each.run for each in member.subtree()):
                raise InvalidState("active", f"The agent {member.agent.name} is at work. Stop it before you move it.")
            await self._services.policy.load(member.tree.folder)
            await routes.move(self._services, member, provider, model)

    async def close(self, member: AgentState, *, discard: bool) -> None:
        proposals, subtree = self._services.proposals, member.subtree
        if not discard:
            await self._check_nothing_is_open(member)
        while True:
            await stop_all([member])
            async with member.tree.deciding:
                if any(each.run for each in subtree()):
                    continue
                if not discard:
                    await self._check_nothing_is_open(member)
                for each in [each for each in subtree() if each.agent.state != "closed"]:
                    await proposals.refresh(each)
                    hunk_set = each.work.hunk_set.marked(
                        each.work.hunk_set.undoable, undo=None, sent=False, unsaved_in=None
                    )
                    if each.has_open_proposal:
                        hunk_set = hunk_set.marked(hunk_set.open, decision="rejected", undo=None, sent=False)
                    each.note(hunk_set=hunk_set, seen={}, inbox=(), notes=(), landing_error=None)
                    await proposals.refresh(each)
                    each.enter("closed")
                    await to_thread.run_sync(self._services.sandbox.discard, each.id)
                return

    def permit(self, change: PermissionsParams) -> None:
        """An external agent's sandbox and mode are set as it starts, so it starts anew when they change."""
        policy = self._services.policy

        def confinement(run: Run) -> tuple[str, bool]:
            return run.context.settings.sandbox_mode, is_unguarded(run.context.settings)

        runs = [member.run for member in self._active.values() if member.run and policy.role_of(member).external]
        before = {run: confinement(run) for run in runs}
        policy.permit(change)
        for run in runs:
            if confinement(run) != before[run]:
                run.context.interrupt()

    async def end(self) -> None:
        """The process is about to exit."""
        self._is_ending = True
        await stop_all(list(self._active.values()), RunResult("restart"))

    async def _check_nothing_is_open(self, member: AgentState) -> None:
        for each in member.subtree():
            _, _, summary = await self._services.proposals.assess(each)
            if each.agent.state != "closed" and summary and summary.state in ("pending", "conflicted"):
                advice = "Apply or reject it, or close with discard: true."
                raise InvalidState("openProposal", f"The agent {each.agent.name} has an open proposal. {advice}")

    def writers(self) -> list[AgentState]:
        return [member for member in self._active.values() if member.agent.scope and member.run]

    def _check_room(self, more: int) -> None:
        if self._is_ending:
            raise InvalidState("shuttingDown", "The server is shutting down.")
        if len(self._active) + more > limits.ACTIVE_AGENTS:
            raise InvalidState("limit", f"That is past the limit of {limits.ACTIVE_AGENTS:,} queued or active agents.")

    def _check_children(self, parent: AgentState, planned: Sequence[Planned]) -> None:
        most, started = self._services.policy.settings_of(parent).agents.max_spawns, len(parent.tree.members) - 1
        if started + len(planned) > most:
            left = f"{max(most - started, 0)} more may start"
            raise InvalidState("limit", f"None was started: agents.max_spawns limits this tree to {most}, so {left}.")
        taken = {child.agent.name for child in parent.children}
        for each in planned:
            if each.name in taken:
                raise BadParams("nameTaken", f"None was started: the name {each.name!r} is taken. Names are unique.")
            taken.add(each.name)

    def _create(self, planned: Planned, parent: AgentState | None, *, approved: bool) -> AgentState:
        services, agent_id, now = self._services, f"a{secrets.token_hex(5)}", timestamp()
        tree = parent.tree if parent else Tree(agent_id, services.workspace.view(planned.folder), services.journal)
        tree.owned, external = True, planned.role.external
        agent = Agent(
            id=agent_id,
            parent_id=parent.id if parent else None,
            name=planned.name,
            role=planned.role.name,
            prompt=planned.task.prompt,
            state="queued",
            activity=None,
            model=planned.model.id if planned.model else external.model if external else None,
            effort=planned.model.effort if planned.model else None,
            scope=planned.scope,
            rounds=0,
            created_at=now,
            updated_at=now,
            usage=NO_USAGE,
            tree_usage=NO_USAGE,
            result=None,
            error=None,
            stop_reason=None,
            proposal=None,
            workspace_folder=services.workspace.uri_of(planned.folder),
        )
        member = AgentState(tree, agent, planned.setup, Progress(approved=approved))
        member.post(planned.brief)
        return member

    def _start(self, member: AgentState, question: SharedQuestion | None) -> None:
        services = self._services
        services.slots.resize(services.policy.settings_of(member).agents.max_concurrent_threads_per_session)
        run = Run(member, services, question)
        run.begin()
        task = asyncio.create_task(run.live(Delegation(run.context, self).tools()))
        self._active[task] = member
        task.add_done_callback(self._active.pop)


def _check_unclosed(member: AgentState) -> None:
    if member.agent.state == "closed":
        raise InvalidState("closed", f"The agent {member.agent.name} is closed. Start a new one.")
