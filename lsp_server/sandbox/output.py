"""A command's output: streamed as it comes, and kept within a limit."""

import codecs
from collections.abc import Callable

import anyio
from anyio.abc import ByteReceiveStream

from lsp_server.protocol import limits

_HALF = limits.COMMAND_OUTPUT_BYTES // 2
_BATCH_SECONDS = 0.1


class Output:
    """Keeps the start and the end. Only the start is streamed."""

    def __init__(self, listener: Callable[[str], None] | None, greeting: bytes) -> None:
        self._listener = listener
        self._greeting = greeting
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head, self._tail = bytearray(), bytearray()
        self._cut = 0
        self._streamed = len(greeting)

    @property
    def greeted(self) -> bool:
        """Whether the command began. If not, the output is the sandbox's complaint."""
        return self._greeting in self._head

    @property
    def text(self) -> str:
        head = self._head.replace(self._greeting, b"", 1)
        gap = f"\n[… {self._cut:,} bytes cut …]\n".encode() if self._cut else b""
        return (head + gap + self._tail).decode(errors="replace")

    async def read(self, stream: ByteReceiveStream) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._stream)
                async for chunk in stream:
                    room = _HALF - len(self._head)
                    self._head += chunk[:room]
                    self._tail += chunk[room:]
                    self._cut += max(len(self._tail) - _HALF, 0)
                    del self._tail[:-_HALF]
                tasks.cancel_scope.cancel()
        finally:
            self._flush()

    async def _stream(self) -> None:
        while True:
            await anyio.sleep(_BATCH_SECONDS)
            self._flush()

    def _flush(self) -> None:
        if self._listener and self.greeted and len(self._head) > self._streamed:
            fresh = self._head.replace(self._greeting, b"", 1)[self._streamed - len(self._greeting) :]
            self._streamed = len(self._head)
            if text := self._decoder.decode(fresh) + "\n[…]\n" * (self._streamed == _HALF):
                self._listener(text)
