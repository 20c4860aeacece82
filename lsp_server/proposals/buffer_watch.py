"""Watches some files while an edit is with the editor."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lsp_server.drafts.buffers import Buffer, Buffers

_DISK_POLL_SECONDS = 0.1


class BufferWatch:
    """Keeps every version, since the next keystroke may fall inside the edit and hide it."""

    def __init__(self, buffers: Buffers, paths: Iterable[Path]) -> None:
        self.stirred = asyncio.Event()
        self._buffers = buffers
        self._paths = set(paths)
        self._versions: dict[Path, list[Buffer]] = {}

    def heard(self, path: Path) -> None:
        if path in self._paths:
            if buffer := self._buffers.open.get(path):
                self._versions.setdefault(path, []).append(buffer)
            self.stirred.set()

    def versions(self) -> dict[Path, list[Buffer]]:
        versions, self._versions = self._versions, {}
        return versions

    async def pause(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_DISK_POLL_SECONDS):
                await self.stirred.wait()
        self.stirred.clear()

    async def until(self, condition: Callable[[], object], seconds: float) -> bool:
        """Whether it comes true in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await self.pause()
                return True
        return False


@contextmanager
def watching(buffers: Buffers, paths: Iterable[Path]) -> Iterator[BufferWatch]:
    watch = BufferWatch(buffers, paths)
    buffers.listeners.append(watch.heard)
    try:
        yield watch
    finally:
        buffers.listeners.remove(watch.heard)
