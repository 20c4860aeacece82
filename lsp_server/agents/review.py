"""The `proposal/` methods: who may decide when, and what follows from the user's typing."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from anyio import to_thread

from lsp_server.agents.member import Member
from lsp_server.agents.planning import check_message
from lsp_server.agents.proposals.assessment import standing
from lsp_server.agents.proposals.presentation import preview_of
from lsp_server.agents.proposals.service import no_proposal, view_for
from lsp_server.agents.services import Services
from lsp_server.agents.supervisor import Supervisor
from lsp_server.drafts.ledger import by_path
from lsp_server.protocol.errors import BadParams, Refusal, StaleRevision, WrongMoment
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

_TYPING_PAUSE_SECONDS = 0.3


class Review:
    def __init__(self, services: Services, supervisor: Supervisor) -> None:
        self._services = services
        self._registry = services.registry
        self._proposals = services.proposals
        self._decisions = services.decisions
        self._supervisor = supervisor
        self._watched: dict[Member, None] = {}
        self._touched: set[Path] = set()
        self._typed = asyncio.Event()
        services.journal.listeners.append(self._watch)
        services.workspace.buffers.listeners.append(self._heard)

    async def get(self, params: IdParams) -> Proposal:
        member = await self._registry.find(params.id)
        await self._refresh_if_free(member)
        proposal = await self._proposals.get(member)
        await self._services.journal.settle()
        return proposal

    async def patch(self, params: IdParams) -> PatchText:
        return PatchText((await self.get(params)).diff)

    async def preview(self, params: PreviewParams) -> Preview:
        member = await self._registry.find(params.id)
        ledger = member.work.ledger
        if params.path not in by_path(ledger.entries):
            raise BadParams("unknownPath", f"The proposal of {member.agent.name} has no file {params.path!r:.200}.")
        entries, view = by_path(ledger.open).get(params.path, []), view_for(member)
        return await to_thread.run_sync(
            lambda: preview_of(standing(view, params.path, [entry.forward for entry in entries]), entries)
        )

    async def apply(self, params: ApplyParams) -> Proposal:
        async with self._deciding(params.id, params.revision) as member:
            await self._decisions.apply(member, params.hunks)
        return await self._proposals.get(member)

    async def resolve(self, params: ResolveParams) -> Proposal:
        async with self._deciding(params.id) as member:
            await self._decisions.resolve(member, params.hunk, params.current_text, params.text or "")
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

    async def follow_typing(self) -> None:
        """Keeps the summaries true: a conflict comes or goes, a check goes stale, a late edit shows."""
        with suppress(Refusal):
            folders, journal = list(self._services.workspace.folders), self._services.journal
            for agent_id in await journal.call(journal.store.undecided, folders):
                self._watch(await self._registry.find(agent_id))
        while True:
            await self._typed.wait()
            await asyncio.sleep(_TYPING_PAUSE_SECONDS)
            self._typed.clear()
            touched, self._touched = self._touched, set()
            for member in [member for member in self._watched if _is_affected(member, touched)]:
                with suppress(Refusal):
                    await self._refresh_if_free(await self._registry.find(member.id))

    def _watch(self, member: Member) -> None:
        if member.has_open_proposal or (member.work.landing_error and member.agent.state != "closed"):
            self._watched[member] = None
        else:
            self._watched.pop(member, None)

    def _heard(self, path: Path) -> None:
        if self._watched:
            self._touched.add(path)
            self._typed.set()

    async def _refresh_if_free(self, member: Member) -> None:
        if member.agent.active or member.agent.state == "closed" or member.tree.deciding.locked():
            return
        ledger, _, summary = await self._proposals.assess(member)
        if ledger is not member.work.ledger or summary != member.agent.proposal:
            with suppress(WrongMoment):  # it is another process's to keep true
                async with self._registry.holding(member.id), member.tree.deciding:
                    if not member.agent.active:
                        await self._proposals.refresh(member)

    @asynccontextmanager
    async def _deciding(self, agent_id: str, revision: int | None = None) -> AsyncIterator[Member]:
        async with self._registry.holding(agent_id) as member, member.tree.deciding:
            _check_moment(member, revision)
            await self._proposals.refresh(member)
            yield member
            if not member.agent.active:
                await self._proposals.refresh(member)
                self._watch(member)
        await self._services.journal.settle()


def _check_moment(member: Member, revision: int | None) -> None:
    name, now = member.agent.name, member.work.ledger.revision
    if member.agent.state == "closed":
        raise WrongMoment("closed", f"The agent {name} is closed.")
    if member.agent.active:
        raise WrongMoment("agentActive", f"The agent {name} is still active. Wait for it, or stop it.")
    if member.parent and member.parent.agent.active:
        raise WrongMoment("parentActive", f"The parent of {name} is active and reviews it. Wait for it, or stop it.")
    if member.agent.proposal is None:
        raise no_proposal(member)
    if revision not in (None, now):
        raise StaleRevision("staleRevision", f"The proposal is at revision {now}, not {revision}. Look at it again.")


def _is_affected(member: Member, touched: set[Path]) -> bool:
    verification = member.agent.proposal and member.agent.proposal.verification
    if verification and not verification.stale:
        return True
    return any(member.tree.folder / entry.path in touched for entry in member.work.ledger.entries)
