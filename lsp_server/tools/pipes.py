"""Talks to a program in lines, as MCP and ACP both do over stdio."""

from contextlib import suppress

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from lsp_server.protocol import limits
from lsp_server.protocol.visible import visible
from lsp_server.sandbox.process import Running

_TAIL_BYTES = 1500
_GONE = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream, anyio.IncompleteRead, OSError)


class Pipes:
    def __init__(self, process: Running) -> None:
        assert process.stdin and process.stdout
        self._stdin, self._stdout = process.stdin, BufferedByteReceiveStream(process.stdout)
        self._stderr = process.stderr
        self._sending = anyio.Lock()
        self._tail = b""
        self._drained = anyio.Event()

    async def send(self, line: str) -> None:
        """If the program has gone, `receive` says so."""
        with suppress(*_GONE):
            async with self._sending:
                await self._stdin.send(line.encode(errors="replace") + b"\n")

    async def receive(self) -> bytes | None:
        """None once the program has gone, or has sent a line past the limit."""
        with suppress(*_GONE):
            try:
                return await self._stdout.receive_until(b"\n", limits.MESSAGE_BYTES)
            except anyio.DelimiterNotFound:
                self._tail += f"\n(a message is past the limit of {limits.MESSAGE_BYTES // limits.MIB} MiB)".encode()
        return None

    async def hang_up(self, seconds: float) -> None:
        """Gives the program this long to end by itself. Nobody else may be receiving."""
        with anyio.move_on_after(seconds), suppress(*_GONE):
            await self._stdin.aclose()
            while True:
                await self._stdout.receive()

    async def drain_stderr(self) -> None:
        """Run this for as long as the program does, or it blocks once the pipe is full."""
        with suppress(*_GONE):
            while self._stderr:
                chunk = await self._stderr.receive()
                self._tail = (self._tail + chunk)[-_TAIL_BYTES:]
        self._drained.set()

    async def last_words(self) -> str:
        """The end of stderr, to follow a sentence that reports a failure."""
        with anyio.move_on_after(0.2):
            await self._drained.wait()
        text = visible(self._tail.decode(errors="replace").strip())
        return f" Its last output:\n{text}" if text else ""
