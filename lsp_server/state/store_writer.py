"""Writes every change to the store, many in one commit, and only then tells the clients of it."""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import ParamSpec, TypeVar

import anyio
from anyio import to_thread
from attrs import Factory, define

from lsp_server.concurrency import Flag
from lsp_server.models.messages import Message
from lsp_server.protocol.types import Agent, Event
from lsp_server.state.agent import AgentState
from lsp_server.state.client import Client
from lsp_server.state.events import AgentStored, AgentTouched
from lsp_server.state.tree import Tree
from lsp_server.store.database import StoreError
from lsp_server.store.store import Batch, Store

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

_RETRY_SECONDS = 2
_DELTA_SECONDS = 0.05


@define
class _Unsaved:
    trees: dict[Tree, None] = Factory(dict)
    agents: dict[AgentState, None] = Factory(dict)
    created: dict[AgentState, None] = Factory(dict)
    progress: dict[AgentState, None] = Factory(dict)
    messages: dict[AgentState, tuple[int, Sequence[Message]]] = Factory(dict)
    events: list[tuple[Tree, Event]] = Factory(list)

    def then(self, later: "_Unsaved") -> "_Unsaved":
        rewritten = {agent: (0, messages) for agent, (_, messages) in (self.messages | later.messages).items()}
        return _Unsaved(
            self.trees | later.trees,
            self.agents | later.agents,
            self.created | later.created,
            self.progress | later.progress,
            rewritten,
            self.events + later.events,
        )

    def batch(self, released: list[Tree]) -> Batch:
        return Batch(
            trees={tree.id: tree.folder for tree in self.trees},
            launches={agent.id: agent.tree.record for agent in self.created if agent.tree.record and not agent.parent},
            agents=[(agent.tree.id, agent.snapshot, agent.progress.hunk_set.has_unsaved) for agent in self.agents],
            configs={agent.id: agent.config for agent in self.created},
            progress={agent.id: agent.progress for agent in self.progress},
            messages={agent.id: (first, each[first:]) for agent, (first, each) in self.messages.items()},
            events=[event for _, event in self.events],
            released=[tree.id for tree in released],
        )


class StoreWriter:
    """The `ChangeSink` of every agent. While the store fails, it keeps the changes and tries again."""

    def __init__(self, store: Store, clients: Collection[Client]) -> None:
        self.store = store
        self.lock = anyio.Lock(fast_acquire=True)  # while it is held, no commit is under way
        self.failure: StoreError | None = None
        self._clients = clients
        self._unsaved = _Unsaved()
        self._idle: set[Tree] = set()
        self._news: list[tuple[Tree, Agent]] = []
        self._latest: dict[AgentState, int] = {}  # its place in the news
        self._told = 0  # unsaved events that the clients have all the same, since the store failed
        self._streaming: list[AgentState] = []
        self._due, self._deltas_due = Flag(), Flag()
        self._next: anyio.Event | None = None
        self._under_way: anyio.Event | None = None
        self._threads = anyio.CapacityLimiter(3)  # its own, so that busy tools never hold up a commit

    async def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await to_thread.run_sync(
            partial(function, *args, **kwargs), abandon_on_cancel=True, limiter=self._threads
        )

    def created(self, agent: AgentState) -> None:
        self._unsaved.created[agent] = None
        self.progress_changed(agent)
        self.agent_changed(agent)

    def agent_changed(self, agent: AgentState) -> None:
        self._touch(agent).agents[agent] = None
        place, snapshot = self._latest.get(agent), agent.snapshot
        if place is not None and self._news[place][1].state == snapshot.state:
            self._news[place] = agent.tree, snapshot
        else:
            self._latest[agent] = len(self._news)
            self._news.append((agent.tree, snapshot))
        if snapshot.proposal or not snapshot.active:
            for client in self._seeing(agent.tree):
                client.workspace.events.publish(AgentTouched(agent.id))

    def progress_changed(self, agent: AgentState) -> None:
        self._touch(agent).progress[agent] = None
        if not agent.snapshot.active:
            self._unsaved.agents[agent] = None  # its row says whether only a buffer holds a hunk

    def messages_changed(self, agent: AgentState, messages: Sequence[Message], first: int) -> None:
        known = self._touch(agent).messages.get(agent)
        self._unsaved.messages[agent] = min(first, known[0]) if known else first, messages

    def event_added(self, agent: AgentState, event: Event) -> None:
        self._touch(agent).events.append((agent.tree, event))

    def delta_begun(self, agent: AgentState) -> None:
        self._streaming.append(agent)
        self._deltas_due.set()

    def release(self, tree: Tree) -> None:
        """Lets other processes have it, with the next commit, unless it is held again by then."""
        self._idle.add(tree)
        self._wake()

    def unsaved_agents(self, client: Client) -> list[Agent]:
        return (
            [agent.snapshot for agent in self._unsaved.agents if agent.tree.is_seen_by(client)] if self.failure else []
        )

    async def flush(self) -> None:
        if self.failure:
            self._wake()
        if commit := self._next or self._under_way:
            await commit.wait()
        if self.failure:
            raise StoreError(self.failure.reason, str(self.failure))

    async def settle(self) -> None:
        """As `flush`, for an answer that is worth giving even if the store fails."""
        with suppress(StoreError):
            await self.flush()

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._end_deltas)
            while True:
                with anyio.move_on_after(_RETRY_SECONDS if self.failure else None):
                    await self._due.wait()
                async with self.lock:
                    await self._commit()

    async def _end_deltas(self) -> None:
        """Of all agents at once, so that they share a commit."""
        while True:
            await self._deltas_due.wait()
            await anyio.sleep(_DELTA_SECONDS)
            self._deltas_due.clear()
            while self._streaming:
                self._streaming.pop().end_delta()

    def _seeing(self, tree: Tree) -> list[Client]:
        return [client for client in self._clients if tree.is_seen_by(client)]

    def _touch(self, agent: AgentState) -> _Unsaved:
        self._unsaved.trees[agent.tree] = None
        self._wake()
        return self._unsaved

    def _wake(self) -> None:
        if self._next is None:
            self._next = anyio.Event()
            self._due.set()

    async def _commit(self) -> None:
        self._due.clear()
        self._under_way, self._next = self._next, None
        unsaved, self._unsaved = self._unsaved, _Unsaved()
        news, self._news, self._latest = self._news, [], {}
        released, self._idle = [tree for tree in self._idle if tree.owned and not tree.holds], set()
        for tree in released:
            tree.owned = False
        events, self._told = unsaved.events[self._told :], 0
        try:
            clock = await self.call(self.store.write, unsaved.batch(released))
        except Exception as error:
            self._keep_for_later(error, unsaved, released)
        else:
            self.failure = None
            for tree in unsaved.trees:
                tree.clock = clock
        for client in self._clients:
            for tree, event in events:
                is_its_own = tree.client is client and client.follows_its_trees
                client.forward(event, is_of_its_trees=is_its_own or tree.id in client.followed_trees)
        for tree, agent in news:
            for client in self._seeing(tree):
                tell_of(client, agent)
        if self._under_way:
            self._under_way.set()
            self._under_way = None

    def _keep_for_later(self, error: Exception, unsaved: _Unsaved, released: list[Tree]) -> None:
        ours = StoreError(
            "internal", f"Saving failed with an internal error, which the log shows in full: {error!r:.200}"
        )
        failure = error if isinstance(error, StoreError) else ours
        if not self.failure:
            log.log(logging.ERROR if failure is ours else logging.INFO, "A commit failed", exc_info=error)
            for client in self._clients:
                client.editor.tell(f"{failure} Work since then is kept in memory only, until it can be saved.")
        self.failure, self._told = failure, len(unsaved.events)
        self._unsaved = unsaved.then(self._unsaved)
        for tree in released:
            tree.owned = True
        self._idle.update(released)


def tell_of(client: Client, agent: Agent) -> None:
    client.editor.agent_changed(agent)
    with client.reporting("Showing an agent"):
        client.workspace.events.publish(AgentStored(agent))
