"""pygls's client, over the pipes of a sandboxed process. Importing it is slow, so that is done late, in a thread."""

import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
import cattrs
from anyio.streams.buffered import BufferedByteReceiveStream
from lsprotocol.types import ResponseError, ResponseErrorMessage
from pygls.client import JsonRPCClient
from pygls.exceptions import JsonRpcException
from pygls.io_ import run_async
from pygls.protocol import JsonRPCNotification, JsonRPCProtocol, JsonRPCRequestMessage, JsonRPCResponseMessage

from lsp_server.concurrency import Flag, first_of, outcome_of
from lsp_server.protocol import limits
from lsp_server.sandbox.process import Running
from lsp_server.tools.language.faults import NoAnswer, Refused

logging.getLogger("pygls.protocol").setLevel(logging.CRITICAL)  # it would log the text of files
_quiet = logging.Logger("language server", logging.CRITICAL)

_HEADER_BYTES = 8192
_TAIL_BYTES = 4000
_MOST_UNASKED = 100_000  # lines and kilobytes, since we last sent anything
_GONE = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream, anyio.IncompleteRead, OSError)


class _PlainProtocol(JsonRPCProtocol):
    """Params and results stay plain data: servers stray from LSP's types, and converting is slow."""

    def structure_message(self, data: dict[str, Any]) -> Any:
        if data.get("jsonrpc") != self.VERSION:
            return data
        if "method" in data and "id" in data:
            return JsonRPCRequestMessage(data["id"], data["method"], self.VERSION, data.get("params"))
        if "method" in data:
            return JsonRPCNotification(data["method"], self.VERSION, data.get("params"))
        if error := data.get("error"):
            return ResponseErrorMessage(data["id"], ResponseError(error["code"], str(error.get("message"))))
        return JsonRPCResponseMessage(data["id"], self.VERSION, data.get("result"))


class Client(JsonRPCClient):
    """Sending never waits, so a server that has stopped reading holds nobody up."""

    def __init__(self, process: Running, handlers: Mapping[str, Callable[[Any], Any]]) -> None:
        super().__init__(_PlainProtocol, cattrs.Converter)
        assert process.stdin and process.stdout and process.stderr
        self._stdin, self._stderr = process.stdin, process.stderr
        self._stdout = BufferedByteReceiveStream(process.stdout)
        self._unsent, self._has_unsent = bytearray(), Flag()
        self._unasked = 0
        self._tail = b""
        self.protocol.set_writer(self)
        for method, handler in handlers.items():
            self.protocol.fm.add_builtin_feature(method, partial(handler))

    async def run(self) -> None:
        """Until the server has gone, or has overstepped a limit. Always ends by raising NoAnswer."""
        with suppress(*_GONE):
            await first_of(self._write, self._drain, partial(run_async, threading.Event(), self, self.protocol, _quiet))
        with anyio.move_on_after(0.2):
            await self._keep_tail()
        lines = self._tail.decode(errors="replace").strip().split("\n")
        words = next((line for line in lines if "error" in line.lower()), lines[-1]).strip()
        raise NoAnswer(f"has stopped: {words}" if words else "has stopped")

    def notify(self, method: str, params: Any) -> None:
        self._unasked = 0
        self.protocol.notify(method, params)

    async def request(self, method: str, params: Any) -> Any:
        self._unasked = 0
        try:
            return await outcome_of(self.protocol.send_request(method, params))
        except JsonRpcException as error:
            raise Refused(error.message, error.code) from None

    def write(self, data: bytes) -> None:
        self._unsent += data
        self._has_unsent.set()

    def close(self) -> None:
        """The process's owner closes its pipes."""

    async def readline(self) -> bytes:
        self._count(0)
        try:
            return await self._stdout.receive_until(b"\n", _HEADER_BYTES) + b"\n"
        except anyio.DelimiterNotFound:
            raise NoAnswer("does not speak LSP") from None

    async def readexactly(self, n: int) -> bytes:
        if n > limits.MESSAGE_BYTES:
            raise NoAnswer(f"sent a message past the limit of {limits.MESSAGE_BYTES // limits.MIB} MiB")
        self._count(n)
        await anyio.lowlevel.checkpoint()
        return await self._stdout.receive_exactly(n)

    def _count(self, size: int) -> None:
        self._unasked += 1 + size // 1024
        if self._unasked > _MOST_UNASKED or len(self._unsent) > limits.UNSENT_BYTES:
            raise NoAnswer("sent a flood of messages")

    async def _write(self) -> None:
        while True:
            await self._has_unsent.wait()
            self._has_unsent.clear()
            data, self._unsent = bytes(self._unsent), bytearray()
            await self._stdin.send(data)

    async def _drain(self) -> None:
        await self._keep_tail()
        await anyio.sleep_forever()

    async def _keep_tail(self) -> None:
        with suppress(*_GONE):
            while True:
                self._tail = (self._tail + (chunk := await self._stderr.receive()))[-_TAIL_BYTES:]
                self._count(len(chunk))
