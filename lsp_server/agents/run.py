"""One stretch of an agent's life, from becoming active to ending."""

import asyncio
import logging
from collections.abc import Sequence

import anyio
from anyio import to_thread
from attrs import evolve

from lsp_server.agents.approvals import SharedQuestion
from lsp_server.agents.checks.staleness import mark_if_stale
from lsp_server.agents.completion import incomplete, shortfall
from lsp_server.agents.context import Context
from lsp_server.agents.conversation.calls import answer_open_calls
from lsp_server.agents.conversation.loop import note_interruption
from lsp_server.agents.conversation.opening import conversation
from lsp_server.agents.cover import Cover
from lsp_server.agents.ending import Ending, Halt
from lsp_server.agents.external import ExternalFailure
from lsp_server.agents.member import Member
from lsp_server.agents.seat import Seat
from lsp_server.agents.services import Services
from lsp_server.agents.verify import Verifier
from lsp_server.models.messages import ModelError
from lsp_server.protocol.errors import Refusal
from lsp_server.tools.pipes import innermost
from lsp_server.tools.tool import Tool, ToolError

log = logging.getLogger(__name__)

STOPPED = Ending("stopped")


class Run:
    def __init__(self, member: Member, services: Services, dispatch: SharedQuestion | None) -> None:
        self.closing = False  # it reads no more messages
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._member = member
        self._services = services
        self._seat = Seat(member, services.slots, needs_slot=member.agent.role.casefold() != "lead")
        self.context = Context(member, services, self._seat)
        self.cover = Cover(member)
        self._verifier = Verifier(self.context)
        self._dispatch = dispatch
        self._trust = services.approvals.trust(member)
        self._scope = anyio.CancelScope()
        self._stopped: Ending | None = None

    def begin(self) -> None:
        member = self._member
        member.run = self
        member.tree.holds += 1
        member.note(excused=False)
        # Told with the new state.
        member.agent = evolve(member.agent, result=None, error=None, stop_reason=None, incomplete=None)
        if self._dispatch or self._trust:
            member.enter("awaitingApproval")
        else:
            self._seat.request()

    def stop(self, ending: Ending = STOPPED) -> None:
        if not self.closing:
            self.closing, self._stopped = True, ending
            self._scope.cancel()

    async def live(self, delegation: Sequence[Tool]) -> None:
        ending = None
        try:
            with self._scope:
                ending = await self._work(delegation)
        except Exception as error:
            ending = self._failure(error)
        self.closing = True
        ending = self._stopped or ending or STOPPED
        try:
            await self._wind_up(ending)
        except Exception as error:
            ending = self._failure(error) if ending.error is None else ending
        finally:
            self._end(ending)

    async def _work(self, delegation: Sequence[Tool]) -> Ending:
        member = self._member
        if self._trust:
            await self._trust.answer()
        if self._dispatch and (answer := await self._dispatch.answer()).decision == "deny":
            raise Halt("denied", answer.reason or "The user denied it.")
        member.note(approved=True)
        await self._seat.take()
        if member.agent.scope and not self.context.writes:
            self.context.notice("The sandbox is read-only, so this agent can change nothing.")
        await self.context.masking.refresh()
        async with conversation(self.context, delegation) as talk:
            while True:
                ending = await talk.until_answer()
                with self.context.step() as checking:
                    await self._verifier.check(may_retry=ending.reason == "done" and talk.has_rounds_left)
                if not (member.work.inbox or checking.cancelled_caught):
                    self.closing = True
                    return ending

    async def _wind_up(self, ending: Ending) -> None:
        member, proposals = self._member, self._services.proposals
        await stop_all(member.children, ending if ending.reason in ("budget", "restart") else STOPPED)
        answer_open_calls(member)
        if ending.reason == "stopped" and member.messages:
            note_interruption(self.context)
        await proposals.record(member)
        for each in (*member.children, member):
            await proposals.refresh(each)
        await mark_if_stale(*member.children, member)
        self.cover.settle()
        if self._verifier.may_land and ending.state == "completed" and (why_not := await self._land(ending)):
            member.emit("notice", f"Not applied: {why_not}", is_error=True)
        if not member.has_open_proposal:
            await to_thread.run_sync(self._services.sandbox.discard, member.id)

    async def _land(self, ending: Ending) -> str | None:
        """Gives the reason if a pending proposal stays."""
        member, proposals = self._member, self._services.proposals
        if not member.agent.proposal or member.agent.proposal.state != "pending":
            return None
        ended = evolve(member.agent, incomplete=self._incomplete(ending))
        if why_not := shortfall(ended) or await proposals.other_branch(member):
            return why_not
        await self._services.decisions.apply(member, None)
        await proposals.refresh(member)
        return member.work.landing_error

    def _incomplete(self, ending: Ending) -> str | None:
        return incomplete(self._member, ending.reason, self._verifier.gap)

    def _end(self, ending: Ending) -> None:
        member = self._member
        result = ending.result or member.said
        member.run, member.messages, member.said = None, [], None
        error = ending.error and self.context.masking.masker.mask(ending.error)  # it may quote a program
        outcome = {"result": result, "error": error, "incomplete": self._incomplete(ending)}
        member.enter(ending.state, stop_reason=ending.reason, activity=None, **outcome)
        if member.parent and member.parent.run:
            member.parent.run.cover.child_ended(member)
        self._seat.leave()
        self._services.registry.let_go(member.tree)
        self.ended.set_result(None)

    def _failure(self, error: BaseException) -> Ending:
        error = innermost(error)
        if isinstance(error, Halt):
            return error.ending
        if isinstance(error, (ModelError, ExternalFailure, Refusal, ToolError, OSError)):
            return Ending("error", error=str(error))
        log.error("The agent %s failed", self._member.id, exc_info=error)
        return Ending("error", error=f"An internal error, which the server's log shows in full: {error!r:.300}")


async def stop_all(members: Sequence[Member], ending: Ending = STOPPED) -> None:
    """Returns when they and their descendants have ended."""
    while runs := [each.run for member in members for each in member.subtree() if each.run]:
        for run in runs:
            run.stop(ending)
        await asyncio.wait([run.ended for run in runs])
