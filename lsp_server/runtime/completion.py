"""What is missing from an agent's work, its children's included."""

from collections.abc import Iterator

from lsp_server.protocol.types import StopReason
from lsp_server.protocol.verdicts import EARLY_ENDS
from lsp_server.protocol.visible import one_line
from lsp_server.state.agent import AgentState

_MOST_REASONS = 5


def incomplete(agent: AgentState, reason: StopReason, of_check: str | None) -> str | None:
    """What is missing as a run ends."""
    reasons = [*(f"It {gap}." for gap in gaps(agent, reason)), *filter(None, [of_check])]
    more = [f"And {len(reasons) - _MOST_REASONS} more."] * (len(reasons) > _MOST_REASONS)
    return " ".join(reasons[:_MOST_REASONS] + more) or None


def gaps(agent: AgentState, reason: StopReason | None) -> Iterator[str]:
    """A check is none of them: a child's part may fail alone, and the parent's check covers the whole."""
    if reason in EARLY_ENDS:
        yield EARLY_ENDS[reason]
    if left_out := sorted(agent.progress.hunk_set.left_out):
        yield f"made changes that cannot land: {one_line(', '.join(left_out), 200)}"
    for child in agent.children:
        name = one_line(child.name, 40)
        if child.snapshot.has_open_proposal:
            yield f"did not review the changes of {name}"
        elif gap := owed_by(child):
            yield f"relied on {name}, which {gap}"


def owed_by(child: AgentState) -> str | None:
    """A reader that is out of rounds has still reported, and its parent can judge how far it got."""
    reason = "done" if child.snapshot.stop_reason == "maxRounds" and not child.scope else child.snapshot.stop_reason
    return None if child.progress.excused else next(gaps(child, reason), None)
