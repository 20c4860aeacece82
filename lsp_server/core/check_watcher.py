"""Finds the checks whose result no longer holds, from what is stored, so in any process."""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from anyio import to_thread
from attrs import evolve

from lsp_server.checks.snapshots import FileScan
from lsp_server.drafts.draft import Change
from lsp_server.drafts.hunk_set import HunkSet
from lsp_server.drafts.view import View
from lsp_server.proposals.service import view_for
from lsp_server.protocol.errors import RequestError
from lsp_server.protocol.types import Agent, Proposal, ProposalSummary
from lsp_server.runtime.services import Services
from lsp_server.state.agent import AgentState

_PAUSE_SECONDS = 0.3


def what_would_land(hunk_set: HunkSet, view: View) -> dict[str, Change]:
    """Blocks."""
    return evolve(hunk_set, withheld={}).redrafted(view)[1]


async def outdated(members: Iterable[AgentState], touched: Collection[Path] | None = None) -> list[AgentState]:
    """Those whose check counts as current, and is not. With `touched`, only these files can have changed."""
    asked = [(member, member.work, view_for(member)) for member in members if _counts_as_current(member.agent)]
    scans: dict[object, FileScan] = {}

    def find() -> list[AgentState]:
        found = []
        for member, work, view in asked:
            user, then = member.tree.view, work.checked
            scan = scans.setdefault(user.root if view is user else view, FileScan(user, view))
            in_contents = in_others = True
            if then and touched is not None:
                paths = {path.relative_to(user.root).as_posix() for path in touched if path.is_relative_to(user.root)}
                in_others = any(scan.may_differ(then, path) for path in paths - then.contents.keys())
                in_contents = in_others or not paths.isdisjoint(then.contents)
            if (
                then is None
                or (in_contents and scan.contents_differ(then, what_would_land(work.hunk_set, view)))
                or (in_others and scan.others_differ(then))
            ):
                found.append(member)
        return found

    found = set(await to_thread.run_sync(find, abandon_on_cancel=True) if asked else ())
    return [member for member, work, _ in asked if member in found and member.work.checked == work.checked]


async def mark_if_stale(*members: AgentState) -> None:
    """For a tree that is held."""
    for member in await outdated(members):
        member.update(proposal=_stale(member.agent.proposal))


class CheckWatcher:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._watched: set[AgentState] = set()
        self._touched: set[Path] | None = None  # None stands for any file
        self._due = asyncio.Event()

    async def in_agents(self, agents: Sequence[Agent]) -> tuple[Agent, ...]:
        """As a client is to hear of them. Nothing is stored: a command does not see an editor's unsaved text."""
        members = [await self._services.registry.find(each.id) for each in agents if _awaits_review(each)]
        marked_since = [each for each in members if each.has_open_proposal and not _counts_as_current(each.agent)]
        if stale := {member.id for member in (*marked_since, *await outdated(members))}:
            self._touched = None
            self._due.set()
        return tuple(evolve(each, proposal=_stale(each.proposal)) if each.id in stale else each for each in agents)

    async def in_proposal(self, member: AgentState, proposal: Proposal) -> Proposal:
        [agent] = await self.in_agents([member.agent])
        return evolve(proposal, verification=agent.proposal.verification) if agent.proposal else proposal

    async def follow(self) -> None:
        """For a process that stays. A check turns stale once, so further typing costs nothing."""
        journal, workspace = self._services.journal, self._services.workspace
        journal.listeners.append(self._watch)
        workspace.buffers.listeners.append(self._heard)
        with suppress(RequestError):
            for agent_id in await journal.call(journal.store.undecided, list(workspace.folders)):
                self._watch(await self._services.registry.find(agent_id))
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            self._due.clear()
            touched, self._touched = self._touched, set()
            for member in await outdated(list(self._watched), touched):
                with suppress(RequestError):  # it is another process's to keep true
                    await self._mark(member)
            await self._due.wait()

    async def _mark(self, suspect: AgentState) -> None:
        was = suspect.work
        async with self._services.registry.holding(suspect.id) as member:
            is_landing = member.tree.deciding.locked() or any(entry.sent for entry in was.hunk_set.entries)
            async with member.tree.deciding:
                if is_landing or member.work is not was:  # the look may have caught it halfway
                    await mark_if_stale(member)
                elif not member.agent.active:
                    member.update(proposal=_stale(member.agent.proposal))
            self._watch(member)

    def _watch(self, member: AgentState) -> None:
        if _awaits_review(member.agent):
            self._watched.add(member)
        else:
            self._watched.discard(member)

    def _heard(self, path: Path) -> None:
        if self._watched:
            if self._touched is not None:
                self._touched.add(path)
            self._due.set()


def _counts_as_current(agent: Agent) -> bool:
    check = agent.proposal.verification if agent.proposal else None
    return agent.has_open_proposal and check is not None and not check.stale


def _awaits_review(agent: Agent) -> bool:
    return not agent.active and _counts_as_current(agent)


def _stale(proposal: ProposalSummary | None) -> ProposalSummary | None:
    if proposal and proposal.verification:
        return evolve(proposal, verification=evolve(proposal.verification, stale=True))
    return proposal
