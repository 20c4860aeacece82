"""The few things that we need beside anyio."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup, TaskStatus

T = TypeVar("T")


def run_for_good(main: Coroutine[Any, Any, T]) -> T:
    """For a process that exits next. `anyio.run` would wait for a tool's thread, which may be stuck."""
    return asyncio.Runner().run(main)


@asynccontextmanager
async def background() -> AsyncIterator[TaskGroup]:
    """Its tasks end with the block, and an error leaves it as itself, not in a group."""
    try:
        async with anyio.create_task_group() as tasks:
            yield tasks
            tasks.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        error = innermost(group)
        raise error from error.__cause__


async def outcome_of(future: Future[T]) -> T:
    """Of a thread of our own, without tying up a second one to wait for it."""
    return await asyncio.wrap_future(future)


def innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


async def first_of(*waits: Callable[[], Awaitable[object]]) -> None:
    """Returns as soon as one of them does, and cancels the others."""

    async def wait_for(wait: Callable[[], Awaitable[object]]) -> None:
        await wait()
        tasks.cancel_scope.cancel()

    async with background() as tasks:
        for wait in waits:
            tasks.start_soon(wait_for, wait)
        await anyio.sleep_forever()


async def hear_stop_signals(heard: Callable[[int], None], *, task_status: TaskStatus[None]) -> None:
    """Not those that we were told to ignore, as under nohup."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if os.name == "posix" else ()
    with anyio.open_signal_receiver(*(n for n in numbers if signal.getsignal(n) != signal.SIG_IGN)) as signals:
        task_status.started()
        async for number in signals:
            heard(number)


class Flag:
    """An event that can be cleared again."""

    def __init__(self) -> None:
        self._event = anyio.Event()

    def set(self) -> None:
        self._event.set()

    def is_set(self) -> bool:
        return self._event.is_set()

    def clear(self) -> None:
        if self._event.is_set():
            self._event = anyio.Event()

    async def wait(self) -> None:
        await self._event.wait()
