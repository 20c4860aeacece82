"""Keeps each agent's ledger and summary in step with its draft and with the user's buffers."""

from collections.abc import Collection
from functools import partial

from anyio import to_thread
from attrs import evolve

from lsp_server.agents.editor import Editor
from lsp_server.agents.member import Member
from lsp_server.agents.proposals.assessment import Standing, forward, settled, standings, summary
from lsp_server.agents.proposals.presentation import diff_of, proposal_of
from lsp_server.agents.workspace import Workspace
from lsp_server.drafts.draft import Change
from lsp_server.drafts.ledger import Ledger
from lsp_server.drafts.view import View
from lsp_server.protocol.errors import WrongMoment
from lsp_server.protocol.types import Proposal, ProposalSummary, Verification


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
        draft, ledger = member.draft, member.work.ledger
        if (changes := draft.changes) is not member.recorded:
            ledger = await to_thread.run_sync(ledger.following, member.recorded, changes, draft.scope)
            member.recorded = changes
        if ledger is not member.work.ledger:
            member.note(ledger=ledger, landing_error=None)
            member.update(proposal=summary(ledger, {}, self._verification(member, stale=True)))
        if member.agent.scope:
            member.note(seen=dict(draft.seen))

    async def redraft(self, member: Member) -> None:
        """Lays its undecided hunks over what is below it now. Its ancestors that have ended come first."""
        if member.parent and not member.parent.run:
            await self.redraft(member.parent)
        ledger, changes = member.work.ledger, dict[str, Change]()
        if ledger.entries or ledger.withheld:
            ledger = await to_thread.run_sync(settled, ledger, member.tree.view)
            ledger, changes = await to_thread.run_sync(ledger.redrafted, member.draft.parent)
        member.note(ledger=ledger)
        member.draft.changes = member.recorded = changes
        member.draft.seen = dict(member.work.seen)

    async def refresh(self, member: Member) -> None:
        """For a tree that is held, by its run or under its lock."""
        if member.work.ledger.entries or member.agent.proposal:
            before = member.work.ledger
            ledger, _, now = await self.assess(member)
            if member.work.ledger is before:
                if ledger is not before:
                    member.note(ledger=ledger, landing_error=None)
                member.update(proposal=now)

    async def assess(self, member: Member) -> tuple[Ledger, dict[str, Standing], ProposalSummary | None]:
        ledger, view = member.work.ledger, view_for(member)

        def look() -> tuple[Ledger, dict[str, Standing]]:
            now = settled(ledger, member.tree.view)
            return now, standings(view, forward(now.open))

        now, found = await to_thread.run_sync(look)
        moved = self._workspace.changes[member.tree.folder] != member.verified_at
        return now, found, summary(now, found, self._verification(member, stale=moved and bool(now.open)))

    async def get(self, member: Member) -> Proposal:
        ledger, found, now = await self.assess(member)
        if now is None:
            raise no_proposal(member)
        uri_of = partial(self._workspace.uri_of, member.tree.folder)
        error = member.work.landing_error if ledger is member.work.ledger else None
        encoding, view = self._editor.abilities.encoding, view_for(member)
        return await to_thread.run_sync(proposal_of, member.id, ledger, now, found, view, uri_of, encoding, error)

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
