"""stdin and stdout as a byte stream. Threads serve them, since either may be a file, a pipe or a terminal."""

import os

import anyio
from anyio import to_thread
from anyio.abc import ByteStream


class Stdio(ByteStream):
    """It takes the two streams for itself: a library that prints, or a child that reads, cannot spoil a message."""

    def __init__(self) -> None:
        self._input, self._output = os.dup(0), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._threads = anyio.CapacityLimiter(2)  # its own, so that busy tools never hold up a message

    async def receive(self, max_bytes: int = 65536) -> bytes:
        try:
            data = await to_thread.run_sync(
                os.read, self._input, max_bytes, abandon_on_cancel=True, limiter=self._threads
            )
        except OSError as error:
            raise anyio.BrokenResourceError from error
        if not data:
            raise anyio.EndOfStream
        return data

    async def send(self, item: bytes) -> None:
        try:
            await to_thread.run_sync(self._write, item, abandon_on_cancel=True, limiter=self._threads)
        except OSError as error:
            raise anyio.BrokenResourceError from error

    async def send_eof(self) -> None:
        self._output.close()

    async def aclose(self) -> None:
        """The process exits next, and a thread may still be reading."""

    def _write(self, data: bytes) -> None:
        self._output.write(data)
        self._output.flush()
