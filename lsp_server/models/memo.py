"""Shares a slow answer between the agents that ask for it at the same time."""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

import anyio

T = TypeVar("T")

_MISS_SECONDS = 1  # long enough for a dispatch, and short enough for someone who has just started their server


class Memo(Generic[T]):
    def __init__(self, seconds: float = math.inf) -> None:
        self._seconds = seconds
        self._kept: dict[Hashable, tuple[float, T]] = {}
        self._locks: defaultdict[Hashable, anyio.Lock] = defaultdict(lambda: anyio.Lock(fast_acquire=True))

    async def get(self, key: Hashable, find: Callable[[], Awaitable[T]]) -> T:
        async with self._locks[key]:
            if key not in self._kept or self._kept[key][0] < anyio.current_time():
                value = await find()
                self._kept[key] = (anyio.current_time() + (self._seconds if value else _MISS_SECONDS), value)
            return self._kept[key][1]

    def values(self) -> list[T]:
        return [value for _, value in self._kept.values()]
