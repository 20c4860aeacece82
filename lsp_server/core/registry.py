"""Finds agents, in memory or in the store, and claims their trees from other processes."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

import anyio

from lsp_server.protocol.errors import BadParams, InvalidState
from lsp_server.protocol.types import Agent, AgentStatus, Event
from lsp_server.state.agent import AgentState, Tree
from lsp_server.state.editor import Editor
from lsp_server.state.store_writer import StoreWriter
from lsp_server.state.workspace import Workspace
from lsp_server.store.database import StoreError
from lsp_server.store.store import StoredTree

_POLL_SECONDS = 0.5


class Registry:
    def __init__(self, journal: StoreWriter, workspace: Workspace, editor: Editor) -> None:
        self._journal = journal
        self._store = journal.store
        self._workspace = workspace
        self._editor = editor
        self._members: WeakValueDictionary[str, AgentState] = WeakValueDictionary()
        self._recovering = asyncio.Lock()  # between a claim and its commit, the store shows an orphan as running

    def add(self, member: AgentState) -> None:
        self._members[member.id] = member
        self._journal.created(member)

    async def find(self, agent_id: str) -> AgentState:
        """For reading. An agent whose process has gone is interrupted first."""
        if (member := self._members.get(agent_id)) and member.tree.owned:
            return member
        member, orphaned = await self._load(agent_id, claim=False)
        if orphaned:
            async with self._recovering:
                await self._take_up([agent_id])
        return member

    @asynccontextmanager
    async def holding(self, agent_id: str) -> AsyncIterator[AgentState]:
        """For changing. Raises InvalidState while another process has the tree."""
        member = self._members.get(agent_id)
        if member and member.tree.owned:
            member.tree.holds += 1
        else:
            with anyio.CancelScope(shield=True):
                member, _ = await self._load(agent_id, claim=True)
        assert member
        try:
            yield member
        finally:
            self.let_go(member.tree)

    def let_go(self, tree: Tree) -> None:
        tree.holds -= 1
        if not tree.holds:
            self._journal.release(tree)

    async def agents(self, states: Sequence[AgentStatus], limit: int | None) -> list[Agent]:
        await self.recover()
        stored = await self._journal.call(self._store.agents, list(self._workspace.folders), states, limit)
        if not (unsaved := self._journal.unsaved_agents()):
            return stored
        merged = [agent for agent in {a.id: a for a in (*stored, *unsaved)}.values() if agent.state in states]
        return merged if limit is None else merged[max(len(merged) - limit, 0) :]

    async def events(self, agent_id: str, after: int, follow: bool | None) -> list[Event]:
        await self.find(agent_id)
        await self._journal.settle()
        async with self._journal.lock:
            events = await self._journal.call(self._store.events, agent_id, after)
            if follow:
                self._journal.followed[agent_id] = events[-1].seq if events else min(after, self._last_seq(agent_id))
            elif follow is not None:
                self._journal.followed.pop(agent_id, None)
        return events

    async def recover(self) -> None:
        async with self._recovering:
            await self._take_up(await self._journal.call(self._store.orphans, list(self._workspace.folders)))

    async def _take_up(self, orphans: Sequence[str]) -> None:
        for agent_id in orphans:
            with suppress(InvalidState):  # another process got there first
                async with self.holding(agent_id):
                    pass
        if orphans:
            await self._journal.settle()

    async def watch_other_processes(self) -> None:
        clock: int | None = None
        while True:
            with suppress(StoreError):  # a request that needs the store reports it
                folders = list(self._workspace.folders)
                await self.recover()
                async with self._journal.lock:
                    now, changed = await self._journal.call(self._store.changed_elsewhere, folders, clock)
                    if now != clock:
                        await self._catch_up()
                    clock = now
                    for agent in changed:
                        self._editor.agent_changed(agent)
            await asyncio.sleep(_POLL_SECONDS)

    async def _catch_up(self) -> None:
        for agent_id, last in list(self._journal.followed.items()):
            member = self._members.get(agent_id)
            if not (member and member.tree.owned and member.last_seq == last):
                for event in await self._journal.call(self._store.events, agent_id, last):
                    self._journal.forward(event)

    def _last_seq(self, agent_id: str) -> int:
        member = self._members.get(agent_id)
        return member.last_seq if member else 0

    async def _load(self, agent_id: str, *, claim: bool) -> tuple[AgentState, bool]:
        async with self._journal.lock:
            member = self._members.get(agent_id)
            if member and member.tree.owned:
                member.tree.holds += claim
                return member, False
            known = {member.tree.id: member.tree.clock} if member else {}
            stored = None
            if agent_id.isascii():
                stored = await self._journal.call(self._store.tree_of, agent_id, known, claim=claim)
            if stored is None:
                raise BadParams("unknownAgent", f"There is no agent with the id {agent_id!r:.100}.")
            tree = self._take_in(stored)
            abandoned = [each for each in tree.members.values() if each.agent.active and not stored.owned_elsewhere]
            if claim:
                tree.owned, tree.holds = True, tree.holds + 1
                for each in abandoned:
                    each.enter("interrupted", stop_reason="restart", activity=None)
            return tree.members[agent_id], bool(abandoned)

    def _take_in(self, stored: StoredTree) -> Tree:
        root = self._members.get(stored.id)
        tree = root.tree if root else Tree(stored.id, self._workspace.view(stored.folder), self._journal)
        tree.clock = stored.changed
        for each in stored.agents or ():
            if member := tree.members.get(each.agent.id):
                member.agent, member.work, member.last_seq = each.agent, each.work, each.last_seq
            else:
                self._members[each.agent.id] = AgentState(tree, each.agent, each.setup, each.work, each.last_seq)
        return tree
