"""Caps how many agents are at work at once. The rest wait in the order that they came."""

import asyncio
from collections.abc import Callable


class Scheduler:
    def __init__(self) -> None:
        self._cap = 1
        self._held: set[object] = set()
        self._queue: dict[object, tuple[asyncio.Event, Callable[[], None]]] = {}

    def resize(self, cap: int) -> None:
        self._cap = max(cap, 1)
        self._grant()

    def request(self, holder: object, granted: Callable[[], None]) -> asyncio.Event:
        """Never waits, so that an agent's state is right by the time that its spawn is answered."""
        event = asyncio.Event()
        self._queue[holder] = event, granted
        self._grant()
        return event

    def leave(self, holder: object) -> None:
        self._held.discard(holder)
        self._queue.pop(holder, None)
        self._grant()

    def _grant(self) -> None:
        while self._queue and len(self._held) < self._cap:
            holder = next(iter(self._queue))
            event, granted = self._queue.pop(holder)
            self._held.add(holder)
            event.set()
            granted()
