"""bubblewrap as our child. A thread of its own starts it, since a child inherits the seccomp filter of that thread.

That thread also lives as long as the child, as --die-with-parent needs, and is the only one to wait for it.
"""

import os
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import IO

import anyio
from anyio.abc import ByteStream

from lsp_server.concurrency import outcome_of
from lsp_server.sandbox.seccomp import Filter


class Pipe(ByteStream):
    """One end, for reading or for writing."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        os.set_blocking(file.fileno(), False)

    async def receive(self, max_bytes: int = 65536) -> bytes:
        await anyio.wait_readable(self._descriptor)
        if not (data := os.read(self._descriptor, max_bytes)):
            raise anyio.EndOfStream
        return data

    async def send(self, item: bytes) -> None:
        rest = memoryview(item)
        while rest:
            await anyio.wait_writable(self._descriptor)
            rest = rest[os.write(self._descriptor, rest) :]

    async def send_eof(self) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        if not self._file.closed:
            anyio.notify_closing(self._descriptor)
            self._file.close()

    @property
    def _descriptor(self) -> int:
        if self._file.closed:
            raise anyio.ClosedResourceError
        return self._file.fileno()


class Child:
    def __init__(self, process: subprocess.Popen[bytes], ended: Future[int]) -> None:
        self.pid = process.pid
        self.stdin, self.stdout, self.stderr = (
            Pipe(file) if file else None for file in (process.stdin, process.stdout, process.stderr)
        )
        self._ended = ended

    @property
    def has_ended(self) -> bool:
        return self._ended.done()

    async def wait(self) -> int:
        return await outcome_of(self._ended)

    async def aclose(self) -> None:
        """Does not wait: unmounting an overlay flushes the whole disk, which the kernel can finish on its own."""
        for pipe in filter(None, (self.stdin, self.stdout, self.stderr)):
            await pipe.aclose()


async def start(
    argv: Sequence[str],
    cwd: Path,
    environment: Mapping[str, str],
    seccomp: Filter | None,
    answer: Callable[[int], None] | None,
    *,
    interactive: bool,
) -> Child:
    """`answer` gets the filter's listener, in a thread of its own. Do not cancel this."""
    started, ended = Future[tuple[subprocess.Popen[bytes], int]](), Future[int]()
    ended.set_running_or_notify_cancel()  # so that no waiter can cancel it

    def run() -> None:
        listener = 0
        try:
            listener = seccomp.install() if seccomp else 0
            process = subprocess.Popen(
                argv,
                bufsize=0,
                stdin=subprocess.PIPE if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if interactive else subprocess.STDOUT,
                cwd=cwd,
                env=environment,
                start_new_session=True,
            )
        except Exception as error:
            if listener:
                os.close(listener)
            started.set_exception(error)
        else:
            started.set_result((process, listener))
            ended.set_result(process.wait())

    threading.Thread(target=run, name="bwrap", daemon=True).start()
    process, listener = await outcome_of(started)
    if answer and listener:
        threading.Thread(target=answer, args=(listener,), name="seccomp", daemon=True).start()
    return Child(process, ended)
