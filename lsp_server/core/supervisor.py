"""Starts, steers, stops and closes agents, for the user and for a parent alike. The caller holds the tree."""

import logging
import secrets
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path

from anyio import to_thread
from anyio.abc import TaskGroup
from attrs import evolve

from lsp_server.core.planning import Planned, check_children, plan
from lsp_server.core.registry import Registry
from lsp_server.drafts.git import branch
from lsp_server.drafts.memory import StartingPoint
from lsp_server.models.messages import Message
from lsp_server.proposals.service import Proposals, not_chosen
from lsp_server.protocol import limits
from lsp_server.protocol.errors import InvalidState
from lsp_server.protocol.methods import PermissionsParams
from lsp_server.protocol.types import NO_USAGE, Agent, ApprovalAnswer, Batch, Event, Task
from lsp_server.runtime import routes
from lsp_server.runtime.approvals import APPROVED, SharedQuestion
from lsp_server.runtime.history import with_calls_open
from lsp_server.runtime.loop_factory import Services
from lsp_server.runtime.run import Run, Runs, Work
from lsp_server.runtime.secrets import masker_for
from lsp_server.runtime.widening import widen_and_tell
from lsp_server.state.agent import AgentState, timestamp
from lsp_server.state.client import Client
from lsp_server.state.run_result import RESTARTED
from lsp_server.state.store_writer import StoreWriter
from lsp_server.state.tree import Launch, Tree, launch_record
from lsp_server.store.records import LaunchRecord, Progress
from lsp_server.tools.tool import Tool, is_unguarded

log = logging.getLogger(__name__)

_RESUMED = "You were interrupted. Your draft is as you left it. Go on with the task."
_UNAPPROVED = Progress()
_TOGETHER = timedelta(seconds=2)


class Supervisor:
    """It owns the runs."""

    def __init__(
        self,
        services: Services,
        writer: StoreWriter,
        registry: Registry,
        tasks: TaskGroup,
        delegation_tools: Callable[["Supervisor", Run], Sequence[Tool]],
        group_work: Callable[["Supervisor", AgentState], Work],
    ) -> None:
        self.runs = Runs()
        self._services, self._writer, self._registry = services, writer, registry
        self._tasks = tasks
        self._delegation_tools, self._group_work = delegation_tools, group_work
        self._is_ending = False

    async def dispatch(
        self, client: Client, tasks: Sequence[Task], *, given: Progress = _UNAPPROVED, parent: AgentState | None = None
    ) -> list[AgentState]:
        """All or none. `given` has the approvals that they begin with."""
        start = StartingPoint.of(client.workspace.buffers.open, parent.draft if parent else None)
        start = parent.sync.memory.hand_down(start) if parent else start
        launch = parent.tree.launch if parent else Launch.of(client)
        planned = await plan(launch, tasks, parent)
        branches = {
            folder: await to_thread.run_sync(branch, folder) for folder in {p.folder for p in planned if p.scope}
        }
        new_trees = set() if parent else {each.folder for each in planned}
        launches = {folder: await to_thread.run_sync(_launch_record, client, folder) for folder in new_trees}
        shown = {(each.folder, path) for each in planned if each.scope for path in each.config.focus}
        start = await to_thread.run_sync(start.holding, shown) if shown else start
        if self._writer.failure:
            await self._writer.flush()
        self._check_room(sum(1 + len(each.members) for each in planned))
        check_children(launch, parent, planned)
        agents = [
            self._create(
                client, each, parent, launches.get(each.folder), evolve(given, branch=branches.get(each.folder))
            )
            for each in planned
        ]
        question = self._services.approvals.dispatch(agents, self.writers())
        for agent in agents:
            for each in agent.subtree():
                each.sync.memory.start = start
                self._start(each, (), question if each is agent else None)
                self._registry.add(each)
        return agents

    async def tell(
        self, client: Client, agent: AgentState, message: str, *, interrupt: bool = False, more: Sequence[str] = ()
    ) -> None:
        """`more` are globs for its scope, which the user has yet to approve."""
        if agent.snapshot.attempt and agent.parent and agent.phase != "working":
            if agent is not agent.parent.chosen:
                raise not_chosen(agent)
            agent = agent.parent
        if more and agent.is_running:
            await self.widen(agent, more)
            more = ()
        await self.deliver(client, agent, message, more)
        for run in self.runs.of([agent, *agent.children] if agent.snapshot.group else [agent]) if interrupt else ():
            run.context.interrupt()

    async def deliver(self, client: Client, agent: AgentState, message: str | None, more: Sequence[str] = ()) -> None:
        """Without a message, it gets to read its inbox."""
        while agent.phase != "working":
            if agent.is_running:
                await self.runs[agent].ended.wait()
                continue
            async with agent.tree.lock:
                if agent not in self.runs:
                    return await self.activate(client, agent, message, more=more)
        if message:
            agent.enqueue(message)
        self.runs[agent].news.set()
        return None

    async def widen(self, agent: AgentState, globs: Sequence[str]) -> None:
        """Waits for the user's approval, if that is needed."""
        if (ask := self._services.approvals.widening(agent, globs)) and (answer := await ask()).decision == "deny":
            raise InvalidState("denied", answer.reason or "The user denied it.")
        widen_and_tell(agent, globs)

    async def activate(
        self,
        client: Client,
        agent: AgentState,
        message: str | None,
        *,
        shown: str | None = None,
        resumes: bool = False,
        more: Sequence[str] = (),
        work: Work | None = None,
    ) -> None:
        """For an agent that has ended, under its tree's lock."""

        async def widened() -> ApprovalAnswer:
            try:
                await self.widen(agent, more)
            except InvalidState as refusal:
                agent.update_progress(inbox=tuple(each for each in agent.progress.inbox if each != message))
                return ApprovalAnswer("deny", str(refusal))
            dispatch = approvals.dispatch([agent], self.writers())  # its first scope may never have been approved
            return await dispatch.answer() if dispatch else APPROVED

        is_handed_over = await self.take_up(client, agent)
        await routes.check_thread(agent)
        await self._writer.flush()
        earlier = await self._writer.call(self._writer.store.messages, agent.id)
        proposals, approvals = Proposals(agent.tree.client), self._services.approvals
        await (proposals.redraft if agent.snapshot.group else proposals.resume)(agent)
        self._check_room(1)
        if resumes:
            self._writer.messages_changed(agent, earlier := with_calls_open(earlier), 0)
        if message and (earlier or not resumes):  # else its task still waits in the inbox
            agent.enqueue(message, shown=shown)
        elif shown:
            agent.emit("notice", shown)
        if more and not approvals.widening(agent, more):
            widen_and_tell(agent, more)
            more = ()
        question = SharedQuestion(self._tasks, widened) if more else approvals.dispatch([agent], self.writers())
        self._start(agent, earlier, question, work)
        for notice in agent.tree.launch.notices if is_handed_over else ():
            agent.emit("notice", notice)

    async def resume(self, client: Client, agent: AgentState) -> None:
        if agent.snapshot.attempt:
            raise InvalidState(
                "isAttempt", f"Resume the agent that {agent.name} belongs to.", id=agent.snapshot.parent_id
            )
        async with agent.tree.lock:
            if not agent.snapshot.can_resume or agent.is_running:
                raise InvalidState(
                    "notInterrupted", f"The agent {agent.name} is {agent.snapshot.state}, not interrupted."
                )
            await self.go_on(client, agent)

    async def go_on(self, client: Client, agent: AgentState) -> None:
        """Parents first, since a child's draft lies over theirs. The lock holds a parent back until all are at work."""
        for each in list(_interrupted_with(agent)):
            await self.activate(client, each, _RESUMED, shown="Resumed.", resumes=True)

    async def check_again(self, agent: AgentState, work: Work) -> None:
        await Proposals(agent.tree.client).redraft(agent)
        self._start(agent, (), None, work)

    async def move(self, client: Client, agent: AgentState, provider: str | None, model: str | None) -> None:
        async with agent.tree.lock:
            if self.runs.of(agent.subtree()):
                raise InvalidState("agentActive", f"The agent {agent.name} is at work. Stop it before you move it.")
            await self.take_up(client, agent)
            await routes.move(agent, provider, model)

    async def close(self, client: Client, agent: AgentState, *, discard: bool) -> None:
        proposals = Proposals(client)
        if (group := agent.parent) and agent is group.chosen and group.snapshot.state != "closed":
            message = f"That is the chosen attempt of {group.name}, and takes its follow-ups. Close that one instead."
            raise InvalidState("isAttempt", message, id=group.id)
        if not discard:
            await _check_nothing_is_open(proposals, agent)
        while True:
            await self.runs.stop([agent])
            async with agent.tree.lock:
                if self.runs.of(agent.subtree()):
                    continue
                if not discard:
                    await _check_nothing_is_open(proposals, agent)
                for each in [each for each in agent.subtree() if each.snapshot.state != "closed"]:
                    await proposals.give_up(each)
                    each.close()
                    await to_thread.run_sync(self._services.sandbox.discard, each.id)
                return

    def permit(self, client: Client, change: PermissionsParams) -> None:
        """An editor can also restrict the agents in its folders whose client has gone, as before a window's reload.

        An external agent's sandbox and mode are set as it starts, so it starts anew when they change.
        """

        def confinement(agent: AgentState) -> tuple[str, bool]:
            return agent.settings.sandbox_mode, is_unguarded(agent.settings)

        before = {agent: confinement(agent) for agent in self.runs if agent.role.external}
        client.permissions.choose(change)
        self._services.approvals.reconsider(client, self._registry.loaded)
        for tree in {agent.tree for agent in self.runs}:
            if client.is_editor and tree.client.has_left and tree.is_seen_by(client):
                tree.client.permissions.tighten(change)
        for agent, was in before.items():
            if confinement(agent) != was:
                self.runs[agent].context.interrupt()

    async def end(self) -> None:
        """The process is about to exit."""
        self._is_ending = True
        await self.runs.stop(list(self.runs), RESTARTED)

    def writers(self) -> list[AgentState]:
        return [agent for agent in self.runs if agent.scope]

    async def take_up(self, client: Client, agent: AgentState) -> bool:
        """A tree at rest goes to the client that wakes it. One at work stays with its own."""
        if agent.snapshot.state == "closed":
            raise InvalidState("closed", f"The agent {agent.name} is closed. Start a new one.")
        if is_at_rest := not self.runs.of(agent.root.subtree()):
            agent.tree.hand_to(client)
        await agent.tree.launch.settings.load(agent.tree.folder)
        return is_at_rest

    async def refusals(self, agents: Sequence[AgentState]) -> list[Event]:
        """Of these and their descendants. The store has those from before a restart too."""
        await self._writer.flush()
        ids = [each.id for agent in agents for each in agent.subtree()]
        return await self._writer.call(self._writer.store.refusals, ids)

    def _check_room(self, more: int) -> None:
        if self._is_ending:
            raise InvalidState("shuttingDown", "The server is shutting down.")
        if len(self.runs) + more > (most := limits.ACTIVE_AGENTS):
            raise InvalidState("limit", f"That is past the limit of {most:,} queued or active agents.", limit=most)

    def _create(
        self,
        client: Client,
        planned: Planned,
        parent: AgentState | None,
        launch: LaunchRecord | None,
        progress: Progress,
        attempt: int | None = None,
    ) -> AgentState:
        agent_id, now = f"a{secrets.token_hex(5)}", timestamp()
        tree = parent.tree if parent else Tree(agent_id, planned.folder, client, launch)
        tree.owned, external = True, planned.role.external
        snapshot = Agent(
            id=agent_id,
            parent_id=parent.id if parent else None,
            name=planned.name,
            role=planned.role.name,
            prompt=planned.task.prompt,
            state="queued",
            activity=None,
            model=planned.model.id if planned.model else external.model if external else None,
            effort=planned.model.effort if planned.model else None,
            scope=planned.scope,
            rounds=0,
            created_at=now,
            updated_at=now,
            usage=NO_USAGE,
            tree_usage=NO_USAGE,
            result=None,
            error=None,
            stop_reason=None,
            proposal=None,
            workspace_folder=client.workspace.uri_of(planned.folder),
            group=planned.group,
            attempt=attempt,
            batch=Batch(len(planned.members), 0, 0) if planned.group == "each" else None,
        )
        agent = AgentState(tree, parent, snapshot, planned.config, progress, self._writer)
        if planned.group:
            agent.emit("message", planned.initial_prompt, role="user")
        else:
            agent.enqueue(planned.initial_prompt)
        for number, member in enumerate(planned.members, 1):
            own = Progress(branch=progress.branch)
            self._create(client, member, agent, None, own, number if planned.group == "attempts" else None)
        return agent

    def _start(
        self, agent: AgentState, earlier: Sequence[Message], question: SharedQuestion | None, work: Work | None = None
    ) -> None:
        async def run_and_let_go() -> None:
            try:
                await run.run(self._delegation_tools(self, run), work)
            finally:
                self._registry.let_go(agent.tree)

        log.info(
            "Agent %s begins, as %r on %r, in %s", agent.id, agent.role.name, agent.snapshot.model, agent.tree.folder
        )
        agent.tree.holds += 1
        work = self._group_work(self, agent) if agent.snapshot.group and not work else work
        run = Run(agent, earlier, self._services, self.runs, question)
        self._tasks.start_soon(run_and_let_go)


def _interrupted_with(agent: AgentState) -> Iterator[AgentState]:
    """Not a child that was stopped earlier, on purpose. A group wakes its members itself."""
    yield agent
    for child in () if agent.snapshot.group else agent.children:
        ends = [datetime.fromisoformat(each.snapshot.ended_at or each.snapshot.updated_at) for each in (agent, child)]
        is_alike = child.snapshot.stop_reason == "restart" or abs(ends[0] - ends[1]) < _TOGETHER
        if child.snapshot.state == "interrupted" and not child.is_running and is_alike:
            yield from _interrupted_with(child)


def _launch_record(client: Client, folder: Path) -> LaunchRecord:
    """Blocks."""
    settings = client.settings.catalogs[folder].loaded.settings
    return launch_record(client, settings, masker_for(client.workspace.view(folder), settings, client.environ))


async def _check_nothing_is_open(proposals: Proposals, agent: AgentState) -> None:
    for each in agent.subtree():
        _, _, summary = await proposals.assess(each)
        if (
            each.snapshot.state != "closed"
            and not (each.snapshot.attempt or each.unchosen_attempt)
            and summary
            and summary.state in ("pending", "conflicted")
        ):
            advice = "Apply or reject it, or close with discard: true."
            message = f"The agent {each.name} has an open proposal. {advice}"
            raise InvalidState("openProposal", message, id=each.id, name=each.name)
