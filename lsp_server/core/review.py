"""The `proposal/` methods: who may decide what, and when."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio import to_thread

from lsp_server.core.check_watcher import CheckWatcher, mark_if_stale
from lsp_server.core.planning import check_message
from lsp_server.core.proposal_watcher import ProposalWatcher
from lsp_server.core.supervisor import Supervisor
from lsp_server.drafts.file_merge import merge_file, merge_files
from lsp_server.drafts.hunk_set import by_path, forward, names_of
from lsp_server.proposals.presentation import preview_of
from lsp_server.proposals.service import no_proposal, view_for
from lsp_server.protocol.errors import BadParams, InvalidState, StaleRevision
from lsp_server.protocol.methods import (
    ApplyParams,
    IdParams,
    PatchText,
    Preview,
    PreviewParams,
    RejectParams,
    ResolveParams,
    UndoParams,
)
from lsp_server.protocol.types import Proposal
from lsp_server.runtime.services import Services
from lsp_server.state.agent import AgentState


class Review:
    def __init__(self, services: Services, supervisor: Supervisor) -> None:
        self._services = services
        self._registry = services.registry
        self._proposals = services.proposals
        self._decisions = services.decisions
        self._supervisor = supervisor
        self.staleness = CheckWatcher(services)
        self.follower = ProposalWatcher(services, supervisor.writers)

    async def get(self, params: IdParams) -> Proposal:
        await self.follower.caught_up()
        member = await self._registry.find(params.id)
        await self.follower.refresh_if_free(member)
        proposal = await self.staleness.in_proposal(member, await self._proposals.get(member))
        await self._services.journal.settle()
        return proposal

    async def patch(self, params: IdParams) -> PatchText:
        return PatchText(await self._proposals.patch(await self._registry.find(params.id)))

    async def preview(self, params: PreviewParams) -> Preview:
        member = await self._registry.find(params.id)
        hunk_set = member.work.hunk_set
        paths = {name: path for path, group in by_path(hunk_set.entries).items() for name in (path, *names_of(group))}
        if (path := paths.get(params.path)) is None:
            raise BadParams("unknownPath", f"The proposal of {member.agent.name} has no file {params.path!r:.200}.")
        entries, view = by_path(hunk_set.open).get(path, []), view_for(member)

        def look() -> Preview:
            now = merge_file(view, path, [entry.forward for entry in entries])
            if now.obstacle:  # another of its files may make way
                now = merge_files(view, forward(hunk_set.open)).get(path, now)
            return preview_of(now, entries)

        return await to_thread.run_sync(look)

    async def apply(self, params: ApplyParams) -> Proposal:
        async with self._deciding(params.id, params.revision) as member:
            await self._decisions.apply(member, params.hunks)
        return await self._proposals.get(member)

    async def resolve(self, params: ResolveParams) -> Proposal:
        async with self._deciding(params.id) as member:
            await self._decisions.resolve(member, params)
        return await self._proposals.get(member)

    async def undo(self, params: UndoParams) -> Proposal:
        async with self._deciding(params.id) as member:
            await self._decisions.undo(member, params.hunks)
        return await self._proposals.get(member)

    async def reject(self, params: RejectParams) -> Proposal:
        if reason := (params.reason or "").strip():
            check_message(reason, "reason")
        async with self._deciding(params.id, params.revision) as member:
            await self._decisions.reject(member, params.hunks)
            if reason:
                await self._proposals.refresh(member)
                as_rejected = await self._proposals.get(member)
                await self._supervisor.activate(member, f"Try again. The reason: {reason}", shown=reason)
        return as_rejected if reason else await self._proposals.get(member)

    @asynccontextmanager
    async def _deciding(self, agent_id: str, revision: int | None = None) -> AsyncIterator[AgentState]:
        await self.follower.caught_up()
        async with self._registry.holding(agent_id) as member, member.tree.deciding:
            _check_moment(member, revision)
            await self._proposals.refresh(member)
            await mark_if_stale(member)
            yield member
            if not member.agent.active:
                await self._proposals.refresh(member)
                self.follower.watch(member)
        await self._services.journal.settle()


def _check_moment(member: AgentState, revision: int | None) -> None:
    name, now = member.agent.name, member.work.hunk_set.revision
    if member.agent.state == "closed":
        raise InvalidState("closed", f"The agent {name} is closed.")
    if member.agent.active:
        raise InvalidState("agentActive", f"The agent {name} is still active. Wait for it, or stop it.")
    if member.parent and member.parent.agent.active:
        raise InvalidState("parentActive", f"The parent of {name} is active and reviews it. Wait for it, or stop it.")
    if member.agent.proposal is None:
        raise no_proposal(member)
    if revision not in (None, now):
        raise StaleRevision("staleRevision", f"The proposal is at revision {now}, not {revision}. Look at it again.")
