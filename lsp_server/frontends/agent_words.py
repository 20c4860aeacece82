"""Agents in the order of their tree, and the words for their state, the same on the command line and in the panel."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from lsp_server.protocol.costs import cost_in_words
from lsp_server.protocol.types import Agent, AgentStatus, Usage
from lsp_server.protocol.verdicts import IN_BRIEF
from lsp_server.protocol.visible import counted

_STYLES: dict[AgentStatus, str] = {
    "awaitingApproval": "yellow",
    "queued": "dim",
    "running": "cyan",
    "completed": "green",
    "failed": "red",
    "interrupted": "yellow",
    "closed": "dim",
}
_NOTABLE_ENDS = {
    "maxRounds": "out of rounds",
    "repetition": "repetition",
    "budget": "out of budget",
    "denied": "denied",
}
_UNITS = {"d": 86_400, "h": 3600, "min": 60}


def branches(agents: Iterable[Agent]) -> list[tuple[str, Agent]]:
    """Each agent after its parent, with the lines that lead to it."""
    known = {agent.id: agent for agent in agents}
    children: dict[str | None, list[Agent]] = {}
    for agent in known.values():
        children.setdefault(agent.parent_id if agent.parent_id in known else None, []).append(agent)

    def below(parent: Agent, margin: str) -> Iterator[tuple[str, Agent]]:
        for child in (siblings := children.get(parent.id, [])):
            is_last = child is siblings[-1]
            yield margin + ("└─ " if is_last else "├─ "), child
            yield from below(child, margin + ("   " if is_last else "│  "))

    return [row for root in children.get(None, []) for row in (("", root), *below(root, ""))]


def state_of(agent: Agent) -> tuple[str, str]:
    """With its colour."""
    words = "awaiting approval" if agent.state == "awaitingApproval" else agent.state
    why = _NOTABLE_ENDS.get(agent.stop_reason or "")
    if agent.state == "completed" and agent.incomplete:
        return f"{words} ({why or 'incomplete'})", "yellow"
    return f"{words} ({why})" if why else words, _STYLES[agent.state]


def age_of(time: str) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds()
    return next((f"{seconds // size:.0f} {unit} ago" for unit, size in _UNITS.items() if seconds >= size), "just now")


def proposal_in_brief(agent: Agent) -> str:
    if (proposal := agent.proposal) is None:
        return ""
    size = f"{counted(proposal.file_count, 'file')} +{proposal.added_lines} -{proposal.removed_lines}"
    check = proposal.verification
    checked = f", check {IN_BRIEF[check.verdict]}{' (stale)' if check.stale else ''}" if check else ""
    is_parents = proposal.state == "applied" and agent.parent_id and not proposal.applied_hunks
    return f"{'accepted' if is_parents else proposal.state}: {size}{checked}"


def usage_in_words(usage: Usage) -> str:
    cached = f", {usage.cached_input_tokens:,} of them cached" if usage.cached_input_tokens else ""
    tokens = f"{counted(usage.total, 'token')} ({usage.input_tokens:,} in{cached}, {usage.output_tokens:,} out)"
    return ", ".join(filter(None, [tokens, cost_in_words(usage)]))
