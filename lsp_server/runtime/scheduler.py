"""Caps how many of a client's agents are at work at once. The rest wait in the order that they came."""

from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from lsp_server.state.agent import ActiveStatus, AgentState
from lsp_server.state.client import Client


class Scheduler:
    def __init__(self) -> None:
        self._at_work: defaultdict[Client, set[AgentState]] = defaultdict(set)
        self._waiting: defaultdict[Client, dict[AgentState, anyio.Event]] = defaultdict(dict)

    def request(self, agent: AgentState) -> anyio.Event:
        """Never waits, so that an agent's state is right by the time that its spawn is answered."""
        granted = self._waiting[agent.tree.client][agent] = anyio.Event()
        self.grant(agent.tree.client)
        if not granted.is_set():
            agent.enter("queued")
        return granted

    def leave(self, agent: AgentState) -> None:
        client = agent.tree.client
        self._at_work[client].discard(agent)
        if granted := self._waiting[client].pop(agent, None):
            granted.set()  # whoever waits for it would wait for ever
        self.grant(client)

    def grant(self, client: Client) -> None:
        """Also for when the cap may have risen."""
        at_work, waiting = self._at_work[client], self._waiting[client]
        while agent := next(iter(waiting), None):
            if len(at_work) >= max(agent.settings.agents.max_concurrent_threads_per_session, 1):
                return
            at_work.add(agent)
            waiting.pop(agent).set()
            agent.enter("running")
        if not at_work:
            del self._at_work[client], self._waiting[client]


class Permit:
    """An active agent's place among those at work. It gives it up while it waits for the user or its children."""

    def __init__(self, agent: AgentState, scheduler: Scheduler) -> None:
        self._agent = agent
        self._scheduler = scheduler
        self._is_needed = not (agent.role.only_coordinates or agent.snapshot.group)
        self._granted: anyio.Event | None = None
        self._absences = 0

    def request(self) -> None:
        if not self._is_needed:
            self._agent.enter("running")
        elif self._granted is None:
            self._granted = self._scheduler.request(self._agent)

    async def take(self) -> None:
        self.request()
        if self._granted and not self._granted.is_set():
            await self._granted.wait()

    def leave(self) -> None:
        self._granted = None
        self._scheduler.leave(self._agent)

    @asynccontextmanager
    async def away(self, status: ActiveStatus, activity: str) -> AsyncIterator[None]:
        """After an exception, the caller takes the permit again if it goes on."""
        was = self._agent.snapshot.activity
        self._absences += 1
        self._agent.enter(status)
        self._agent.set_activity(activity)
        self.leave()
        try:
            yield
        finally:
            self._absences -= 1
            self._agent.set_activity(was)
        if not self._absences:
            await self.take()
