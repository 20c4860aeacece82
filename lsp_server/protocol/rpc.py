"""JSON-RPC with LSP's framing, over any byte stream. Every request gets an answer, and params stay as they came."""

import itertools
import json
import logging
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Protocol

import anyio
from anyio.abc import ByteStream, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream

from lsp_server.concurrency import Flag
from lsp_server.protocol import limits
from lsp_server.protocol.errors import BadParams, InternalError, RequestError
from lsp_server.protocol.reasons import Reason

log = logging.getLogger(__name__)

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND = -32700, -32600, -32601
_CANCELLED = -32800
_CANCEL = "$/cancelRequest"
_HEADER_BYTES = 8192
# It may follow the rest of a body, from a script that counted characters where LSP counts bytes.
_LENGTH = re.compile(rb"(?i)content-length:[ \t]*(\d{1,18})\s*$")
_ID = re.compile(rb'"id"\s*:\s*(-?\d{1,18}|"[\w.:-]{1,100}")\s*[,}]')

MessageId = int | str


class RpcError(RequestError):
    """With a code of JSON-RPC's own."""

    def __init__(self, code: int, reason: Reason, message: str) -> None:
        super().__init__(reason, message)
        self.code = code


class PeerError(Exception):
    """The other side's answer to a request of ours."""

    def __init__(self, error: object) -> None:
        fields = error if isinstance(error, dict) else {}
        super().__init__(str(fields.get("message") or "the editor gave no reason"))
        self.code = fields.get("code")
        self.data: dict[str, Any] = data if isinstance(data := fields.get("data"), dict) else {}


class Handler(Protocol):
    def request(self, method: str, params: Any) -> Awaitable[Any]:
        """It is called in order, and what it gives is awaited beside later messages. Either raises RequestError."""

    async def notification(self, method: str, params: Any) -> None:
        """Later messages wait for it."""

    def may_cancel(self, method: str) -> bool: ...


class Connection:
    """Sending never waits. A peer that stops reading is given up once `UNSENT_BYTES` wait for it."""

    def __init__(self, stream: ByteStream) -> None:
        self._stream = stream
        self._input = BufferedByteReceiveStream(stream)
        self._unsent = bytearray()
        self._has_unsent, self._all_sent = Flag(), Flag()
        self._all_sent.set()
        self._reading = anyio.CancelScope()
        self._cancellable: dict[MessageId, anyio.CancelScope] = {}
        self._asked: dict[object, Callable[[Any, PeerError | None], None]] = {}
        self._ids = itertools.count(1)
        self._answering: set[anyio.Event] = set()

    async def read(self, handler: Handler, tasks: TaskGroup) -> None:
        """Until the peer has gone. The `tasks` answer its requests."""
        with self._reading, suppress(anyio.IncompleteRead, anyio.EndOfStream, anyio.BrokenResourceError):
            while True:
                if (length := await self._next_length()) > limits.MESSAGE_BYTES:
                    await self._refuse_unread(length)
                else:
                    await self._receive(await self._input.receive_exactly(length), handler, tasks)

    async def write(self) -> None:
        with suppress(anyio.BrokenResourceError):
            while True:
                await self._has_unsent.wait()
                self._has_unsent.clear()
                data, self._unsent = bytes(self._unsent), bytearray()
                await self._stream.send(data)
                if not self._unsent:
                    self._all_sent.set()

    def abandon_requests(self) -> None:
        """Of a peer that has gone: those that only wait are cancelled."""
        for scope in list(self._cancellable.values()):
            scope.cancel()

    async def until_answered(self) -> None:
        """Returns once none of the peer's requests is under way."""
        while self._answering:
            await next(iter(self._answering)).wait()

    async def drain(self) -> None:
        await self._all_sent.wait()

    def notify(self, method: str, params: Any) -> None:
        self._send({"method": method, "params": params})

    def ask(self, method: str, params: Any, answered: Callable[[Any, PeerError | None], None]) -> str:
        """Sends at once, and gives the request's id."""
        message_id = f"s{next(self._ids)}"
        self._asked[message_id] = answered
        self._send({"id": message_id, "method": method} | ({} if params is None else {"params": params}))
        return message_id

    async def request(self, method: str, params: Any) -> Any:
        """Raises PeerError. Cancelling withdraws the request."""
        answer = anyio.Future[tuple[Any, PeerError | None]]()

        def answered(result: Any, error: PeerError | None) -> None:
            answer.return_value = result, error

        message_id = self.ask(method, params, answered)
        try:
            result, error = await answer
        finally:
            if self._asked.pop(message_id, None):
                self.notify(_CANCEL, {"id": message_id})
        if error:
            raise error
        return result

    async def _next_length(self) -> int:
        length, has_header = None, False
        while True:
            try:
                line = await self._input.receive_until(b"\n", _HEADER_BYTES)
            except anyio.DelimiterNotFound:
                line = await self._input.receive(_HEADER_BYTES // 2)
            if found := _LENGTH.search(line):
                length = int(found[1])
            if line.strip():
                has_header = True
            elif length is not None:
                return length
            elif has_header:
                has_header = False
                self._fail(None, BadParams("malformed", "A message has no valid Content-Length header."))

    async def _refuse_unread(self, length: int) -> None:
        """Its id is at one of its ends. Without it, the editor would wait for ever."""
        head = tail = await self._input.receive_exactly(200)
        for left in range(length - 200, 0, -limits.MIB):
            tail = (tail + await self._input.receive_exactly(min(left, limits.MIB)))[-200:]
        found, most = _ID.search(head) or _ID.search(tail), limits.MESSAGE_BYTES
        why = f"A message of {length:,} bytes is past the limit of {most // limits.MIB} MiB."
        self._fail(json.loads(found[1]) if found else None, BadParams("limit", why, limit=most))

    async def _receive(self, body: bytes, handler: Handler, tasks: TaskGroup) -> None:
        try:
            message = json.loads(body)
        except (ValueError, RecursionError) as error:
            return self._fail(
                None, RpcError(PARSE_ERROR, "malformed", f"The message is not valid JSON: {error!s:.200}")
            )
        if not isinstance(message, dict) or not isinstance(message_id := message.get("id"), int | str | None):
            return self._fail(
                None, RpcError(INVALID_REQUEST, "malformed", "A message is one JSON object, with a plain id.")
            )
        method, params = message.get("method"), message.get("params")
        if "method" not in message and ("result" in message or "error" in message or message_id in self._asked):
            if answered := self._asked.pop(message_id, None):
                answered(message.get("result"), None if message.get("error") is None else PeerError(message["error"]))
        elif not isinstance(method, str):
            self._fail(message_id, RpcError(INVALID_REQUEST, "malformed", "The message names no method."))
        elif message_id is not None:
            self._start_answer(message_id, method, params, handler, tasks)
        elif method != _CANCEL:
            await handler.notification(method, params)
        elif isinstance(params, dict) and isinstance(params.get("id"), int | str) and params["id"] in self._cancellable:
            self._cancellable[params["id"]].cancel()
        return None

    def _start_answer(
        self, message_id: MessageId, method: str, params: Any, handler: Handler, tasks: TaskGroup
    ) -> None:
        async def answer(result: Awaitable[Any]) -> None:
            with scope:
                try:
                    self._send({"id": message_id, "result": await result})
                except Exception as error:
                    self._fail(message_id, error, method)
            self._cancellable.pop(message_id, None)
            self._answering.discard(done)
            done.set()
            if scope.cancelled_caught:
                self._fail(message_id, RpcError(_CANCELLED, "cancelled", "The request was cancelled."), method)

        scope, done = anyio.CancelScope(), anyio.Event()
        try:
            tasks.start_soon(answer, handler.request(method, params))
        except Exception as error:
            self._fail(message_id, error, method)
        else:
            self._answering.add(done)
            if handler.may_cancel(method):
                self._cancellable[message_id] = scope

    def _fail(self, message_id: MessageId | None, error: Exception, method: str = "A message") -> None:
        if isinstance(error, RequestError):
            log.info("%.100r was refused: %s", method, error.reason)
        else:
            log.error("%.100r failed", method, exc_info=error)
            error = InternalError(error)
        self._send({"id": message_id, "error": error.as_json()})

    def _send(self, message: dict[str, Any]) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        if len(self._unsent) <= limits.UNSENT_BYTES:
            self._unsent += b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
            self._all_sent.clear()
            self._has_unsent.set()
        elif not self._reading.cancel_called:
            log.error("The client has stopped reading, so the connection ends")
            self._reading.cancel()
