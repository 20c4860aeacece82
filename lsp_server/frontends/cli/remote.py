"""A command's connection to the background process."""

import os
import socket
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from typing import Any, cast

from anyio.abc import UNIXSocketStream

from lsp_server.client.api import Api
from lsp_server.client.remote import remote_api
from lsp_server.concurrency import background
from lsp_server.frontends.cli.terminal import Terminal
from lsp_server.protocol.codec import from_json, to_json
from lsp_server.protocol.errors import InvalidState
from lsp_server.protocol.rpc import Connection
from lsp_server.protocol.types import Agent, Approval, Event


class _News:
    """What the core says to an editor, for the terminal."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal

    def request(self, method: str, params: Any) -> Awaitable[Any]:
        async def answer() -> Any:
            return to_json(await self._terminal.ask_if_followed(from_json(params, Approval)))

        return answer()

    async def notification(self, method: str, params: Any) -> None:
        if method == "agent/didChange":
            self._terminal.agent_changed(from_json(params["agent"], Agent))
        elif method == "agent/event":
            self._terminal.event(from_json(params["event"], Event))
        else:
            self._terminal.tell(params["message"])

    def may_cancel(self, method: str) -> bool:
        return True


@asynccontextmanager
async def through(connected: socket.socket, terminal: Terminal) -> AsyncIterator[Api]:
    async with await UNIXSocketStream.from_socket(connected) as stream, background() as tasks:
        connection = Connection(stream)

        async def read() -> None:
            await connection.read(_News(terminal), tasks)
            raise InvalidState(
                "daemonEnded", "The background process has ended. `subagent-lsp resume ID` takes up its agents."
            )

        tasks.start_soon(connection.write)
        tasks.start_soon(read)
        yield cast(Api, remote_api(connection, os.environ))
