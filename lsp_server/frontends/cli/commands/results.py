"""The commands that change what a proposal holds, or commit it."""

from typing import Annotated

from cyclopts import Parameter

from lsp_server.frontends.cli import finding
from lsp_server.frontends.cli.commands.work import Words
from lsp_server.frontends.cli.invocation import SUCCESS, opened
from lsp_server.frontends.cli.options import HERE, AgentId, AsJson, Folder
from lsp_server.frontends.cli.outcome import attempt_lines, next_steps
from lsp_server.protocol.errors import BadParams, InvalidState
from lsp_server.protocol.methods import ChooseParams, CommitParams, TakeParams
from lsp_server.protocol.verdicts import shortfall


async def choose(
    agent_id: AgentId = None, attempt: str | None = None, /, *, directory: Folder = HERE, as_json: AsJson = False
) -> int:
    """Make another attempt's changes the proposal.

    :param attempt: Its number or its id.
    """
    if attempt is None:
        agent_id, attempt = None, agent_id
    if not attempt:
        raise BadParams("invalidParams", "ATTEMPT is missing.")
    async with opened(directory, "if running") as invocation:
        screen, agents = invocation.screen, invocation.api.agents
        agent = await invocation.find(agent_id, finding.WITH_ATTEMPTS)
        attempts = [each for each in await agents.family(agent.id) if each.parent_id == agent.id and each.attempt]
        found = [each for each in attempts if str(each.attempt) == attempt] or finding.called(attempts, attempt)
        agent = await agents.choose(ChooseParams(agent.id, found[0].id if len(found) == 1 else attempt))
        if as_json:
            screen.out.json(agent)
        else:
            screen.out.lines(attempt_lines(agent, attempts))
            screen.err.advise(next_steps(agent, None))
    return SUCCESS


async def take(
    agent_id: AgentId = None,
    /,
    *,
    directory: Folder = HERE,
    path: Annotated[tuple[str, ...], Parameter(metavar="PATH")] = (),
    as_json: AsJson = False,
) -> int:
    """Add files that were withheld, being outside the scope, to the proposal.

    :param path: Only this one. Repeat it for more.
    """
    async with opened(directory, "if running") as invocation:
        screen, agent = invocation.screen, await invocation.find(agent_id, finding.WITHHELD)
        paths = path or tuple((await invocation.proposal(agent.id)).outside_scope)
        if not paths:
            raise InvalidState("noProposal", f"Nothing of {agent.name} is withheld.")
        proposal = await invocation.api.proposals.take(TakeParams(agent.id, paths, approved=True))
        if as_json:
            screen.out.json(proposal)
        else:
            screen.out.line(f"Added to the proposal: {', '.join(paths)}.")
            screen.err.advise(next_steps(await invocation.agent(agent.id), proposal))
    return SUCCESS


async def commit(
    agent_id: AgentId = None,
    /,
    *,
    branch: Annotated[str, Parameter(alias="-b", metavar="BRANCH")],
    message: Annotated[Words, Parameter(alias="-m", metavar="TEXT")] = "",
    directory: Folder = HERE,
    as_json: AsJson = False,
) -> int:
    """Commit a proposal on a new branch. Your files, your index and your own branch stay as they are.

    :param branch: The new branch.
    :param message: The commit's. By default, the first line of the task.
    """
    async with opened(directory, "if running") as invocation:
        screen, agent = invocation.screen, await invocation.find(agent_id, finding.TO_REVIEW)
        made = await invocation.api.proposals.commit(CommitParams(agent.id, branch, message))
        if doubt := shortfall(agent):
            screen.warn(f"{doubt} `subagent-lsp show {agent.id}` has more.")
        if as_json:
            screen.out.json(made)
        else:
            screen.out.line(f"Committed {made.commit[:10]} on the new branch {made.branch}.")
    return SUCCESS
