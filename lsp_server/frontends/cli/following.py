"""Sets an agent to work, stays with it until it ends, and reports."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext

from lsp_server.config.faults import without_stand_in
from lsp_server.frontends.cli.diffs import as_printed, print_diff
from lsp_server.frontends.cli.invocation import Invocation, broken_settings
from lsp_server.frontends.cli.options import WorkFlags
from lsp_server.frontends.cli.outcome import check_lines, incomplete_lines, next_steps, withheld_lines
from lsp_server.frontends.cli.progress import ProgressDisplay
from lsp_server.frontends.cli.screen import Screen, paragraph
from lsp_server.frontends.cli.status import FAILURE, SUCCESS
from lsp_server.models.providers import LOCAL
from lsp_server.protocol.errors import BadParams
from lsp_server.protocol.methods import ApplyParams, IdParams, WaitParams
from lsp_server.protocol.types import Agent, Proposal
from lsp_server.runtime.completion import shortfall

_READER_POLL_SECONDS = 0.2


async def prepare(invocation: Invocation, flags: WorkFlags, resumed: Agent | None = None) -> None:
    """Raises BadParams for settings with an error: what is ignored in them may have been a restriction."""
    stays_local = resumed and resumed.model == LOCAL
    invocation.configure(({"model_provider": LOCAL} if stays_local else {}) | flags.overrides)
    invocation.core.services.policy.permit(flags.permissions)
    if broken := broken_settings((await invocation.catalog()).loaded):
        faults = "\n".join(f"{each.path}: {without_stand_in(message)}" for each in broken for message in each.messages)
        raise BadParams("invalidSettings", f"Nothing was started, because of these settings.\n{faults}")


async def follow(invocation: Invocation, flags: WorkFlags, start: Callable[[bool], Awaitable[str]]) -> int:
    """`start` hears whether the scope is approved, and gives the agent's id. Returns the exit status."""
    core, terminal, screen = invocation.core, invocation.terminal, invocation.screen
    only_plans = flags.permission_mode == "plan" and not flags.yes
    approved = core.services.approvals.approves_descendants = flags.yes or only_plans
    core.services.journal.follows_all, terminal.prints_events = True, flags.json
    progress = terminal.progress = None if flags.json else ProgressDisplay(screen.err)
    with _stop_requests() as stop:
        async with progress.showing() if progress else nullcontext():
            agent_id = await start(approved)
            if progress:
                for each in await invocation.family(agent_id):
                    progress.agent_changed(each)
            agent = await _until_it_ends(invocation, agent_id, stop)
        if only_plans:
            await _withdraw_approval(invocation, agent_id)
        if flags.apply and agent.parent_id and not stop.is_set():
            await _apply_for_child(invocation, agent)
    proposal = await core.review.get(IdParams(agent_id)) if agent.proposal else None
    agent = await invocation.agent(agent_id)
    if progress:
        _report(screen, progress, agent, proposal and await as_printed(invocation, proposal))
    else:
        screen.out.json(agent)
    family = await invocation.family(agent_id)
    status = _conclude(
        screen,
        agent,
        proposal,
        to_apply=bool(flags.permissions.auto_apply),
        changed=any(each.proposal for each in family),
    )
    screen.err.advise(next_steps(agent, proposal, family))
    return status


@contextmanager
def _stop_requests() -> Iterator[asyncio.Event]:
    """The first signal stops the agents in good order. A second Ctrl+C leaves at once, as a kill would."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def heard(number: int) -> None:
        if stop.is_set() and number == signal.SIGINT:
            os._exit(FAILURE)
        stop.set()

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if os.name == "posix" else ()
    numbers_heard = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]  # as under nohup
    for number in numbers_heard:
        loop.add_signal_handler(number, heard, number)
    try:
        yield stop
    finally:
        for number in numbers_heard:
            loop.remove_signal_handler(number)


async def _until_it_ends(invocation: Invocation, agent_id: str, stop: asyncio.Event) -> Agent:
    ended = asyncio.create_task(invocation.core.wait(WaitParams((agent_id,))))
    stopped = asyncio.create_task(stop.wait())
    while not (ended.done() or stopped.done() or invocation.screen.out.outlet.fault):
        await asyncio.wait([ended, stopped], timeout=_READER_POLL_SECONDS, return_when="FIRST_COMPLETED")
    stopped.cancel()
    if not ended.done():
        await invocation.core.stop(IdParams(agent_id))
    return (await ended).agents[0]


async def _withdraw_approval(invocation: Invocation, agent_id: str) -> None:
    """Nobody was asked because nothing could be written. A follow-up in another mode has to ask."""
    async with invocation.core.services.registry.holding(agent_id) as root:
        for member in root.subtree():
            member.note(approved=False)


async def _apply_for_child(invocation: Invocation, agent: Agent) -> None:
    """`auto_apply` leaves a child's work to its parent, but the user has named this one."""
    if agent.has_open_proposal and not shortfall(agent):
        proposal = await invocation.core.review.get(IdParams(agent.id))
        if not (proposal.warning or (proposal.verification and proposal.verification.stale)):
            await invocation.core.review.apply(ApplyParams(agent.id))


def _report(screen: Screen, progress: ProgressDisplay, agent: Agent, proposal: Proposal | None) -> None:
    if agent.result:
        screen.err.line()
        screen.out.lines(paragraph(agent.result))
    if proposal:
        if proposal.diff:
            screen.out.line()
            print_diff(screen, proposal)
        if notes := [*withheld_lines(proposal), *check_lines(proposal.verification)]:
            screen.out.lines([[], *notes])
    screen.err.table([[], *progress.summary(agent)])


def _conclude(screen: Screen, agent: Agent, proposal: Proposal | None, *, to_apply: bool, changed: bool) -> int:
    state = proposal.state if proposal else None
    if agent.stop_reason == "denied" and not screen.has_user:
        screen.error("Its scope needs your approval, and there is no terminal to ask at. Pass --yes to approve it.")
    elif agent.error:
        screen.error(agent.error)
    elif agent.state == "interrupted":
        screen.warn(f"Stopped. {'The work so far is kept as a proposal.' if changed else 'It had changed nothing.'}")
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
