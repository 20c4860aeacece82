"""Watches some files while an edit is with the editor."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import anyio
from attrs import define

from lsp_server.concurrency import Flag
from lsp_server.drafts.buffers import Buffer
from lsp_server.protocol.edits import FileEdit
from lsp_server.state.client import Client
from lsp_server.state.events import ClientEvent, FileChanged

_DISK_POLL_SECONDS = 0.1


@define
class EditAnswer:
    has_come: bool = False
    refusal: str | None = None


class BufferWatch:
    """Keeps every version, since the next keystroke may fall inside the edit and hide it."""

    def __init__(self, client: Client, paths: Iterable[Path]) -> None:
        self._client = client
        self._paths = set(paths)
        self._versions: dict[Path, list[Buffer]] = {}
        self._news = Flag()

    def send(self, label: str, edits: Sequence[FileEdit]) -> EditAnswer:
        def answered(refusal: str | None) -> None:
            answer.has_come, answer.refusal = True, refusal
            self._news.set()

        answer = EditAnswer()
        self._client.editor.apply_edit(label, edits, answered)
        return answer

    def heard(self, event: ClientEvent) -> None:
        if isinstance(event, FileChanged) and event.path in self._paths:
            if buffer := self._client.workspace.buffers.open.get(event.path):
                self._versions.setdefault(event.path, []).append(buffer)
            self._news.set()

    def versions(self) -> dict[Path, list[Buffer]]:
        versions, self._versions = self._versions, {}
        return versions

    async def pause(self) -> None:
        """Until there is news, or it is time to look at the disk, of which not every editor tells."""
        with anyio.move_on_after(_DISK_POLL_SECONDS):
            await self._news.wait()
        self._news.clear()

    async def until(self, condition: Callable[[], object], seconds: float) -> bool:
        """Whether it comes true in time."""
        with anyio.move_on_after(seconds):
            while not condition():
                await self.pause()
            return True
        return False


@contextmanager
def watching(client: Client, paths: Iterable[Path]) -> Iterator[BufferWatch]:
    watch = BufferWatch(client, paths)
    with client.workspace.events.subscribed(watch.heard):
        yield watch
