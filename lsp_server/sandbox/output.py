"""A command's output: streamed as it comes, and kept within a limit."""

import codecs
import secrets
from collections.abc import Callable
from contextlib import suppress

import anyio
from anyio.abc import ByteReceiveStream

from lsp_server.protocol import limits
from lsp_server.sandbox.process import Running

_HALF = limits.COMMAND_OUTPUT_BYTES // 2
_BATCH_SECONDS = 0.1
_LONGEST_LINE = 4096
_READ_BYTES = limits.MIB  # more than a pipe holds, so that no read splits the closing mark

# Runs "$0" -c "$1" between two marks. The first tells the command's failure from the sandbox's, and cannot be written,
# so that nothing starts, if the server is already dead. The second comes only from the first process of a PID
# namespace, once it has ended all the others: from then on nothing writes.
_FRAME = """\
printf '\\002' || exit
"$0" -c "$1"
code=$?
[ $$ = 1 ] || exit $code
while kill -9 -1 2>/dev/null; do (:); done
printf '\\002%s %d\\002' "$2" $code
exit $code
"""
_MARK = b"\x02"


class Output:
    """Keeps the start and the end. Only the start is streamed."""

    def __init__(self, listener: Callable[[str], None] | None = None) -> None:
        self.exit_code: int | None = None  # from the closing mark
        self._token = secrets.token_hex(8)
        self._listener = listener
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head, self._tail = bytearray(), bytearray()
        self._cut = 0
        self._streamed = 0
        self.began = False

    def framed(self, sh: str, shell: str, command: str) -> list[str]:
        return [sh, "-c", _FRAME, shell, command, self._token]

    @property
    def is_cut(self) -> bool:
        return self._cut > 0

    @property
    def text(self) -> str:
        gap = f"\n[… {self._cut:,} bytes cut …]\n".encode() if self._cut else b""
        return (self._head + gap + self._tail).decode(errors="replace")

    def take(self, *, whole: bool) -> str:
        """What is new since the last call. Unless `whole`, an unfinished line waits, so that no secret is split."""
        last = self._tail or self._head
        rest = (
            bytearray() if whole or (b"\n" not in last and len(last) > _LONGEST_LINE) else last[last.rfind(b"\n") + 1 :]
        )
        del last[len(last) - len(rest) :]
        text, self._head, self._tail, self._cut = self.text, rest, bytearray(), 0
        return text

    async def read_all(self, process: Running) -> int:
        """Gives the command's exit code."""
        assert process.stdout
        await self.read(process.stdout)
        code = await process.wait() if self.exit_code is None else self.exit_code
        return code if code >= 0 else 128 - code

    async def read(self, stream: ByteReceiveStream) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._stream)
                with suppress(anyio.EndOfStream):
                    while self.exit_code is None:
                        self._take(await stream.receive(_READ_BYTES))
                tasks.cancel_scope.cancel()
        finally:
            self._flush()

    def _take(self, chunk: bytes) -> None:
        if not self.began and _MARK in chunk:
            self.began, chunk = True, chunk.replace(_MARK, b"", 1)
        chunk, closed, code = chunk.partition(_MARK + self._token.encode() + b" ")
        if closed and (code := code.rstrip(_MARK)).isdigit():
            self.exit_code = int(code)
        room = _HALF - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        self._cut += max(len(self._tail) - _HALF, 0)
        del self._tail[:-_HALF]

    async def _stream(self) -> None:
        while True:
            await anyio.sleep(_BATCH_SECONDS)
            self._flush()

    def _flush(self) -> None:
        if self._listener and self.began and len(self._head) > self._streamed:
            fresh, self._streamed = self._head[self._streamed :], len(self._head)
            if text := self._decoder.decode(fresh) + ("\n[…]\n" if self._streamed == _HALF else ""):
                self._listener(text)
