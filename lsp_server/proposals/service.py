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
from lsp_server.drafts.view import View
from lsp_server.proposals.presentation import diff_of, proposal_of
from lsp_server.proposals.settling import settled
from lsp_server.proposals.summary import summary
from lsp_server.protocol.errors import InvalidState
from lsp_server.protocol.types import Proposal, ProposalSummary, Verification
from lsp_server.protocol.visible import one_line
from lsp_server.state.agent import AgentState
from lsp_server.state.editor import Editor
from lsp_server.state.workspace import Workspace


def view_for(member: AgentState) -> View:
    """A child proposes to its parent for as long as that is there to decide."""
    parent = member.parent
    return parent.draft if parent and parent.run and not parent.run.closing else member.tree.view


class Proposals:
    def __init__(self, workspace: Workspace, editor: Editor) -> None:
        self._workspace = workspace
        self._editor = editor

    async def record(self, member: AgentState) -> None:
        """Brings the hunk set up to the draft. Only the member's own run calls this."""
        if member.sync.has_news(hunk_set := member.work.hunk_set):
            hunk_set = await to_thread.run_sync(member.sync.record, hunk_set)
        self._keep(member, hunk_set)

    async def before_call(self, member: AgentState, arguments: Mapping[str, Any]) -> None:
        """Carries the draft onto the user's newer text."""
        if member.agent.scope:
            with anyio.CancelScope(shield=True):
                self._keep(member, await to_thread.run_sync(member.sync.before_call, member.work.hunk_set, arguments))

    async def after_call(self, member: AgentState, result: str, masker: Callable[[], Masker], *, is_last: bool) -> str:
        """Records what the call wrote and, after the last of a reply, gives the news for the model.

        Nothing pauses after the recording, so the caller can put the result into the same commit.
        """

        def look(hunk_set: HunkSet) -> tuple[HunkSet, str]:
            sync = member.sync
            hunk_set = sync.record(hunk_set) if sync.has_news(hunk_set) else hunk_set
            sync.after_call(result)
            hunk_set, news = (sync.catch_up(hunk_set, may_wait=True), sync.take_news()) if is_last else (hunk_set, "")
            return hunk_set, news and masker().mask(news)

        if not member.agent.scope:
            return ""
        hunk_set, news = await to_thread.run_sync(look, member.work.hunk_set)
        self._keep(member, hunk_set)
        return news

    def _keep(self, member: AgentState, hunk_set: HunkSet) -> None:
        if hunk_set is not (before := member.work.hunk_set):
            member.note(hunk_set=hunk_set, landing_error=None)
            is_new = hunk_set.revision != before.revision
            member.update(proposal=summary(hunk_set, {}, self._verification(member, stale=is_new)))
        if member.agent.scope:
            member.note(seen=member.sync.seen_to_store())

    async def redraft(self, member: AgentState) -> None:
        """Lays its undecided hunks over what is below it now. Its ancestors that have ended come first."""
        if member.parent and not member.parent.run:
            await self.redraft(member.parent)
        if member.agent.scope:
            work, tree = member.work, member.tree

            def look() -> HunkSet:
                return member.sync.resume(settled(work.hunk_set, tree.view, tree.journal.store.owners), work.seen)

            member.note(hunk_set=await to_thread.run_sync(look))

    async def resume(self, member: AgentState) -> None:
        """Readies an agent that has ended for more work, and notes what its model has missed."""
        await self.redraft(member)
        if member.agent.scope:
            news = await to_thread.run_sync(member.sync.take_news)
            member.note(notes=(*member.work.notes, *filter(None, [news])), seen=dict(member.draft.seen))
            if not member.work.hunk_set.open:
                member.note(branch=await to_thread.run_sync(branch, member.tree.folder))

    async def follow_moves(self, member: AgentState) -> None:
        """For an agent that has ended: its hunks go along with files that the user has renamed."""
        if member.sync.moves:
            member.draft.seen = dict(member.work.seen)
            member.note(hunk_set=member.sync.follow_moves(member.work.hunk_set), seen=dict(member.draft.seen))

    async def other_branch(self, member: AgentState) -> str | None:
        """A warning, if another branch is checked out than the one that the agent worked on."""
        made_on = member.work.branch
        if made_on is None or (here := await to_thread.run_sync(branch, member.tree.folder)) in (None, made_on):
            return None
        return f"This was made on the branch {one_line(made_on)}, but {one_line(here or '')} is checked out."

    async def refresh(self, member: AgentState) -> None:
        """For a tree that is held, by its run or under its lock."""
        await self.follow_moves(member)
        if member.work.hunk_set.entries or member.agent.proposal:
            before = member.work.hunk_set
            hunk_set, _, now = await self.assess(member)
            if member.work.hunk_set is before:
                if hunk_set is not before:
                    member.note(hunk_set=hunk_set, landing_error=None)
                member.update(proposal=now)

    async def assess(self, member: AgentState) -> tuple[HunkSet, dict[str, FileMerge], ProposalSummary | None]:
        hunk_set, view = member.work.hunk_set, view_for(member)

        def look() -> tuple[HunkSet, dict[str, FileMerge]]:
            now = settled(hunk_set, member.tree.view, member.tree.journal.store.owners)
            return now, merge_files(view, forward(now.open))

        now, found = await to_thread.run_sync(look)
        return now, found, summary(now, found, self._verification(member, stale=False))

    async def get(self, member: AgentState) -> Proposal:
        hunk_set, found, now = await self.assess(member)
        if now is None:
            raise no_proposal(member)
        uri_of = partial(self._workspace.uri_of, member.tree.folder)
        error = member.work.landing_error if hunk_set is member.work.hunk_set else None
        encoding, view = self._editor.capabilities.encoding, view_for(member)
        proposal = await to_thread.run_sync(proposal_of, member.id, hunk_set, now, found, view, uri_of, encoding)
        return evolve(proposal, error=error, branch=member.work.branch, warning=await self.other_branch(member))

    async def patch(self, member: AgentState) -> str:
        hunk_set, found, now = await self.assess(member)
        if now is None:
            raise no_proposal(member)
        return await to_thread.run_sync(partial(diff_of, hunk_set, found, exact=True))

    async def diff(self, member: AgentState, *, leaving_out: Collection[str]) -> str:
        """Of its undecided hunks."""
        hunk_set, found, _ = await self.assess(member)
        shown = tuple(entry for entry in hunk_set.open if entry.path not in leaving_out)
        return await to_thread.run_sync(diff_of, evolve(hunk_set, entries=shown), found)

    def _verification(self, member: AgentState, *, stale: bool) -> Verification | None:
        verification = member.agent.proposal.verification if member.agent.proposal else None
        return evolve(verification, stale=True) if verification and stale else verification


def no_proposal(member: AgentState) -> InvalidState:
    so_far = " so far" if member.agent.active else ""
    return InvalidState("noProposal", f"The agent {member.agent.name} has no proposal: it changed nothing{so_far}.")
