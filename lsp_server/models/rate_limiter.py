"""What the agents on one provider share: a cooldown, and how many requests it takes at once."""

import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio

_RECOVERY_SECONDS = 5


class RateLimiter:
    """Open until the provider refuses a request. It then narrows to what was accepted, and widens with time."""

    def __init__(self, who: str) -> None:
        self._who = who
        self._slots = anyio.CapacityLimiter(math.inf)
        self._width = math.inf
        self._narrowed_at = self._closed_until = -math.inf

    @asynccontextmanager
    async def slot(self, waiting: Callable[[str], None]) -> AsyncIterator[None]:
        await self._enter(waiting)
        try:
            yield
        finally:
            self._slots.release()

    def narrow(self) -> bool:
        """Called within a refused request's slot. True if other requests were in its way."""
        others = self._slots.borrowed_tokens - 1
        if others:
            self._slots.total_tokens = self._width = min(self._slots.total_tokens, others)
            self._narrowed_at = anyio.current_time()
        return others > 0

    def cool_down(self, seconds: float) -> None:
        self._closed_until = max(self._closed_until, anyio.current_time() + seconds)

    async def _enter(self, waiting: Callable[[str], None]) -> None:
        while True:
            while (seconds := self._closed_until - anyio.current_time()) > 0:
                waiting(f"Waiting {math.ceil(seconds)} s: {self._who} is at its rate limit.")
                await anyio.sleep(seconds)
            self._widen()
            try:
                self._slots.acquire_nowait()
            except anyio.WouldBlock:
                waiting(f"Waiting for a turn: {self._who} takes {self._slots.total_tokens:g} at a time.")
                with anyio.move_on_after(_RECOVERY_SECONDS) as patience:
                    await self._slots.acquire()
                if patience.cancelled_caught:
                    continue
            if self._closed_until <= anyio.current_time():
                return
            self._slots.release()

    def _widen(self) -> None:
        """By one, then three, then seven, so that a real limit is met gently and a passing one is soon forgotten."""
        if self._width < math.inf:
            periods = int((anyio.current_time() - self._narrowed_at) / _RECOVERY_SECONDS)
            self._slots.total_tokens = self._width + 2 ** min(periods, 16) - 1
