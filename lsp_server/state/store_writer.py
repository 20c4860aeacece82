"""Writes every change to the store, many in one commit, and only then tells the client of it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import ParamSpec, TypeVar

from attrs import Factory, define

from lsp_server.models.messages import Message
from lsp_server.protocol.types import Agent, Event
from lsp_server.state.agent import AgentState, Tree
from lsp_server.state.editor import Editor
from lsp_server.store.database import StoreError
from lsp_server.store.store import Batch, Store

P = ParamSpec("P")
T = TypeVar("T")

_RETRY_SECONDS = 2


@define
class _Unsaved:
    trees: dict[Tree, None] = Factory(dict)
    agents: dict[AgentState, None] = Factory(dict)
    created: dict[AgentState, None] = Factory(dict)
    works: dict[AgentState, None] = Factory(dict)
    messages: dict[AgentState, tuple[int, list[Message]]] = Factory(dict)
    events: list[tuple[AgentState, Event]] = Factory(list)

    def then(self, later: "_Unsaved") -> "_Unsaved":
        rewritten = {member: (0, messages) for member, (_, messages) in (self.messages | later.messages).items()}
        return _Unsaved(
            self.trees | later.trees,
            self.agents | later.agents,
            self.created | later.created,
            self.works | later.works,
            rewritten,
            self.events + later.events,
        )

    def batch(self, released: list[Tree]) -> Batch:
        return Batch(
            trees={tree.id: tree.folder for tree in self.trees},
            agents=[(member.tree.id, member.agent, member.work.hunk_set.has_unsaved) for member in self.agents],
            setups={member.id: member.setup for member in self.created},
            works={member.id: member.work for member in self.works},
            messages={member.id: (first, each[first:]) for member, (first, each) in self.messages.items()},
            events=[event for _, event in self.events],
            released=[tree.id for tree in released],
        )


class StoreWriter:
    def __init__(self, store: Store, editor: Editor) -> None:
        self.store = store
        self.lock = asyncio.Lock()  # while it is held, no commit is under way
        self.followed: dict[str, int] = {}  # the last `seq` that the client has of each
        self.follows_all = False
        self.failure: StoreError | None = None
        self.listeners: list[Callable[[AgentState], None]] = []
        self._editor = editor
        self._unsaved = _Unsaved()
        self._idle: set[Tree] = set()
        self._news: list[tuple[AgentState, Agent]] = []
        self._latest: dict[AgentState, int] = {}  # its place in the news
        self._told = 0  # unsaved events that the client has all the same, since the store failed
        self._due = asyncio.Event()
        self._next: asyncio.Future[None] | None = None
        self._under_way: asyncio.Future[None] | None = None
        self._threads = ThreadPoolExecutor(3, "store")  # its own, so that busy tools never hold up a commit

    async def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, partial(function, *args, **kwargs))

    def created(self, member: AgentState) -> None:
        self._unsaved.created[member] = None
        self.work_changed(member)
        self.agent_changed(member)

    def agent_changed(self, member: AgentState) -> None:
        self._touch(member).agents[member] = None
        place = self._latest.get(member)
        if place is not None and self._news[place][1].state == member.agent.state:
            self._news[place] = member, member.agent
        else:
            self._latest[member] = len(self._news)
            self._news.append((member, member.agent))
        for listener in self.listeners:
            listener(member)

    def work_changed(self, member: AgentState) -> None:
        self._touch(member).works[member] = None
        if not member.agent.active:
            self._unsaved.agents[member] = None  # its row says whether only a buffer holds a hunk

    def messages_changed(self, member: AgentState, first: int) -> None:
        known = self._touch(member).messages.get(member)
        self._unsaved.messages[member] = min(first, known[0]) if known else first, member.messages

    def happened(self, member: AgentState, event: Event) -> None:
        self._touch(member).events.append((member, event))

    def release(self, tree: Tree) -> None:
        """Lets other processes have it, with the next commit, unless it is held again by then."""
        self._idle.add(tree)
        self._wake()

    def unsaved_agents(self) -> list[Agent]:
        return [member.agent for member in self._unsaved.agents] if self.failure else []

    async def flush(self) -> None:
        """Returns once all that was noted is on disk. Raises StoreError."""
        if self.failure:
            self._wake()
        if commit := self._next or self._under_way:
            await asyncio.shield(commit)
        if self.failure:
            raise StoreError(self.failure.reason, str(self.failure))

    async def settle(self) -> None:
        """As `flush`, for an answer that is worth giving even if the store fails."""
        with suppress(StoreError):
            await self.flush()

    async def keep(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_SECONDS if self.failure else None):
                    await self._due.wait()
            async with self.lock:
                await self._commit()

    def forward(self, event: Event) -> None:
        """An event out of turn is left for whoever next reads the store."""
        if self.follows_all or self.followed.get(event.agent_id) == event.seq - 1:
            self.followed[event.agent_id] = event.seq
            self._editor.event(event)

    def _touch(self, member: AgentState) -> _Unsaved:
        self._unsaved.trees[member.tree] = None
        self._wake()
        return self._unsaved

    def _wake(self) -> None:
        self._next = self._next or asyncio.get_running_loop().create_future()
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
        except StoreError as failure:
            self._keep_for_later(failure, unsaved, released)
        else:
            self.failure = None
            for tree in unsaved.trees:
                tree.clock = clock
        for _, event in events:
            self.forward(event)
        for _, agent in news:
            self._editor.agent_changed(agent)
        if self._under_way:
            self._under_way.set_result(None)
            self._under_way = None

    def _keep_for_later(self, failure: StoreError, unsaved: _Unsaved, released: list[Tree]) -> None:
        if not self.failure:
            self._editor.tell(f"{failure} Work since then is kept in memory only, until it can be saved.")
        self.failure, self._told = failure, len(unsaved.events)
        self._unsaved = unsaved.then(self._unsaved)
        for tree in released:
            tree.owned = True
        self._idle.update(released)
