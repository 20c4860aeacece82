"""A command's connection to the background process."""

import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, cast

from anyio.abc import UNIXSocketStream

from lsp_server.client import Editor
from lsp_server.client.api import Api
from lsp_server.client.remote import remote_api
from lsp_server.concurrency import background
from lsp_server.protocol.codec import from_json, to_json
from lsp_server.protocol.errors import InvalidState
from lsp_server.protocol.rpc import Connection
from lsp_server.protocol.types import Agent, Approval, ApprovalAnswer, Event

Ask = Callable[[Approval], Awaitable[ApprovalAnswer]]


class _News:
    """What the core says to an editor."""

    def __init__(self, editor: Editor, ask: Ask) -> None:
        self._editor, self._ask = editor, ask

    def request(self, method: str, params: Any) -> Awaitable[Any]:
        async def answer() -> Any:
            return to_json(await self._ask(from_json(params, Approval)))

        return answer()

    async def notification(self, method: str, params: Any) -> None:
        if method == "agent/didChange":
            self._editor.agent_changed(from_json(params["agent"], Agent))
        elif method == "agent/event":
            self._editor.event(from_json(params["event"], Event))
        else:
            self._editor.tell(params["message"])

    def may_cancel(self, method: str) -> bool:
        return True


@asynccontextmanager
async def through(connected: socket.socket, editor: Editor, ask: Ask) -> AsyncIterator[Api]:
    async with await UNIXSocketStream.from_socket(connected) as stream, background() as tasks:
        connection = Connection(stream)

        async def read() -> None:
            await connection.read(_News(editor, ask), tasks)
            raise InvalidState(
                "daemonEnded", "The background process has ended. `subagent-lsp resume ID` takes up its agents."
            )

        tasks.start_soon(connection.write)
        tasks.start_soon(read)
        yield cast(Api, remote_api(connection, os.environ))
