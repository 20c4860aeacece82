"""Keeps each agent's ledger and summary in step with its draft and with the user's buffers."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import anyio
from anyio import to_thread
from attrs import evolve

from lsp_server.agents.editor import Editor
from lsp_server.agents.member import Member
from lsp_server.agents.proposals.presentation import diff_of, proposal_of
from lsp_server.agents.proposals.settling import settled
from lsp_server.agents.proposals.summary import summary
from lsp_server.agents.workspace import Workspace
from lsp_server.drafts.file_merge import FileMerge, merge_files
from lsp_server.drafts.git import branch
from lsp_server.drafts.ledger import Ledger, forward
from lsp_server.drafts.masks import Masker
from lsp_server.drafts.view import View
from lsp_server.protocol.errors import WrongMoment
from lsp_server.protocol.types import Proposal, ProposalSummary, Verification
from lsp_server.protocol.visible import one_line


def view_for(member: Member) -> View:
    """A child proposes to its parent for as long as that is there to decide."""
    parent = member.parent
    return parent.draft if parent and parent.run and not parent.run.closing else member.tree.view


class Proposals:
    def __init__(self, workspace: Workspace, editor: Editor) -> None:
        self._workspace = workspace
        self._editor = editor

    async def record(self, member: Member) -> None:
        """Brings the ledger up to the draft. Only the member's own run calls this."""
        if member.sync.has_news(ledger := member.work.ledger):
            ledger = await to_thread.run_sync(member.sync.record, ledger)
        self._keep(member, ledger)

    async def before_call(self, member: Member, arguments: Mapping[str, Any]) -> None:
        """Carries the draft onto the user's newer text."""
        if member.agent.scope:
            with anyio.CancelScope(shield=True):
                self._keep(member, await to_thread.run_sync(member.sync.before_call, member.work.ledger, arguments))

    async def after_call(self, member: Member, result: str, masker: Callable[[], Masker], *, is_last: bool) -> str:
        """Records what the call wrote and, after the last of a reply, gives the news for the model.

        Nothing pauses after the recording, so the caller can put the result into the same commit.
        """

        def look(ledger: Ledger) -> tuple[Ledger, str]:
            sync = member.sync
            ledger = sync.record(ledger) if sync.has_news(ledger) else ledger
            sync.after_call(result)
            ledger, news = (sync.catch_up(ledger, may_wait=True), sync.take_news()) if is_last else (ledger, "")
            return ledger, news and masker().mask(news)

        if not member.agent.scope:
            return ""
        ledger, news = await to_thread.run_sync(look, member.work.ledger)
        self._keep(member, ledger)
        return news

    def _keep(self, member: Member, ledger: Ledger) -> None:
        if ledger is not (before := member.work.ledger):
            member.note(ledger=ledger, landing_error=None)
            is_new = ledger.revision != before.revision
            member.update(proposal=summary(ledger, {}, self._verification(member, stale=is_new)))
        if member.agent.scope:
            member.note(seen=member.sync.seen_to_store())

    async def redraft(self, member: Member) -> None:
        """Lays its undecided hunks over what is below it now. Its ancestors that have ended come first."""
        if member.parent and not member.parent.run:
            await self.redraft(member.parent)
        if member.agent.scope:
            work, tree = member.work, member.tree

            def look() -> Ledger:
                return member.sync.resume(settled(work.ledger, tree.view, tree.journal.store.owners), work.seen)

            member.note(ledger=await to_thread.run_sync(look))

    async def resume(self, member: Member) -> None:
        """Readies an agent that has ended for more work, and notes what its model has missed."""
        await self.redraft(member)
        if member.agent.scope:
            news = await to_thread.run_sync(member.sync.take_news)
            member.note(notes=(*member.work.notes, *filter(None, [news])), seen=dict(member.draft.seen))
            if not member.work.ledger.open:
                member.note(branch=await to_thread.run_sync(branch, member.tree.folder))

    async def follow_moves(self, member: Member) -> None:
        """For an agent that has ended: its hunks go along with files that the user has renamed."""
        if member.sync.moves:
            member.draft.seen = dict(member.work.seen)
            member.note(ledger=member.sync.follow_moves(member.work.ledger), seen=dict(member.draft.seen))

    async def other_branch(self, member: Member) -> str | None:
        """A warning, if another branch is checked out than the one that the agent worked on."""
        made_on = member.work.branch
        if made_on is None or (here := await to_thread.run_sync(branch, member.tree.folder)) in (None, made_on):
            return None
        return f"This was made on the branch {one_line(made_on)}, but {one_line(here or '')} is checked out."

    async def refresh(self, member: Member) -> None:
        """For a tree that is held, by its run or under its lock."""
        await self.follow_moves(member)
        if member.work.ledger.entries or member.agent.proposal:
            before = member.work.ledger
            ledger, _, now = await self.assess(member)
            if member.work.ledger is before:
                if ledger is not before:
                    member.note(ledger=ledger, landing_error=None)
                member.update(proposal=now)

    async def assess(self, member: Member) -> tuple[Ledger, dict[str, FileMerge], ProposalSummary | None]:
        ledger, view = member.work.ledger, view_for(member)

        def look() -> tuple[Ledger, dict[str, FileMerge]]:
            now = settled(ledger, member.tree.view, member.tree.journal.store.owners)
            return now, merge_files(view, forward(now.open))

        now, found = await to_thread.run_sync(look)
        return now, found, summary(now, found, self._verification(member, stale=False))

    async def get(self, member: Member) -> Proposal:
        ledger, found, now = await self.assess(member)
        if now is None:
            raise no_proposal(member)
        uri_of = partial(self._workspace.uri_of, member.tree.folder)
        error = member.work.landing_error if ledger is member.work.ledger else None
        encoding, view = self._editor.abilities.encoding, view_for(member)
        proposal = await to_thread.run_sync(proposal_of, member.id, ledger, now, found, view, uri_of, encoding)
        return evolve(proposal, error=error, branch=member.work.branch, warning=await self.other_branch(member))

    async def patch(self, member: Member) -> str:
        ledger, found, now = await self.assess(member)
        if now is None:
            raise no_proposal(member)
        return await to_thread.run_sync(partial(diff_of, ledger, found, exact=True))

    async def diff(self, member: Member, *, leaving_out: Collection[str]) -> str:
        """Of its undecided hunks."""
        ledger, found, _ = await self.assess(member)
        shown = tuple(entry for entry in ledger.open if entry.path not in leaving_out)
        return await to_thread.run_sync(diff_of, evolve(ledger, entries=shown), found)

    def _verification(self, member: Member, *, stale: bool) -> Verification | None:
        verification = member.agent.proposal.verification if member.agent.proposal else None
        return evolve(verification, stale=True) if verification and stale else verification


def no_proposal(member: Member) -> WrongMoment:
    so_far = " so far" if member.agent.active else ""
    return WrongMoment("noProposal", f"The agent {member.agent.name} has no proposal: it changed nothing{so_far}.")
