"""Agents as the rows of a table."""

from collections.abc import Sequence

from lsp_server.frontends.agent_words import age_of, proposal_in_brief, state_of
from lsp_server.frontends.cli.screen import Line, columns
from lsp_server.protocol.costs import cost_in_words
from lsp_server.protocol.types import Agent
from lsp_server.protocol.visible import counted, one_line


def table(rows: Sequence[tuple[str, Agent]], *, with_age: bool = False) -> list[Line]:
    return columns(
        [
            [
                (agent.id, "dim"),
                (branch + one_line(agent.name, 28), "bold"),
                one_line(agent.role, 20),
                state_of(agent),
                proposal_in_brief(agent),
                (age_of(agent.updated_at) if with_age else "", "dim"),
                (counted(agent.usage.total, "token"), "dim"),
                (cost_in_words(agent.usage), "dim"),
            ]
            for branch, agent in rows
        ]
    )
