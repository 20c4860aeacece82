"""One stretch of an agent's life, from becoming active to ending."""

import logging
from collections.abc import Iterable, Sequence
from typing import Protocol

import anyio
from anyio import to_thread
from attrs import evolve

from lsp_server.checks.staleness import mark_if_stale
from lsp_server.concurrency import Flag, innermost
from lsp_server.models.messages import Message, ModelError
from lsp_server.proposals.decisions import Decisions
from lsp_server.proposals.service import Proposals
from lsp_server.protocol.errors import RequestError
from lsp_server.runtime.approvals import SharedQuestion
from lsp_server.runtime.budget import TokenBudget
from lsp_server.runtime.completion import RedoTracker, incomplete
from lsp_server.runtime.context import Context
from lsp_server.runtime.external.outcome import ExternalFailure
from lsp_server.runtime.history import History
from lsp_server.runtime.loop_factory import Services, open_loop
from lsp_server.runtime.new_errors import NewErrors
from lsp_server.runtime.scheduler import Permit
from lsp_server.runtime.text_mode.loop import TextLoop
from lsp_server.runtime.verify import Baseline, Verifier
from lsp_server.runtime.widening import bar_by_rules
from lsp_server.state.agent import AgentState
from lsp_server.state.run_result import STOPPED, RunResult, StopRun
from lsp_server.tools.tool import Tool, ToolError

log = logging.getLogger(__name__)


class Work(Protocol):
    """What a run does in place of asking a model."""

    async def do(self, run: "Run") -> RunResult: ...

    async def finish(self, run: "Run", result: RunResult) -> RunResult:
        """However it went, once the agent's children have ended."""


class Runs(dict[AgentState, "Run"]):
    """Those that are under way in this process."""

    def of(self, agents: Iterable[AgentState]) -> list["Run"]:
        return [self[agent] for agent in agents if agent in self]

    async def stop(self, agents: Sequence[AgentState], result: RunResult = STOPPED) -> None:
        """Returns when they and their descendants have ended."""
        while runs := self.of(each for agent in agents for each in agent.subtree()):
            for run in runs:
                run.stop(result)
            for run in runs:
                await run.ended.wait()


class Run:
    """It is among the `runs` from its creation until it has ended."""

    def __init__(
        self,
        agent: AgentState,
        earlier: Sequence[Message],
        services: Services,
        runs: Runs,
        dispatch: SharedQuestion | None,
    ) -> None:
        self.agent = agent
        self.approved, self.ended = anyio.Event(), anyio.Event()
        self.news = Flag()  # a child has ended, or a message has come
        self.ended_children: list[AgentState] = []  # for a group to take
        self.permit = Permit(agent, services.scheduler)
        shell = services.sandbox.shell(agent.draft, agent.id, agent.tree.launch.environ)
        self.context = Context(agent, self.permit, services.approvals, shell)
        self.redo = RedoTracker(agent)
        self._services, self._runs = services, runs
        self._history = History(self.context, earlier)
        self._proposals = Proposals(agent.tree.client)
        self._group = runs.get(agent.parent) if agent.parent and agent.parent.snapshot.group else None
        self.baseline: Baseline = self._group.baseline if self._group else Baseline()
        self.verifier = Verifier(self.context, services.sandbox, self.baseline)
        self.errors = NewErrors(self.context, services.language)
        self._dispatch, self._trust = dispatch, None if self._group else services.approvals.trust(agent)
        self._scope = anyio.CancelScope()
        self._reports: str | None = None  # given before a check that sent it back to work
        self._stopped: RunResult | None = None
        runs[agent] = self
        agent.begin()
        if self._dispatch or self._trust:
            agent.enter("awaitingApproval")
        elif self._group and not self._group.approved.is_set():
            agent.enter("queued")
        else:
            self.permit.request()

    def stop(self, result: RunResult = STOPPED) -> None:
        if self.agent.phase == "working":
            self.agent.wind_up()
            self._stopped = result
            self._scope.cancel()

    def child_ended(self, child: AgentState) -> None:
        if self.agent.snapshot.group:
            self.ended_children.append(child)
            self.news.set()
        else:
            self.redo.child_ended(child)

    async def run(self, delegation: Sequence[Tool], work: Work | None) -> None:
        result = STOPPED
        try:
            with self._scope:
                await self._begin()
                result = await (work.do(self) if work else self._converse(delegation))
        except Exception as error:
            result = self._failure(error)
        self.agent.wind_up()
        result = self._stopped or result
        try:
            await self._runs.stop(self.agent.children, result if result.reason in ("budget", "restart") else STOPPED)
            result = await work.finish(self, result) if work else result
            await self._wind_up(result)
        except Exception as error:
            result = self._failure(error) if result.error is None else result
        finally:
            self._end(result)

    async def _begin(self) -> None:
        agent, context = self.agent, self.context
        if self._group:
            await self._group.approved.wait()
        if self._trust:
            await self._trust.answer()
        if self._dispatch and (answer := await self._dispatch.answer()).decision == "deny":
            raise StopRun("denied", answer.reason or "The user denied it.")
        if agent.tree.client.scope_approval != "waived":
            agent.update_progress(approved=True)
        self.approved.set()
        await self.permit.take()
        if agent.scope and not (context.writes or self._group):
            context.notice("The sandbox is read-only, so this agent can change nothing.")
        bar_by_rules(agent)

    async def check(self) -> None:
        """What would land, with no model to hear of the result."""
        await self.context.masking.refresh()
        await self.errors.conclude(may_retry=False)
        await self.verifier.check(may_retry=False, runs_commands=False)

    async def _converse(self, delegation: Sequence[Tool]) -> RunResult:
        agent, context, errors = self.agent, self.context, self.errors
        await context.masking.refresh()
        budget = TokenBudget(agent, self._stop_others)
        async with (
            context.shell.opened(),
            errors.opened(),
            open_loop(self._services, context, self._history, budget, delegation, errors) as loop,
        ):
            while True:
                result, is_answer = await loop.run(), False
                if self._reports:  # what it says of the check's failure does not replace its report
                    result = evolve(result, report="\n\n".join(filter(None, [self._reports, result.report])))
                with context.interruptible() as checking:
                    if await context.jobs.stop_all(context):
                        await self._proposals.record(agent)
                    may_retry = result.reason == "done" and loop.has_rounds_left
                    is_answer = await errors.conclude(may_retry=may_retry)
                    is_answer |= await self.verifier.check(
                        may_retry=may_retry,
                        runs_commands=agent.role.allows("bash") and not isinstance(loop, TextLoop),
                    )
                self._reports = result.report if is_answer else None
                if not (agent.progress.inbox or checking.cancelled_caught):
                    agent.wind_up()
                    return result

    def _stop_others(self, result: RunResult) -> None:
        for run in self._runs.of(self.agent.root.subtree()):
            if run is not self:
                run.stop(result)

    async def _wind_up(self, result: RunResult) -> None:
        agent, proposals = self.agent, self._proposals
        self._history.answer_open_calls()
        if result.reason == "stopped" and self._history.messages:
            self._history.note_interruption()
        await proposals.record(agent)
        for each in (*agent.children, agent):
            await proposals.refresh(each)
        await mark_if_stale(proposals, *agent.children, agent)
        self.redo.settle()
        if result.reason == "done" and agent.parent and not agent.parent.is_running:
            await self._pass_up()
        if self.verifier.may_land and result.status == "completed":
            ended = evolve(agent.snapshot, incomplete=self._incomplete(result))
            if why_not := await Decisions(agent.tree.client).apply_unseen(agent, ended):
                agent.emit("notice", f"Not applied: {why_not}", is_error=True)
        if not agent.snapshot.has_open_hunks:
            await to_thread.run_sync(self._services.sandbox.discard, agent.id)

    async def _pass_up(self) -> None:
        async with self.agent.tree.lock:
            holder = await Decisions(self.agent.tree.client).pass_up(self.agent)
        if holder is not self.agent:
            self.context.notice(f"These changes have joined the proposal of {holder.name}, which they build on.")

    def _incomplete(self, result: RunResult) -> str | None:
        if (chosen := self.agent.chosen) and result.reason == chosen.snapshot.stop_reason:
            return chosen.snapshot.incomplete or self.verifier.gap
        return incomplete(self.agent, result.reason, self.verifier.gap)

    def _end(self, result: RunResult) -> None:
        agent = self.agent
        error = result.error and self.context.masking.masker.mask(result.error)  # it may quote a program
        del self._runs[agent]
        agent.end(RunResult(result.reason, result.report or self._history.last_reply, error), self._incomplete(result))
        if agent.parent and agent.parent in self._runs:
            self._runs[agent.parent].child_ended(agent)
        self.permit.leave()
        self.ended.set()

    def _failure(self, error: BaseException) -> RunResult:
        error = innermost(error)
        if isinstance(error, StopRun):
            return error.result
        if isinstance(error, (ModelError, ExternalFailure, RequestError, ToolError, OSError)):
            return RunResult("error", error=str(error))
        log.error("The agent %s failed", self.agent.id, exc_info=error)
        return RunResult("error", error=f"An internal error, which the server's log shows in full: {error!r:.300}")
