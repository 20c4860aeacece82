"""The `agent/` and `approval/` methods."""

from collections.abc import Sequence

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup
from attrs import evolve

from lsp_server.concurrency import first_of
from lsp_server.core.check_watcher import CheckWatcher
from lsp_server.core.core import Core
from lsp_server.core.groups.attempts import choose
from lsp_server.core.planning import check_command, check_message
from lsp_server.core.proposal_watcher import ProposalWatcher
from lsp_server.proposals.service import Proposals, not_chosen
from lsp_server.protocol import methods as m
from lsp_server.protocol.errors import BadParams, InvalidState
from lsp_server.protocol.types import UNCLOSED_STATES, Agent, ApprovalAnswer
from lsp_server.runtime.widening import check_widening, widen_and_tell
from lsp_server.state.agent import AgentState
from lsp_server.state.client import Client, ScopeApproval
from lsp_server.state.run_result import RunResult
from lsp_server.store.database import StoreError
from lsp_server.store.records import Progress

_POLL_SECONDS = 0.2  # of the store, for an agent of another process


class AgentsApi:
    def __init__(
        self, core: Core, client: Client, watcher: ProposalWatcher, checks: CheckWatcher, tasks: TaskGroup
    ) -> None:
        self._tasks = tasks
        self._core, self._client, self._watcher, self._checks = core, client, watcher, checks
        self._registry, self._supervisor = core.registry, core.supervisor

    def follow_own_trees(self, scope_approval: ScopeApproval) -> None:
        """From now on it gets every event of the trees that work for it, and their scopes are approved like this."""
        self._client.follows_its_trees, self._client.scope_approval = True, scope_approval

    def watch_other_processes(self) -> None:
        """From now on it also hears of the agents that work in another process."""
        self._tasks.start_soon(self._registry.watch_other_processes, self._client)

    async def spawn(self, params: m.SpawnParams) -> Agent:
        return (await self.dispatch(m.DispatchParams((params,), params.approved, params.approved_children))).agents[0]

    async def dispatch(self, params: m.DispatchParams) -> m.AgentList:
        if params.approved_children and not params.approved:
            raise BadParams("invalidParams", "approvedChildren needs approved.")
        given = Progress(bool(params.approved), approves_children=bool(params.approved_children))
        agents = await self._supervisor.dispatch(self._client, params.tasks, given=given)
        snapshots = tuple(agent.snapshot for agent in agents)
        try:
            await self._core.writer.flush()
        except StoreError as failure:  # the client hears of a refusal, so they must not go on if the store recovers
            await self._supervisor.runs.stop(agents, RunResult("error", error=str(failure)))
            raise
        return m.AgentList(snapshots)

    async def list(self, params: m.ListParams) -> m.AgentList:
        if (params.limit or 0) < 0:
            raise BadParams("invalidParams", "limit is negative.")
        await self._watcher.settle_unsaved()
        states = UNCLOSED_STATES if params.states is None else tuple(set(params.states))
        limit = None if params.limit is None else min(params.limit, 2**31)
        words = (params.search or "").split()
        agents = await self._registry.agents(self._client, states, None if words else limit)
        if words:
            agents = await to_thread.run_sync(self._core.writer.store.search, agents, words, limit)
        return m.AgentList(await self._checks.as_of_now(agents))

    async def family(self, agent_id: str) -> Sequence[Agent]:
        """The agent and its descendants."""
        return [agent.snapshot for agent in (await self._registry.find(agent_id, self._client)).subtree()]

    async def wait(self, params: m.WaitParams) -> m.WaitResult:
        if (params.timeout_ms or 0) < 0:
            raise BadParams("invalidParams", "timeoutMs is negative.")
        deadline = anyio.current_time() + min(2**40 if params.timeout_ms is None else params.timeout_ms, 2**40) / 1000
        while True:
            found = {each: await self._registry.find(each, self._client) for each in dict.fromkeys(params.ids)}
            active = [agent for agent in found.values() if agent.snapshot.active]
            is_over = not active or (params.mode == "any" and len(active) < len(found))
            if is_over or anyio.current_time() >= deadline:
                agents = await self._checks.as_of_now([found[each].snapshot for each in params.ids])
                await self._core.writer.settle()
                return m.WaitResult(agents, not is_over)
            with anyio.move_on_at(deadline):
                if len(runs := self._supervisor.runs.of(active)) < len(active):
                    await anyio.sleep(_POLL_SECONDS)
                elif params.mode == "any":
                    await first_of(*(run.ended.wait for run in runs))
                else:
                    await runs[-1].ended.wait()

    async def transcript(self, params: m.TranscriptParams) -> m.Transcript:
        after = min(max(params.after or 0, 0), 2**53)
        return m.Transcript(tuple(await self._registry.events(params.id, self._client, after, params.follow)))

    async def steer(self, params: m.SteerParams) -> Agent:
        check_message(params.message, "message")
        async with self._registry.holding(params.id, self._client) as agent:
            asked = (each for each in self._core.questions.seen_by(self._client) if each.kind == "question")
            question = next((each for each in asked if each.agent_id == agent.id), None)
            more = await self._change_terms(agent, params)
            if question and not more:
                self._core.questions.answer(question.id, ApprovalAnswer("approve", params.message))
            else:
                await self._supervisor.tell(
                    self._client, agent, params.message, interrupt=bool(params.interrupt), more=more
                )
        return await self._saved(agent)

    async def _change_terms(self, agent: AgentState, params: m.SteerParams) -> Sequence[str]:
        """Gives the globs that still need approval."""
        more = [glob for glob in params.scope or () if glob not in (agent.scope or ())]
        if not more and params.verify is None:
            return ()
        if agent.snapshot.attempt:
            raise not_chosen(agent)
        check_command(params.verify)
        await self._supervisor.take_up(self._client, agent)
        if more:
            check_widening(agent, more)
        if params.verify is not None and params.verify != agent.verify:
            for each in (agent, *(child for child in agent.children if child.snapshot.attempt)):
                note = (
                    f"Your change is now checked with `{params.verify}`." if params.verify else "It has no check now."
                )
                notes = () if each.snapshot.batch else (*each.progress.notes, note)
                each.update_progress(verify=params.verify, notes=notes)
                each.set_proposal(each.snapshot.proposal and evolve(each.snapshot.proposal, verification=None))
        if more and params.approved:
            widen_and_tell(agent, more)
        return () if params.approved else more

    async def choose(self, params: m.ChooseParams) -> Agent:
        async with self._registry.holding(params.id, self._client) as agent, agent.tree.lock:
            await choose(Proposals(self._client), agent, params.attempt)
            self._watcher.watch(agent)
        return await self._saved(agent)

    async def resume(self, params: m.IdParams) -> Agent:
        async with self._registry.holding(params.id, self._client) as agent:
            await self._supervisor.resume(self._client, agent)
        return await self._saved(agent)

    async def follow(self, agent_id: str) -> m.Transcript:
        """Gives the events of an agent and its descendants so far. Later ones are sent, and some may be in both."""
        agent = await self._registry.find(agent_id, self._client)
        self._client.followed_trees.add(agent.tree.id)
        events = [
            event
            for each in list(agent.subtree())
            for event in await self._registry.events(each.id, self._client, 0, True)
        ]
        return m.Transcript(tuple(sorted(events, key=lambda event: event.at)))

    async def is_at_work_here(self, agent_id: str) -> bool:
        return (await self._registry.find(agent_id, self._client)).is_running

    async def move(self, params: m.MoveParams) -> Agent:
        async with self._registry.holding(params.id, self._client) as agent:
            await self._supervisor.move(self._client, agent, params.provider, params.model)
        return await self._saved(agent)

    async def stop(self, params: m.IdParams) -> Agent:
        async with self._registry.holding(params.id, self._client) as agent:
            await self._supervisor.runs.stop([agent])
        return await self._saved(agent)

    async def close(self, params: m.CloseParams) -> Agent:
        async with self._registry.holding(params.id, self._client) as agent:
            await self._supervisor.close(self._client, agent, discard=bool(params.discard))
        return await self._saved(agent)

    async def prune(self) -> None:
        """Removes what was closed long ago."""
        await self._core.prune()

    async def approvals(self, params: m.ApprovalListParams) -> m.ApprovalList:
        if params.ask_again:
            self._core.questions.ask_again(self._client)
        return m.ApprovalList(tuple(self._core.questions.seen_by(self._client)))

    async def answer(self, params: m.AnswerParams) -> m.ApprovalList:
        if all(approval.id != params.id for approval in self._core.questions.seen_by(self._client)):
            raise InvalidState("unknownApproval", "That question is no longer open.")
        self._core.questions.answer(params.id, ApprovalAnswer(params.decision, params.reason))
        return await self.approvals(m.ApprovalListParams())

    async def _saved(self, agent: AgentState) -> Agent:
        snapshot = agent.snapshot
        await self._core.writer.settle()
        return snapshot
