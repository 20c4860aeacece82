"""LSP's framing on stdin and stdout. Each has a thread, so that a slow editor never stalls the agents."""

import os
import queue
import threading
from collections.abc import Callable
from contextlib import suppress

from lsp_server.protocol import limits

_HEADER_BYTES = 8192
_CHUNK_BYTES = 1024 * 1024
_DRAIN_SECONDS = 0.3


class Stdio:
    """It takes the two streams for itself: a library that prints, or a child that reads, cannot spoil a message."""

    def __init__(self) -> None:
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._outgoing: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write_all, name="stdout", daemon=True)
        self._writer.start()

    def listen(
        self, received: Callable[[bytes], None], refused: Callable[[bytes, str], None], ended: Callable[[], None]
    ) -> None:
        """The callbacks run on the reading thread. `refused` gets both ends of the message, and the cause."""

        def read_all() -> None:
            with suppress(OSError, EOFError):
                while True:
                    length = self._next_length(refused)
                    if length > limits.MESSAGE_BYTES:
                        limit = f"{limits.MESSAGE_BYTES // limits.MIB} MiB"
                        refused(self._skip(length), f"A message of {length:,} bytes is past the limit of {limit}.")
                    else:
                        received(self._read(length))
            ended()

        threading.Thread(target=read_all, name="stdin", daemon=True).start()

    def write(self, data: bytes) -> None:
        self._outgoing.put(data)

    def close(self) -> None:
        self._outgoing.put(None)
        self._writer.join(_DRAIN_SECONDS)

    def _write_all(self) -> None:
        with suppress(OSError):
            while (data := self._outgoing.get()) is not None:
                self._output.write(data)
                if self._outgoing.empty():
                    self._output.flush()
            self._output.flush()

    def _next_length(self, refused: Callable[[bytes, str], None]) -> int:
        length, has_header = None, False
        while line := self._input.readline(_HEADER_BYTES):
            # After a body of the wrong length, the next header is glued to what was left of it.
            _, found, value = line.lower().rpartition(b"content-length:")
            if found and value.strip().isdigit() and len(value) < 24:
                length = int(value)
            if line.strip():
                has_header = True
            elif length is not None:
                return length
            elif has_header:
                has_header = False
                refused(b"", "A message has no valid Content-Length header.")
        raise EOFError

    def _read(self, length: int) -> bytes:
        if len(data := self._input.read(length)) < length:
            raise EOFError
        return data

    def _skip(self, length: int) -> bytes:
        head, tail = self._read(_HEADER_BYTES), b""
        for left in range(length - _HEADER_BYTES, 0, -_CHUNK_BYTES):
            tail = (tail + self._read(min(left, _CHUNK_BYTES)))[-_HEADER_BYTES:]
        return head + tail
