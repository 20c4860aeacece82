"""One stretch of an agent's life, from becoming active to ending."""

import asyncio
import logging
from collections.abc import Sequence

import anyio
from anyio import to_thread
from attrs import evolve

from lsp_server.core.check_watcher import mark_if_stale
from lsp_server.models.messages import ModelError
from lsp_server.protocol.errors import RequestError
from lsp_server.runtime.approvals import SharedQuestion
from lsp_server.runtime.calls import answer_open_calls
from lsp_server.runtime.completion import incomplete, shortfall
from lsp_server.runtime.context import Context
from lsp_server.runtime.external import ExternalFailure
from lsp_server.runtime.loop import note_interruption
from lsp_server.runtime.loop_factory import conversation
from lsp_server.runtime.permit import Permit
from lsp_server.runtime.redo import RedoTracker
from lsp_server.runtime.services import Services
from lsp_server.runtime.verify import Verifier
from lsp_server.state.agent import AgentState
from lsp_server.state.run_result import RunResult, StopRun
from lsp_server.tools.pipes import innermost
from lsp_server.tools.tool import Tool, ToolError

log = logging.getLogger(__name__)

STOPPED = RunResult("stopped")


class Run:
    def __init__(self, member: AgentState, services: Services, dispatch: SharedQuestion | None) -> None:
        self.closing = False  # it reads no more messages
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._member = member
        self._services = services
        self._seat = Permit(member, services.slots, needs_slot=member.agent.role.casefold() != "lead")
        self.context = Context(member, services, self._seat)
        self.cover = RedoTracker(member)
        self._verifier = Verifier(self.context)
        self._dispatch = dispatch
        self._trust = services.approvals.trust(member)
        self._scope = anyio.CancelScope()
        self._stopped: RunResult | None = None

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

    def stop(self, ending: RunResult = STOPPED) -> None:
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

    async def _work(self, delegation: Sequence[Tool]) -> RunResult:
        member = self._member
        if self._trust:
            await self._trust.answer()
        if self._dispatch and (answer := await self._dispatch.answer()).decision == "deny":
            raise StopRun("denied", answer.reason or "The user denied it.")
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

    async def _wind_up(self, ending: RunResult) -> None:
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

    async def _land(self, ending: RunResult) -> str | None:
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

    def _incomplete(self, ending: RunResult) -> str | None:
        return incomplete(self._member, ending.reason, self._verifier.gap)

    def _end(self, ending: RunResult) -> None:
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

    def _failure(self, error: BaseException) -> RunResult:
        error = innermost(error)
        if isinstance(error, StopRun):
            return error.result
        if isinstance(error, (ModelError, ExternalFailure, RequestError, ToolError, OSError)):
            return RunResult("error", error=str(error))
        log.error("The agent %s failed", self._member.id, exc_info=error)
        return RunResult("error", error=f"An internal error, which the server's log shows in full: {error!r:.300}")


async def stop_all(members: Sequence[AgentState], ending: RunResult = STOPPED) -> None:
    """Returns when they and their descendants have ended."""
    while runs := [each.run for member in members for each in member.subtree() if each.run]:
        for run in runs:
            run.stop(ending)
        await asyncio.wait([run.ended for run in runs])
