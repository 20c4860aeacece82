"""Sets an agent to work, stays with it until it ends, and reports."""

import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from functools import partial

import anyio

from lsp_server.client.settings import LOCAL
from lsp_server.concurrency import background, first_of, hear_stop_signals
from lsp_server.frontends.cli.diffs import as_printed, print_diff
from lsp_server.frontends.cli.invocation import FAILURE, SUCCESS, Invocation
from lsp_server.frontends.cli.options import WorkFlags
from lsp_server.frontends.cli.outcome import (
    attempt_lines,
    check_lines,
    incomplete_lines,
    next_steps,
    problem_lines,
    withheld_lines,
)
from lsp_server.frontends.cli.progress import ProgressDisplay
from lsp_server.frontends.cli.screen import Screen, paragraph
from lsp_server.protocol.methods import ApprovalListParams, IdParams, WaitParams
from lsp_server.protocol.types import Agent, Proposal
from lsp_server.protocol.verdicts import shortfall
from lsp_server.protocol.visible import some

_READER_POLL_SECONDS = 0.2


async def prepare(invocation: Invocation, flags: WorkFlags, resumed: Agent | None = None) -> None:
    """Raises BadParams for settings with an error: what is ignored in them may have been a restriction."""
    stays_local = resumed and resumed.model == LOCAL
    invocation.configure(({"model_provider": LOCAL} if stays_local else {}) | flags.overrides)
    invocation.api.settings.permit(flags.permissions)
    await invocation.api.settings.check(invocation.folder)


def approve_scopes(invocation: Invocation, flags: WorkFlags) -> None:
    invocation.api.agents.follow_own_trees(
        "given" if flags.yes else "waived" if flags.permission_mode == "plan" else "asked"
    )


async def follow(
    invocation: Invocation, flags: WorkFlags, start: Callable[[], Awaitable[Agent]], *, is_attached: bool = False
) -> int:
    """Returns the exit status."""
    api, terminal, screen = invocation.api, invocation.terminal, invocation.screen
    approve_scopes(invocation, flags)
    terminal.prints_events = flags.json
    progress = terminal.progress = None if flags.json else ProgressDisplay(screen.err, is_attached=is_attached)
    async with _stop_requests() as stop:
        async with progress.showing() if progress else nullcontext():
            if invocation.is_remote or is_attached:
                terminal.follow_only()
            agent_id = (await start()).id
            if invocation.is_remote or is_attached:
                earlier = await api.agents.follow(agent_id)
                terminal.replay(await api.agents.family(agent_id), earlier.events)
                await api.agents.approvals(ApprovalListParams(ask_again=True))
            elif progress:
                for each in await api.agents.family(agent_id):
                    progress.agent_changed(each)
            agent = await _until_it_ends(invocation, agent_id, stop, flags.timeout, stops_it=not is_attached)
        if agent.active:
            screen.err.line(f"It goes on. To follow it again: subagent-lsp attach {agent_id}")
            return FAILURE
        if flags.apply and agent.parent_id and agent.has_open_proposal and not stop.is_set():
            await api.proposals.apply_unseen(IdParams(agent_id))
    proposal = await api.proposals.get(IdParams(agent_id)) if agent.proposal else None
    agent = await invocation.agent(agent_id)
    family = await invocation.api.agents.family(agent_id)
    if progress:
        _report(screen, progress, agent, proposal and await as_printed(invocation, proposal))
        screen.err.advise(attempt_lines(agent, family))
    else:
        screen.out.json(agent)
    status = _conclude(
        screen,
        agent,
        proposal,
        to_apply=bool(flags.permissions.auto_apply),
        changed=[each for each in family if each.proposal],
    )
    screen.err.advise(next_steps(agent, proposal, family))
    return status


@asynccontextmanager
async def _stop_requests() -> AsyncIterator[anyio.Event]:
    """The first signal stops the agents in good order. A second Ctrl+C leaves at once, as a kill would."""

    def heard(number: int) -> None:
        if stop.is_set() and number == signal.SIGINT:
            os._exit(FAILURE)
        stop.set()

    stop = anyio.Event()
    async with background() as tasks:
        await tasks.start(hear_stop_signals, heard)
        yield stop


async def _until_it_ends(
    invocation: Invocation, agent_id: str, stop: anyio.Event, seconds: float | None, *, stops_it: bool
) -> Agent:
    async def reader_has_left() -> None:
        while not invocation.screen.out.outlet.fault:
            await anyio.sleep(_READER_POLL_SECONDS)

    agents = invocation.api.agents
    with anyio.move_on_after(seconds) as limit:
        await first_of(partial(agents.wait, WaitParams((agent_id,))), stop.wait, reader_has_left)
    if limit.cancelled_caught:
        invocation.terminal.tell(f"The time limit of {seconds:g} s has passed.")
    if stops_it and (await invocation.agent(agent_id)).active:
        await agents.stop(IdParams(agent_id))
    return await invocation.agent(agent_id)


def _report(screen: Screen, progress: ProgressDisplay, agent: Agent, proposal: Proposal | None) -> None:
    if agent.result:
        screen.err.line()
        screen.out.lines(paragraph(agent.result))
    if proposal:
        if proposal.diff:
            screen.out.line()
            print_diff(screen, proposal)
        if notes := [*withheld_lines(proposal), *problem_lines(proposal), *check_lines(proposal.verification)]:
            screen.out.lines([[], *notes])
    screen.err.table([[], *progress.summary(agent)])


def _work_so_far(agent: Agent, changed: Sequence[Agent]) -> str:
    own = "The work so far is kept as a proposal." if agent.proposal else ""
    if names := [each.name for each in changed if each.id != agent.id and each.has_open_proposal]:
        return f"{own} The unreviewed work of {some(names, 10)} is kept separately.".strip()
    return own or "It had changed nothing."


def _conclude(
    screen: Screen, agent: Agent, proposal: Proposal | None, *, to_apply: bool, changed: Sequence[Agent]
) -> int:
    state = proposal.state if proposal else None
    if agent.stop_reason == "denied" and not screen.has_user:
        screen.error("Its scope needs your approval, and there is no terminal to ask at. Pass --yes to approve it.")
    elif agent.error:
        screen.error(agent.error)
    elif agent.state == "interrupted":
        screen.warn(f"Stopped. {_work_so_far(agent, changed)}")
    else:
        screen.err.lines(incomplete_lines(agent))
    if proposal and proposal.error:
        screen.error(proposal.error)
    elif state == "conflicted":
        screen.error("The proposal conflicts with changes made meanwhile, so it cannot be applied as it is.")
    elif to_apply and state == "pending":
        screen.warn(f"Not applied. {'' if agent.incomplete else shortfall(agent) or ''}".strip())
    elif not shortfall(agent) and not changed and (agent.scope or agent.role == "default"):
        why = "" if agent.scope else " To let it change files, pass --scope GLOB to `run`."
        screen.err.line((f"It changed nothing.{why}", "dim"))
    did_not_land = state == "conflicted" or (to_apply and state == "pending") or bool(proposal and proposal.error)
    return FAILURE if shortfall(agent) or did_not_land else SUCCESS
