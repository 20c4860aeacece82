"""Keeps each agent's hunk set and summary in step with its draft and with the user's buffers."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import anyio
from anyio import to_thread
from attrs import evolve

from lsp_server.drafts.file_merge import FileMerge, merge_files
from lsp_server.drafts.git import branch
from lsp_server.drafts.hunk_set import HunkSet, forward
from lsp_server.drafts.masks import Masker
from lsp_server.drafts.news import decisions_in_words
from lsp_server.drafts.view import UserView, View
from lsp_server.proposals.presentation import diff_of, proposal_of, summary
from lsp_server.proposals.settling import settled
from lsp_server.protocol.errors import InvalidState
from lsp_server.protocol.types import NewProblem, Proposal, ProposalSummary, Verification
from lsp_server.protocol.verdicts import setup_advice
from lsp_server.protocol.visible import one_line
from lsp_server.state.agent import AgentState
from lsp_server.state.client import Client


class Proposals:
    """Against one client's buffers."""

    def __init__(self, client: Client) -> None:
        self.client = client

    def user_view(self, agent: AgentState) -> UserView:
        return self.client.workspace.view(agent.tree.folder)

    def view_for(self, agent: AgentState) -> View:
        """A child proposes to its parent for as long as that is there to decide."""
        parent = agent.parent
        if parent and parent.phase == "working":
            return agent.draft.parent
        return self.view_for(parent) if parent and agent.snapshot.attempt else self.user_view(agent)

    async def record(self, agent: AgentState) -> None:
        """Brings the hunk set up to the draft. Only the agent's own run calls this."""
        if agent.sync.has_news(hunk_set := agent.progress.hunk_set):
            hunk_set = await to_thread.run_sync(agent.sync.record, hunk_set)
        self._keep(agent, hunk_set)

    async def before_call(self, agent: AgentState, arguments: Mapping[str, Any]) -> None:
        """Carries the draft onto the user's newer text."""
        if agent.scope:
            with anyio.CancelScope(shield=True):
                self._keep(agent, await to_thread.run_sync(agent.sync.before_call, agent.progress.hunk_set, arguments))

    async def after_call(self, agent: AgentState, result: str, masker: Callable[[], Masker], *, is_last: bool) -> str:
        """Records what the call wrote and, after the last of a reply, gives the news for the model.

        Nothing pauses after the recording, so the caller can put the result into the same commit.
        """

        def look(hunk_set: HunkSet) -> tuple[HunkSet, str]:
            sync = agent.sync
            hunk_set = sync.record(hunk_set) if sync.has_news(hunk_set) else hunk_set
            sync.after_call(result)
            hunk_set, news = (sync.catch_up(hunk_set, may_wait=True), sync.take_news()) if is_last else (hunk_set, "")
            return hunk_set, news and masker().mask(news)

        if not agent.scope:
            return ""
        hunk_set, news = await to_thread.run_sync(look, agent.progress.hunk_set)
        self._keep(agent, hunk_set)
        return news

    def _keep(self, agent: AgentState, hunk_set: HunkSet, *, is_drafted: bool = True) -> None:
        if hunk_set is not (before := agent.progress.hunk_set):
            agent.update_progress(hunk_set=hunk_set, landing_error=None)
            is_new = hunk_set.revision != before.revision
            agent.set_proposal(summary(hunk_set, {}, self._verification(agent, stale=is_new)))
        if agent.scope and is_drafted:
            agent.update_progress(seen=agent.sync.seen_to_store())

    async def redraft(self, agent: AgentState) -> None:
        """Lays its undecided hunks over what is below it now. Its ancestors that have ended come first."""
        if agent.parent and not agent.parent.is_running:
            await self.redraft(agent.parent)
        if agent.scope:
            progress = agent.progress

            def look() -> HunkSet:
                return agent.sync.resume(
                    settled(progress.hunk_set, self.user_view(agent), self.client.owners), progress.seen
                )

            agent.update_progress(hunk_set=await to_thread.run_sync(look))

    async def resume(self, agent: AgentState) -> None:
        """Readies an agent that has ended for more work, and notes what its model has missed."""
        await self.redraft(agent)
        if agent.scope:
            news = await to_thread.run_sync(agent.sync.take_news)
            decided = None if _is_decided_by_parent(agent) else decisions_in_words(agent.progress.hunk_set)
            agent.update_progress(
                notes=(*agent.progress.notes, *filter(None, [decided, news])), seen=dict(agent.draft.seen)
            )
            if not agent.progress.hunk_set.open:
                agent.update_progress(branch=await to_thread.run_sync(branch, agent.tree.folder))

    async def take_withheld(self, agent: AgentState) -> None:
        """For an agent that has ended, and whose scope has grown."""
        hunk_set = agent.progress.hunk_set
        freed = [path for path in hunk_set.withheld if agent.draft.scope.allows(path) and path not in hunk_set.left_out]
        hunk_set = await to_thread.run_sync(hunk_set.with_outdated_taken, agent.draft.parent, freed)
        self._keep(agent, hunk_set, is_drafted=False)
        await self.redraft(agent)
        await self.record(agent)
        await self.refresh(agent)

    async def follow_moves(self, agent: AgentState) -> None:
        """For an agent that has ended: its hunks go along with files that the user has renamed."""
        if agent.sync.moves:
            agent.draft.seen = dict(agent.progress.seen)
            agent.update_progress(
                hunk_set=agent.sync.follow_moves(agent.progress.hunk_set), seen=dict(agent.draft.seen)
            )

    async def other_branch(self, agent: AgentState) -> str | None:
        """A warning, if another branch is checked out than the one that the agent worked on."""
        made_on = agent.progress.branch
        if made_on is None or (here := await to_thread.run_sync(branch, agent.tree.folder)) in (None, made_on):
            return None
        return f"This was made on the branch {one_line(made_on)}, but {one_line(here or '')} is checked out."

    async def refresh(self, agent: AgentState) -> None:
        """For a tree that is held, by its run or under its lock."""
        await self.follow_moves(agent)
        if agent.progress.hunk_set.entries or agent.snapshot.proposal:
            before = agent.progress.hunk_set
            hunk_set, _, now = await self.assess(agent)
            if agent.progress.hunk_set is before:
                if hunk_set is not before:
                    agent.update_progress(hunk_set=hunk_set, landing_error=None)
                agent.set_proposal(now)

    async def give_up(self, agent: AgentState) -> None:
        """For an agent that is closed: what is open is rejected, and nothing can be undone any more."""
        await self.refresh(agent)
        hunk_set = agent.progress.hunk_set
        hunk_set = hunk_set.with_entries(
            evolve(entry, patch=entry.outcome, undo=None, sent=False, unsaved_in=None) for entry in hunk_set.undoable
        )
        if agent.snapshot.has_open_hunks:
            hunk_set = hunk_set.marked(hunk_set.open, decision="rejected", undo=None, sent=False)
        agent.update_progress(hunk_set=hunk_set, seen={}, inbox=(), notes=(), landing_error=None)
        await self.refresh(agent)

    async def assess(self, agent: AgentState) -> tuple[HunkSet, dict[str, FileMerge], ProposalSummary | None]:
        hunk_set, view = agent.progress.hunk_set, self.view_for(agent)

        def look() -> tuple[HunkSet, dict[str, FileMerge]]:
            now = settled(hunk_set, self.user_view(agent), self.client.owners)
            return now, merge_files(view, forward(now.open))

        now, found = await to_thread.run_sync(look)
        return now, found, summary(now, found, self._verification(agent, stale=False))

    async def get(self, agent: AgentState) -> Proposal:
        hunk_set, found, now = await self.assess(agent)
        if now is None:
            raise no_proposal(agent)
        uri_of = partial(self.client.workspace.uri_of, agent.tree.folder)
        error = agent.progress.landing_error if hunk_set is agent.progress.hunk_set else None
        encoding, view = self.client.editor.capabilities.encoding, self.view_for(agent)
        proposal = await to_thread.run_sync(proposal_of, agent.id, hunk_set, now, found, view, uri_of, encoding)
        check = agent.snapshot.proposal.verification if agent.snapshot.proposal else None
        warnings = [await self.other_branch(agent), setup_advice(check) if check and check.passes_with else None]
        warning = " ".join(filter(None, warnings)) or None
        problems = None
        if (record := agent.progress.problems) and record.is_about(hunk_set):
            problems = tuple(NewProblem(each.path, each.line, each.message) for each in record.found)
        return evolve(proposal, error=error, branch=agent.progress.branch, warning=warning, new_problems=problems)

    async def patch(self, agent: AgentState) -> str:
        hunk_set, found, now = await self.assess(agent)
        if now is None:
            raise no_proposal(agent)
        return await to_thread.run_sync(partial(diff_of, hunk_set, found, exact=True))

    async def diff(self, agent: AgentState, *, leaving_out: Collection[str]) -> str:
        """Of its undecided hunks."""
        hunk_set, found, _ = await self.assess(agent)
        shown = tuple(entry for entry in hunk_set.open if entry.path not in leaving_out)
        return await to_thread.run_sync(diff_of, evolve(hunk_set, entries=shown), found)

    def _verification(self, agent: AgentState, *, stale: bool) -> Verification | None:
        verification = agent.snapshot.proposal.verification if agent.snapshot.proposal else None
        return evolve(verification, stale=True) if verification and stale else verification


def _is_decided_by_parent(agent: AgentState) -> bool:
    """Then it has been told of the decisions."""
    return (agent.delegator if agent.snapshot.attempt else agent.parent) is not None


def no_proposal(agent: AgentState) -> InvalidState:
    so_far = " so far" if agent.snapshot.active else ""
    return InvalidState("noProposal", f"The agent {agent.name} has no proposal: it changed nothing{so_far}.")


def not_chosen(attempt: AgentState) -> InvalidState:
    group = attempt.snapshot.parent_id
    advice = f"Choose it, and then use the agent {group}."
    return InvalidState("isAttempt", f"That is {attempt.name} of a task, of which one lands. {advice}", id=group)


def mark_check_stale(agent: AgentState) -> None:
    agent.set_proposal(with_stale_check(agent.snapshot.proposal))


def with_stale_check(proposal: ProposalSummary | None) -> ProposalSummary | None:
    if proposal and proposal.verification:
        return evolve(proposal, verification=evolve(proposal.verification, stale=True))
    return proposal
