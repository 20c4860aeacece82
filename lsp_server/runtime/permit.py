"""An active agent's slot, which it gives up while it waits for the user or its children."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from lsp_server.protocol.types import AgentStatus
from lsp_server.runtime.scheduler import Scheduler
from lsp_server.state.agent import AgentState


class Permit:
    def __init__(self, member: AgentState, slots: Scheduler, *, needs_slot: bool) -> None:
        self._member = member
        self._slots = slots
        self._needs_slot = needs_slot
        self._granted: asyncio.Event | None = None
        self._absences = 0

    def request(self) -> None:
        if not self._needs_slot:
            self._member.enter("running")
        elif self._granted is None:
            self._granted = self._slots.request(self, lambda: self._member.enter("running"))
            if not self._granted.is_set():
                self._member.enter("queued")

    async def take(self) -> None:
        self.request()
        if self._granted:
            await self._granted.wait()

    def leave(self) -> None:
        if self._granted and not self._granted.is_set():
            self._granted.set()  # whoever waits for it would wait for ever
        self._granted = None
        self._slots.leave(self)

    @asynccontextmanager
    async def away(self, state: AgentStatus, activity: str) -> AsyncIterator[None]:
        """After an exception, the caller takes the seat again if it goes on."""
        was = self._member.agent.activity
        self._absences += 1
        self._member.enter(state, activity=activity)
        self.leave()
        try:
            yield
        finally:
            self._absences -= 1
            self._member.update(activity=was)
        if not self._absences:
            await self.take()
