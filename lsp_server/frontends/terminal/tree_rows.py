"""The rows of the live tree."""

from collections.abc import Iterable, Mapping

from attrs import evolve
from rich.cells import cell_len, set_cell_size

from lsp_server.frontends.agent_words import branches, proposal_in_brief, state_of
from lsp_server.frontends.terminal.rows import Row, row
from lsp_server.protocol.types import Agent, Verdict
from lsp_server.protocol.visible import one_line

# A row is cut at the screen's edge, so nothing but a pass starts like one.
_CHECKS: dict[Verdict, str] = {
    "passed": "check passed",
    "weakened": "tests weakened",
    "failed": "check failed",
    "failedAsBefore": "check failed as before",
    "notRun": "check not run",
}


def tree_rows(agents: Mapping[str, Agent], asking: Iterable[str], width: int) -> dict[str, Row]:
    """The newest task first, each with its children below it."""
    roots, asking = [agent for agent in agents.values() if not agent.parent_id], set(asking)
    listed = branches([*reversed(roots), *(agent for agent in agents.values() if agent.parent_id)])
    names = [one_line(agent.name, max(width * 3 // 10 - len(branch), 8)) for branch, agent in listed]
    labels = [branch + name for (branch, _), name in zip(listed, names, strict=True)]
    states = [("asks you", "bold yellow") if agent.id in asking else state_of(agent) for _, agent in listed]
    label_width = max(map(cell_len, labels), default=0) + 2
    state_width = min(max((len(words) for words, _ in states), default=0), 12)
    return {
        agent.id: row(
            (set_cell_size(label, label_width), "bold"), (f"{state:{state_width}}  ", style), _news(agent, agents)
        )
        for (_, agent), label, (state, style) in zip(listed, labels, states, strict=True)
    }


def _news(agent: Agent, agents: Mapping[str, Agent]) -> str:
    parent = agents.get(agent.parent_id or "")
    if agent.active:
        return str(agent.batch or one_line(agent.activity or "", 200))
    if parent and (reasons := [each.reason for each in parent.attempts or () if each.id == agent.id]):
        return f"{'chosen: ' if parent.chosen == agent.id else ''}{reasons[0]}"
    news = _proposal(agent) or one_line(agent.error or agent.result or "", 200)
    return f"{agent.batch}; {news}" if agent.batch else news


def _proposal(agent: Agent) -> str:
    if not (agent.proposal and (check := agent.proposal.verification)):
        return proposal_in_brief(agent)
    size = proposal_in_brief(evolve(agent, proposal=evolve(agent.proposal, verification=None)))
    return f"{size}, {'check stale' if check.stale and check.verdict == 'passed' else _CHECKS[check.verdict]}"
