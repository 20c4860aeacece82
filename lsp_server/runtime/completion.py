"""The one judgement of whether work is complete, for `auto_apply`, the command line and a parent alike."""

from collections.abc import Iterator

from lsp_server.protocol.types import Agent, StopReason
from lsp_server.protocol.verdicts import IN_BRIEF
from lsp_server.protocol.visible import one_line
from lsp_server.state.agent import AgentState

_EARLY_ENDS: dict[StopReason | None, str] = {
    "maxRounds": "ran out of rounds",
    "repetition": "went round in circles",
    "budget": "ran out of tokens",
    "denied": "was denied",
    "stopped": "was stopped",
    "restart": "was interrupted by a restart",
    "error": "failed",
}
_MOST_REASONS = 5


def shortfall(agent: Agent) -> str | None:
    """Why an ended agent's work is no success. Only work without one lands by itself, or exits with 0."""
    if agent.incomplete:
        return agent.incomplete
    if early := _EARLY_ENDS.get(agent.stop_reason):  # after a kill, no run was there to say so
        return f"It {early}."
    check = agent.proposal.verification if agent.proposal and agent.has_open_proposal else None
    return f"The check {IN_BRIEF[check.verdict]}." if check and check.verdict != "passed" else None


def incomplete(member: AgentState, reason: StopReason, of_check: str | None) -> str | None:
    """What is missing as a run ends."""
    reasons = [*(f"It {gap}." for gap in gaps(member, reason)), *filter(None, [of_check])]
    more = [f"And {len(reasons) - _MOST_REASONS} more."] * (len(reasons) > _MOST_REASONS)
    return " ".join(reasons[:_MOST_REASONS] + more) or None


def gaps(member: AgentState, reason: StopReason | None) -> Iterator[str]:
    """A check is none of them: a child's part may fail alone, and the parent's check covers the whole."""
    if reason in _EARLY_ENDS:
        yield _EARLY_ENDS[reason]
    if left_out := sorted(member.work.hunk_set.left_out):
        yield f"made changes that cannot land: {one_line(', '.join(left_out), 200)}"
    for child in member.children:
        name = one_line(child.agent.name, 40)
        if child.has_open_proposal:
            yield f"did not review the changes of {name}"
        elif gap := owed_by(child):
            yield f"relied on {name}, which {gap}"


def owed_by(child: AgentState) -> str | None:
    """A reader that is out of rounds has still reported, and its parent can judge how far it got."""
    reason = "done" if child.agent.stop_reason == "maxRounds" and not child.agent.scope else child.agent.stop_reason
    return None if child.work.excused else next(gaps(child, reason), None)
