"""What is missing from an agent's work, its children's included, and when a parent has made up for it."""

from collections.abc import Iterator
from contextlib import contextmanager

from lsp_server.protocol.types import StopReason
from lsp_server.protocol.verdicts import EARLY_ENDS
from lsp_server.protocol.visible import counted, one_line
from lsp_server.state.agent import AgentState

_MOST_REASONS = 5


def incomplete(agent: AgentState, reason: StopReason, of_check: str | None) -> str | None:
    """What is missing as a run ends."""
    reasons = [*(f"It {gap}." for gap in gaps(agent, reason)), *filter(None, [of_check])]
    more = [f"And {len(reasons) - _MOST_REASONS} more."] if len(reasons) > _MOST_REASONS else []
    return " ".join(reasons[:_MOST_REASONS] + more) or None


def gaps(agent: AgentState, reason: StopReason | None) -> Iterator[str]:
    """A check is none of them: a child's part may fail alone, and the parent's check covers the whole."""
    if reason in EARLY_ENDS:
        yield EARLY_ENDS[reason]
    if batch := agent.snapshot.batch:
        if left := batch.total - batch.completed:
            yield f"did not complete {left:,} of {counted(batch.total, 'item')}"
        return
    if left_out := sorted(agent.progress.hunk_set.left_out):
        yield f"made changes that cannot land: {one_line(', '.join(left_out), 200)}"
    for child in (agent.chosen.children if agent.chosen else ()) if agent.snapshot.group else agent.children:
        name = one_line(child.name, 40)
        if child.snapshot.has_open_proposal:
            yield f"did not review the changes of {name}"
        elif gap := owed_by(child):
            yield f"relied on {name}, which {gap}"


def owed_by(child: AgentState) -> str | None:
    """A reader that is out of rounds has still reported, and its parent can judge how far it got."""
    reason = "done" if child.snapshot.stop_reason == "maxRounds" and not child.scope else child.snapshot.stop_reason
    return None if child.progress.excused else next(gaps(child, reason), None)


class RedoTracker:
    """For one run of the parent. A hunk that is new since a child ended is the sign of its task done again."""

    def __init__(self, parent: AgentState) -> None:
        self._parent = parent
        self._earlier = set(self._hunks())
        self._known_at_end: dict[AgentState, set[str]] = {}
        self._authors: dict[str, AgentState] = {}  # of the hunks that it accepted
        self._stopped: set[AgentState] = set()

    def child_ended(self, child: AgentState) -> None:
        self._known_at_end[child] = set(self._hunks())
        self._stopped.discard(child)

    def stopped_on_purpose(self, child: AgentState) -> None:
        self._stopped.add(child)

    @contextmanager
    def accepting(self, child: AgentState) -> Iterator[None]:
        before = self._hunks()
        yield
        self._authors |= {hunk: child for hunk in self._hunks() if hunk not in before}

    def settle(self) -> None:
        """As the parent's run ends."""
        for child in () if self._parent.snapshot.group else self._parent.children:
            if owed_by(child) and (self._is_given_up(child) or self._is_done_again(child)):
                child.update_progress(excused=True)

    def _is_given_up(self, child: AgentState) -> bool:
        """Closing a failed writer does not do its part, unless the user has since been told that it is missing."""
        if child in self._stopped and child.snapshot.stop_reason == "stopped":
            return not any(entry.decision == "applied" for entry in child.progress.hunk_set.entries)
        return child.snapshot.state == "closed" and not (child.scope and child in self._known_at_end)

    def _is_done_again(self, child: AgentState) -> bool:
        later = [each for each in self._parent.children if _began_after(each, child) and not owed_by(each)]
        if not child.scope:
            return any(each.snapshot.role == child.snapshot.role or each.prompt == child.prompt for each in later)
        known = self._known_at_end.get(child, self._earlier)
        for hunk, path in self._hunks().items():
            author = self._authors.get(hunk)
            if hunk in known or (author and author not in later):
                continue
            if (author and author.prompt == child.prompt) or self._was_its_task(child, path):
                return True
        return False

    def _was_its_task(self, child: AgentState, path: str) -> bool:
        """A scope that is as wide as the parent's says nothing of the task."""
        snapshot = child.snapshot
        is_narrow = "**" not in (snapshot.scope or ()) and snapshot.scope != self._parent.scope
        is_named = path.rpartition("/")[2] in snapshot.prompt or any(
            e.path == path for e in child.progress.hunk_set.entries
        )
        return child.draft.scope.allows(path) and (is_narrow or is_named or snapshot.state == "closed")

    def _hunks(self) -> dict[str, str]:
        return {entry.id: entry.path for entry in self._parent.progress.hunk_set.open}


def _began_after(other: AgentState, child: AgentState) -> bool:
    return other is not child and (other.snapshot.resumed_at or other.snapshot.created_at) >= (
        child.snapshot.ended_at or ""
    )
