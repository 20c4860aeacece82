"""Finds agents, in memory or in the store, and claims their trees from other processes."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

import anyio
from anyio import to_thread

from lsp_server.core.ranking import rank
from lsp_server.protocol.errors import BadParams, InvalidState
from lsp_server.protocol.types import Agent, AgentStatus, Event, RankedAttempt
from lsp_server.state.agent import AgentState
from lsp_server.state.client import Client
from lsp_server.state.run_result import RESTARTED
from lsp_server.state.store_writer import StoreWriter, tell_of
from lsp_server.state.tree import Tree
from lsp_server.store.database import StoreError
from lsp_server.store.store import StoredTree

_POLL_SECONDS = 0.5


class Registry:
    """A tree stays in memory for as long as something refers to one of its agents."""

    def __init__(self, writer: StoreWriter) -> None:
        self.loaded: WeakValueDictionary[str, AgentState] = WeakValueDictionary()
        self._writer = writer
        self._store = writer.store
        self._recovering = anyio.Lock(fast_acquire=True)  # between a claim and its commit, an orphan shows as running

    def add(self, agent: AgentState) -> None:
        self.loaded[agent.id] = agent
        self._writer.created(agent)

    async def find(self, agent_id: str, client: Client) -> AgentState:
        """For reading. An agent whose process has gone is interrupted first."""
        if (agent := self.loaded.get(agent_id)) and agent.tree.owned:
            return agent
        agent, orphaned = await self._load(agent_id, client, claim=False)
        if orphaned:
            async with self._recovering:
                await self._take_up([agent_id], client)
        return agent

    @asynccontextmanager
    async def holding(self, agent_id: str, client: Client) -> AsyncIterator[AgentState]:
        """For changing. Raises InvalidState while another process has the tree."""
        agent = self.loaded.get(agent_id)
        if agent and agent.tree.owned:
            agent.tree.holds += 1
        else:
            with anyio.CancelScope(shield=True):
                agent, _ = await self._load(agent_id, client, claim=True)
        assert agent
        try:
            yield agent
        finally:
            self.let_go(agent.tree)

    def let_go(self, tree: Tree) -> None:
        tree.holds -= 1
        if not tree.holds:
            self._writer.release(tree)

    async def agents(self, client: Client, states: Sequence[AgentStatus], limit: int | None) -> list[Agent]:
        await self._recover(client)
        stored = await self._writer.call(self._store.agents, client.folders, states, limit)
        if not (unsaved := self._writer.unsaved_agents(client)):
            return stored
        merged = [agent for agent in {a.id: a for a in (*stored, *unsaved)}.values() if agent.state in states]
        return merged if limit is None else merged[max(len(merged) - limit, 0) :]

    async def undecided(self, client: Client) -> list[AgentState]:
        return [
            await self.find(each, client) for each in await self._writer.call(self._store.undecided, client.folders)
        ]

    async def unsaved(self, client: Client) -> list[AgentState]:
        return [await self.find(each, client) for each in await self._writer.call(self._store.unsaved, client.folders)]

    async def events(self, agent_id: str, client: Client, after: int, follow: bool | None) -> list[Event]:
        agent = await self.find(agent_id, client)
        await self._writer.settle()
        async with self._writer.lock:
            events = await self._writer.call(self._store.events, agent_id, after)
            if follow:
                client.followed[agent_id] = events[-1].seq if events else min(after, agent.last_seq)
            elif follow is not None:
                client.followed.pop(agent_id, None)
        return events

    async def watch_other_processes(self, client: Client) -> None:
        """Only the store tells of their agents."""
        clock: int | None = None
        while True:
            with client.reporting("Following other windows"), suppress(StoreError):  # a request reports that
                await self._recover(client)
                async with self._writer.lock:
                    now, changed = await self._writer.call(self._store.changed_elsewhere, client.folders, clock)
                    if now != clock:
                        await self._catch_up(client)
                    clock = now
                    for agent in changed:
                        tell_of(client, agent)
            await anyio.sleep(_POLL_SECONDS)

    async def _recover(self, client: Client) -> None:
        async with self._recovering:
            await self._take_up(await self._writer.call(self._store.orphans, client.folders), client)

    async def _take_up(self, orphans: Sequence[str], client: Client) -> None:
        for agent_id in orphans:
            with suppress(InvalidState):  # another process got there first
                async with self.holding(agent_id, client):
                    pass
        if orphans:
            await self._writer.settle()

    async def _catch_up(self, client: Client) -> None:
        for agent_id, last in list(client.followed.items()):
            agent = self.loaded.get(agent_id)
            if not (agent and agent.tree.owned and agent.last_seq == last):
                for event in await self._writer.call(self._store.events, agent_id, last):
                    client.forward(event)

    async def _load(self, agent_id: str, client: Client, *, claim: bool) -> tuple[AgentState, bool]:
        async with self._writer.lock:
            agent = self.loaded.get(agent_id)
            if agent and agent.tree.owned:
                agent.tree.holds += claim
                return agent, False
            known = {agent.tree.id: agent.tree.clock} if agent else {}
            stored = None
            if agent_id.isascii():
                stored = await self._writer.call(self._store.tree_of, agent_id, known, claim=claim)
            if stored is None:
                raise BadParams("unknownAgent", f"There is no agent with the id {agent_id!r:.100}.", id=agent_id[:100])
            root = self._take_in(stored, client)
            abandoned = [each for each in root.subtree() if each.snapshot.active and not stored.owned_elsewhere]
            if claim:
                rankings = {each: await _ranking_so_far(each) for each in abandoned}
                root.tree.owned, root.tree.holds = True, root.tree.holds + 1
                for each in abandoned:
                    _propose_best(each, rankings[each])
                    each.end(RESTARTED)
            return self.loaded[agent_id], bool(abandoned)

    def _take_in(self, stored: StoredTree, client: Client) -> AgentState:
        """Gives its root."""
        root = self.loaded.get(stored.id)
        tree = root.tree if root else Tree(stored.id, stored.folder, client, stored.launch)
        tree.clock = stored.changed
        for each in stored.agents or ():
            if agent := self.loaded.get(each.agent.id):
                agent.reload(each.agent, each.progress, each.last_seq)
            else:
                parent = self.loaded[each.agent.parent_id] if each.agent.parent_id else None
                agent = AgentState(tree, parent, each.agent, each.config, each.progress, self._writer, each.last_seq)
                self.loaded[agent.id] = agent
                root = root or agent
        assert root
        return root


async def _ranking_so_far(agent: AgentState) -> tuple[RankedAttempt, ...]:
    """Of attempts that were cut off before one was chosen."""
    if agent.chosen or not any(each.snapshot.attempt and each.progress.hunk_set.open for each in agent.children):
        return ()
    return await to_thread.run_sync(rank, agent.children, agent.draft.parent)


def _propose_best(agent: AgentState, ranking: tuple[RankedAttempt, ...]) -> None:
    if ranking:
        agent.set_ranking(ranking)
        agent.choose(next(each for each in agent.children if each.id == ranking[0].id))
    elif (chosen := agent.chosen) and chosen.progress.hunk_set.revision > agent.progress.hunk_set.revision:
        agent.choose(chosen)  # a follow-up was cut off
