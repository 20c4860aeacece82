"""The commands that look at agents, and put them away."""

from typing import get_args

from lsp_server.frontends.agent_words import age_of, branches, proposal_in_brief, state_of, usage_in_words
from lsp_server.frontends.cli import finding
from lsp_server.frontends.cli.invocation import SUCCESS, opened
from lsp_server.frontends.cli.options import HERE, AgentId, AsJson, Count, Folder
from lsp_server.frontends.cli.outcome import attempt_lines, check_lines, next_steps, problem_lines, withheld_lines
from lsp_server.frontends.cli.screen import Line, columns
from lsp_server.frontends.cli.transcript import transcript_lines
from lsp_server.frontends.cli.tree import table
from lsp_server.protocol.errors import InvalidState
from lsp_server.protocol.methods import CloseParams, ListParams, TranscriptParams
from lsp_server.protocol.types import Agent, AgentStatus
from lsp_server.protocol.visible import counted


async def list_(
    *,
    directory: Folder = HERE,
    closed: bool = False,
    limit: Count = None,
    as_json: AsJson = False,
) -> int:
    """List this folder's agents, those of editors too.

    :param closed: Include closed agents.
    :param limit: Only the newest N.
    """
    async with opened(directory) as invocation:
        screen = invocation.screen
        listed = await invocation.api.agents.list(ListParams(get_args(AgentStatus) if closed else None, limit))
        if as_json:
            screen.out.json(listed)
        elif listed.agents:
            screen.out.table(table(branches(listed.agents), with_age=True))
        else:
            screen.err.line(f"No agents in {invocation.folder}. Start one with `subagent-lsp run`.")
    return SUCCESS


async def show(
    agent_id: AgentId = None, /, *, directory: Folder = HERE, full: bool = False, as_json: AsJson = False
) -> int:
    """Show an agent and its transcript.

    :param full: Show every tool's arguments and its whole result.
    """
    async with opened(directory) as invocation:
        screen, agent = invocation.screen, await invocation.find(agent_id)
        events = (await invocation.api.agents.transcript(TranscriptParams(agent.id))).events
        if as_json:
            for each in (*events, agent):
                screen.out.json(each)
            return SUCCESS
        family = await invocation.api.agents.family(agent.id)
        proposal = await invocation.proposal(agent.id) if agent.has_open_proposal else None
        sections = [
            columns(_facts(agent)),
            list(transcript_lines(events, full=full)),
            check_lines(agent.proposal.verification if agent.proposal else None),
            problem_lines(proposal) if proposal else [],
            table(branches(family)) if len(family) > 1 else [],
            attempt_lines(agent, family),
        ]
        screen.out.sections(sections)
        screen.err.advise([*(withheld_lines(proposal) if proposal else ()), *next_steps(agent, proposal, family)])
    return SUCCESS


async def close(agent_id: AgentId = None, /, *, directory: Folder = HERE, discard: bool = False) -> int:
    """Put an agent away for good. Nothing of it can be undone afterwards.

    :param discard: Throw away an open proposal too.
    """
    async with opened(directory, "if running") as invocation:
        agent = await invocation.find(agent_id, finding.ENDED)
        try:
            await invocation.api.agents.close(CloseParams(agent.id, discard))
        except InvalidState as refusal:
            if refusal.reason != "openProposal":
                raise
            advice = "Apply or reject it, or close with --discard."
            raise InvalidState(
                refusal.reason, f"The agent {refusal.fields['name']} has an open proposal. {advice}"
            ) from None
        invocation.screen.out.line(f"Closed {agent.id}.")
        await invocation.api.agents.prune()  # for those who never start the server
    return SUCCESS


def _facts(agent: Agent) -> list[Line]:
    with_children = agent.tree_usage != agent.usage
    facts = {
        "Agent": f"{agent.id}  {agent.name}",
        "Parent": agent.parent_id,
        "Role": ", ".join(filter(None, [agent.role, agent.model and f"on {agent.model}", agent.effort])),
        "Scope": ", ".join(agent.scope) if agent.scope else "reads only",
        "State": state_of(agent),
        "Doing": agent.activity,
        "Error": agent.error and (" ".join(agent.error.split()), "red"),
        "Incomplete": agent.incomplete and (agent.incomplete, "red"),
        "Started": age_of(agent.created_at),
        "Usage": f"{counted(agent.rounds, 'round')}, {usage_in_words(agent.usage)}",
        "With children": usage_in_words(agent.tree_usage) if with_children else None,
        "Proposal": proposal_in_brief(agent),
    }
    return [[(name, "dim"), value] for name, value in facts.items() if value]
