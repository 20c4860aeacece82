"""Which agent a command means: by an id, the start of one or a name, or else the newest that the command fits."""

from collections.abc import Awaitable, Callable, Collection, Sequence

from attrs import frozen

from lsp_server.protocol.errors import BadParams
from lsp_server.protocol.types import Agent, Proposal
from lsp_server.protocol.visible import one_line

_MOST_NAMED = 5


@frozen
class Fit:
    """What a command needs of an agent."""

    what: str  # ends the sentence "No agent here …"
    holds: Callable[[Agent], object]
    otherwise: "Fit | None" = None
    proposal_holds: Callable[[Proposal], object] | None = None  # for what the agent's summary of it leaves out


ANY = Fit("has been started", lambda _: True)
ACTIVE = Fit("is active", lambda agent: agent.active)
ENDED = Fit("has ended", lambda agent: not agent.active)
INTERRUPTED = Fit("is interrupted", lambda agent: agent.can_resume)
WITH_ATTEMPTS = Fit("has attempts", lambda agent: agent.attempts)
TO_REVIEW = Fit("has a proposal to review", lambda agent: agent.has_open_proposal and not agent.active)
CONFLICTED = Fit("has a conflict", lambda agent: agent.proposal and agent.proposal.state == "conflicted")
APPLIED = Fit("has anything applied", lambda agent: agent.proposal and agent.proposal.applied_hunks)
TO_FOLLOW = Fit(ACTIVE.what, ACTIVE.holds, ANY)
TO_LOOK_AT = Fit(TO_REVIEW.what, TO_REVIEW.holds, Fit("has a proposal", lambda agent: agent.proposal))
WITHHELD = Fit("has a withheld file", lambda agent: agent.proposal, proposal_holds=lambda found: found.outside_scope)


def with_decided(hunk_ids: Collection[str]) -> Fit:
    """Every proposal numbers its hunks from h1, so a rejection must not be passed over for an older apply."""

    def has_one(proposal: Proposal) -> bool:
        hunks = (hunk for file in (*proposal.earlier, *proposal.files) for hunk in file.hunks)
        return any(hunk.id in hunk_ids and hunk.state in ("applied", "rejected") for hunk in hunks)

    return Fit("has such a hunk applied or rejected", lambda agent: agent.proposal, proposal_holds=has_one)


async def newest(agents: Sequence[Agent], fit: Fit, proposal_of: Callable[[str], Awaitable[Proposal]]) -> Agent:
    """Of those that the user started, since a child is always newer than its lead. A follow-up makes one new again."""
    fitting = [agent for agent in reversed(agents) if not agent.parent_id and fit.holds(agent)]
    for agent in sorted(fitting, key=lambda agent: agent.resumed_at or agent.created_at, reverse=True):
        if fit.proposal_holds is None or fit.proposal_holds(await proposal_of(agent.id)):
            return agent
    if fit.otherwise:
        return await newest(agents, fit.otherwise, proposal_of)
    raise BadParams("unknownAgent", f"No agent here {fit.what}. `subagent-lsp list` shows them.")


def called(agents: Sequence[Agent], given: str) -> list[Agent]:
    return [agent for agent in agents if given and (agent.name == given or agent.id.startswith(given))]


def only(agents: Sequence[Agent], given: str) -> Agent:
    if not (found := called(agents, given)):
        what = f"There is no agent with the id or name {given!r:.100}."
        raise BadParams("unknownAgent", f"{what} `subagent-lsp list` shows them.")
    if len(found) > 1:
        some = ", ".join(map(label, found[-_MOST_NAMED:]))
        raise BadParams("unknownAgent", f"{given!r:.100} fits {len(found)} agents, such as {some}. Give an id.")
    return found[0]


def label(agent: Agent) -> str:
    return f"{agent.id} ({one_line(agent.name, 60)})"
