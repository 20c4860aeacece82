"""pygls's protocol, made strict: every request is answered, and our own methods keep their params as they came."""

import asyncio
import itertools
import json
import logging
import re
from collections.abc import Awaitable, Callable, Generator
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.protocol import LanguageServerProtocol, lsp_method

from lsp_server.frontends.lsp.capabilities import announce
from lsp_server.protocol.errors import RequestError

log = logging.getLogger(__name__)

METHOD_NOT_FOUND = -32601
_PARSE_ERROR, _INVALID_REQUEST, _INVALID_PARAMS, _INTERNAL_ERROR = -32700, -32600, -32602, -32603
_NOT_INITIALIZED, _CANCELLED = -32002, -32800
_ID = re.compile(rb'"id"\s*:\s*(?:(-?\d{1,18})|"([\w.:-]{1,100})")\s*[,}]')

MessageId = int | str


class ClientError(Exception):
    def __init__(self, error: object) -> None:
        fields = error if isinstance(error, dict) else {}
        super().__init__(str(fields.get("message") or "the editor gave no reason"))
        self.code = fields.get("code")


class Rpc(LanguageServerProtocol):
    """Stock features go through pygls. `requests` and `notifications` come first, and speak plain JSON."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.requests: dict[str, Callable[[Any], Awaitable[Any]]] = {}
        self.notifications: dict[str, Callable[[Any], None]] = {}
        self.is_shut_down = False
        self._is_initialized = False
        self._answering: dict[asyncio.Task[Any], tuple[MessageId, str]] = {}
        self._asked: dict[MessageId, asyncio.Future[Any]] = {}
        self._ids = itertools.count(1)

    @lsp_method(types.INITIALIZE)
    def lsp_initialize(self, params: types.InitializeParams) -> Generator[Any, Any, types.InitializeResult]:
        result: types.InitializeResult = yield from super().lsp_initialize(params)
        announce(result.capabilities)
        self._is_initialized = True
        return result

    def receive(self, body: bytes) -> None:
        try:
            message = json.loads(body)
        except (ValueError, RecursionError) as error:
            return self._fail(_id_in(body), _PARSE_ERROR, "malformed", f"The message is not valid JSON: {error!s:.200}")
        if not isinstance(message, dict) or not isinstance(message.get("id"), int | str | None):
            return self._fail(None, _INVALID_REQUEST, "malformed", "A message is one JSON object, with a plain id.")
        if "method" not in message and ("result" in message or "error" in message or message.get("id") in self._asked):
            return self._take_answer(message)
        if not isinstance(method := message.get("method"), str):
            return self._fail(message.get("id"), _INVALID_REQUEST, "malformed", "The message names no method.")
        if message.get("id") is None:
            return self._take_notification(method, message.get("params"))
        return self._take_request(message["id"], method, message.get("params"))

    def refuse(self, ends: bytes, why: str) -> None:
        """For a message that was not read. If it was a request, its id is likely at one end."""
        self._fail(_id_in(ends), _INVALID_PARAMS, "limit", why)

    def send(self, method: str, params: Any) -> None:
        self._send_data({"jsonrpc": "2.0", "method": method, "params": params})

    def request(self, method: str, params: Any) -> asyncio.Future[Any]:
        """Sends at once. The future fails with ClientError; cancelling it withdraws the request."""
        message_id = f"s{next(self._ids)}"
        answer = self._asked[message_id] = asyncio.get_running_loop().create_future()

        def withdraw(_: object) -> None:
            if self._asked.pop(message_id, None):
                self.send(types.CANCEL_REQUEST, {"id": message_id})

        answer.add_done_callback(withdraw)
        given = {} if params is None else {"params": params}
        self._send_data({"jsonrpc": "2.0", "id": message_id, "method": method, **given})
        return answer

    def _take_answer(self, message: dict[str, Any]) -> None:
        if (answer := self._asked.pop(message.get("id", ""), None)) and not answer.done():
            if message.get("error") is not None:
                answer.set_exception(ClientError(message["error"]))
            else:
                answer.set_result(message.get("result"))

    def _take_notification(self, method: str, params: Any) -> None:
        if method != types.EXIT and (self.is_shut_down or not self._is_initialized):
            return
        try:
            if method == types.CANCEL_REQUEST:
                self._cancel(params["id"])
            elif handler := self.notifications.get(method):
                handler(params)
            elif method in self.fm.features:
                self.handle_message(
                    self.structure_message({"jsonrpc": "2.0", "method": method, "params": params or {}})
                )
        except (RequestError, JsonRpcException, LookupError, TypeError, AttributeError) as error:
            log.warning("Ignored a malformed %s: %r", method, error)

    def _take_request(self, message_id: MessageId, method: str, params: Any) -> None:
        if self.is_shut_down:
            self._fail(message_id, _INVALID_REQUEST, "shuttingDown", "The server has been shut down.")
        elif self._is_initialized and method == types.INITIALIZE:
            self._fail(message_id, _INVALID_REQUEST, "initialized", "The server is already initialized.")
        elif not self._is_initialized and method != types.INITIALIZE:
            self._fail(message_id, _NOT_INITIALIZED, "notInitialized", "Send initialize first.")
        elif handler := self.requests.get(method):
            self.is_shut_down = method == types.SHUTDOWN
            task = asyncio.create_task(self._answer(message_id, handler, params))
            self._answering[task] = message_id, method
            task.add_done_callback(self._answered)
        elif method not in self.fm.features and method != types.INITIALIZE:
            self._fail(message_id, METHOD_NOT_FOUND, "unknownMethod", f"There is no method {method!r:.200}.")
        else:
            try:
                typed = self.structure_message({"jsonrpc": "2.0", "id": message_id, "method": method, "params": params})
            except JsonRpcException:
                self._fail(message_id, _INVALID_PARAMS, "invalidParams", f"The params do not fit {method}.")
            else:
                self.handle_message(typed)

    def _cancel(self, message_id: MessageId) -> None:
        """Only a wait is given up. Other requests change things, and must not stop halfway."""
        for task, request in self._answering.items():
            if request == (message_id, "agent/wait"):
                task.cancel()

    async def _answer(self, message_id: MessageId, handler: Callable[[Any], Awaitable[Any]], params: Any) -> None:
        try:
            self._send_data({"jsonrpc": "2.0", "id": message_id, "result": await handler(params)})
        except RequestError as refusal:
            self._fail(message_id, refusal.code, refusal.reason, str(refusal))
        except Exception as error:
            log.exception("A request failed")
            self._fail(message_id, _INTERNAL_ERROR, "internal", f"An internal error: {error!r:.300}")

    def _answered(self, task: asyncio.Task[Any]) -> None:
        message_id, _ = self._answering.pop(task)
        if task.cancelled():
            self._fail(message_id, _CANCELLED, "cancelled", "The request was cancelled.")

    def _fail(self, message_id: MessageId | None, code: int, reason: str, text: str) -> None:
        error = {"code": code, "message": text, "data": {"reason": reason}}
        self._send_data({"jsonrpc": "2.0", "id": message_id, "error": error})


def _id_in(data: bytes) -> MessageId | None:
    found = _ID.search(data[:200]) or _ID.search(data[-200:])
    return None if found is None else found[2].decode() if found[2] else int(found[1])
