"""Which messages LSP allows when: before `initialize`, in a session, and after `shutdown`."""

import logging
import os
from collections.abc import Awaitable
from typing import Any

import anyio
from anyio.abc import TaskGroup
from lsprotocol import converters, types

from lsp_server.frontends.lsp.capabilities import initialize_result
from lsp_server.frontends.lsp.session import Host, LspSession
from lsp_server.protocol.errors import BadParams, RequestError
from lsp_server.protocol.rpc import INVALID_REQUEST, METHOD_NOT_FOUND, Connection, RpcError

log = logging.getLogger(__name__)

_NOT_INITIALIZED = -32002
_EDITOR_POLL_SECONDS = 0.25


class Lifecycle:
    """The `Handler` of an editor's connection."""

    def __init__(self, connection: Connection, tasks: TaskGroup, host: Host) -> None:
        self._host = host
        self.ending = anyio.Event()
        self.is_shut_down = False
        self._connection, self._tasks = connection, tasks
        self._session: LspSession | None = None
        self._serving: anyio.TaskHandle[None] | None = None

    def request(self, method: str, params: Any) -> Awaitable[Any]:
        if self.is_shut_down:
            raise RpcError(INVALID_REQUEST, "shutDown", "The server has been shut down.")
        if self._session is None:
            if method != types.INITIALIZE:
                raise RpcError(_NOT_INITIALIZED, "notInitialized", "Send initialize first.")
            return self._initialize(params)
        if method == types.INITIALIZE:
            raise RpcError(INVALID_REQUEST, "initialized", "The server is already initialized.")
        if method not in self._session.requests:
            raise RpcError(METHOD_NOT_FOUND, "unknownMethod", f"There is no method {method!r:.200}.")
        self.is_shut_down = method == types.SHUTDOWN
        return self._session.requests[method](params)

    async def notification(self, method: str, params: Any) -> None:
        if method == types.EXIT:
            self.ending.set()
        elif self._session and not self.is_shut_down:
            try:
                await self._session.notification(method, params)
            except RequestError as error:
                log.warning("Ignored a malformed %.100s: %.300s", method, error)

    def may_cancel(self, method: str) -> bool:
        """Other requests change things, and must not stop halfway."""
        return method == "agent/wait"

    async def until_ended(self) -> None:
        if self._serving:
            await self._serving.wait()

    def _initialize(self, given: Any) -> Awaitable[Any]:
        converter = converters.get_converter()
        try:
            params = converter.structure(given, types.InitializeParams)
        except Exception:  # lsprotocol's hooks fail in any way
            raise BadParams("invalidParams", "The params do not fit initialize.") from None
        session = self._session = LspSession(self._connection, params, self._host)

        async def answer() -> Any:
            self._serving = self._tasks.create_task(session.serve(self.ending))
            if os.name == "posix" and params.process_id and _is_alive(params.process_id):
                self._tasks.start_soon(self._outlive_no_editor, params.process_id)
            return initialize_result(session.encoding, is_shared=self._host.core is not None)

        return answer()

    async def _outlive_no_editor(self, pid: int) -> None:
        """Another of its children may hold our stdin open."""
        while _is_alive(pid):
            await anyio.sleep(_EDITOR_POLL_SECONDS)
        self.ending.set()


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError):
        return False
    return pid > 0
