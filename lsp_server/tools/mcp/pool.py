"""Connections that agents share. A server starts with its first user and ends with its last."""

import importlib
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import anyio
from anyio.abc import TaskGroup

from lsp_server.concurrency import innermost
from lsp_server.config.settings import McpServer, Settings
from lsp_server.protocol.text import readable
from lsp_server.protocol.visible import cut_middle
from lsp_server.tools.mcp.launch import HttpServer, Program, ServerFault, launch_of
from lsp_server.tools.mcp.tools import Attach, as_tool, is_wanted
from lsp_server.tools.tool import Tool, ToolError

if TYPE_CHECKING:
    from lsp_server.tools.mcp.client import McpSession


_INSTRUCTION_CHARACTERS = 4000


class Served(NamedTuple):
    tools: list[Tool]
    instructions: dict[str, str]  # by server


class _Attempt:
    """One life of a server."""

    def __init__(self) -> None:
        self.scope = anyio.CancelScope()
        self._settled = anyio.Event()
        self._session: McpSession | None = None
        self._fault: str | None = None

    @property
    def is_over(self) -> bool:
        return bool(self._fault or (self._settled.is_set() and self._session and self._session.over.is_set()))

    async def run(self, launch: Program | HttpServer, startup_seconds: float) -> None:
        try:
            with self.scope:
                load = partial(importlib.import_module, "lsp_server.tools.mcp.client")
                self._session = session = (await anyio.to_thread.run_sync(load, abandon_on_cancel=True)).McpSession(
                    launch
                )
                await session.serve(startup_seconds, self._settle)
        except Exception as error:  # one server's failure must not end the others
            cause = innermost(error)
            self._settle(f"{cause}." if isinstance(cause, ServerFault) else f"failed: {cause}.")
        finally:
            self._settle("has ended.")

    async def session(self) -> "McpSession":
        await self._settled.wait()
        if self._fault or not self._session:
            raise ServerFault(self._fault)
        return self._session

    def _settle(self, fault: str | None) -> None:
        self._fault = self._fault or fault
        self._settled.set()


class _Connection:
    def __init__(self, launch: Program | HttpServer, tasks: TaskGroup) -> None:
        self.users = 0
        self._launch, self._tasks = launch, tasks
        self._attempt: _Attempt | None = None

    def attempt(self, server: McpServer) -> _Attempt:
        """The live one, or a new one if the server has died."""
        if self._attempt is None or self._attempt.is_over:
            self._attempt = _Attempt()
            self._tasks.start_soon(self._attempt.run, self._launch, server.startup_timeout_sec)
        return self._attempt

    async def call(self, server: McpServer, tool: str, arguments: dict[str, Any], attach: Attach) -> str:
        for _ in range(2):
            session = await self.attempt(server).session()
            with anyio.move_on_after(server.tool_timeout_sec) as timer:
                result = await session.call(tool, arguments, attach)
            if timer.cancelled_caught:
                raise ServerFault(
                    f"timed out: no answer within {server.tool_timeout_sec:g} seconds (tool_timeout_sec)."
                    " The call may still have its effect."
                )
            if result is not None:
                return result
        raise ServerFault("forgets each session as soon as it is made.")

    def close(self) -> None:
        if self._attempt:
            self._attempt.scope.cancel()


class McpPool:
    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._connections: dict[tuple[str, Program | HttpServer], _Connection] = {}

    @asynccontextmanager
    async def lease(
        self, settings: Settings, root: Path, environ: Mapping[str, str], notice: Callable[[str], None]
    ) -> AsyncIterator[Served]:
        """The tools for one agent's run. Raises ToolError if a `required` server fails."""

        def failed(name: str, fault: ServerFault) -> None:
            if settings.mcp_servers[name].required:
                raise ToolError(f"The MCP server {name} {fault}") from None
            notice(f"Going on without the MCP server {name}, which {fault}")

        def withheld(name: str, what: str) -> None:
            notice(f"The MCP server {name} is set up by the project, so it does not get {what}: a provider's key.")

        with ExitStack() as held:
            starting: list[tuple[str, McpServer, _Connection, _Attempt]] = []
            for name, server in settings.mcp_servers.items():
                if not (server.enabled and (server.command or server.url)):
                    continue
                try:
                    launch = launch_of(server, settings, root, environ, partial(withheld, name))
                except ServerFault as fault:
                    failed(name, fault)
                    continue
                connection = self._connections.setdefault((name, launch), _Connection(launch, self._tasks))
                connection.users += 1
                held.callback(self._release, (name, launch))
                starting.append((name, server, connection, connection.attempt(server)))
            tools, instructions = dict[str, Tool](), dict[str, str]()
            for name, server, connection, attempt in starting:
                try:
                    session = await attempt.session()
                except ServerFault as fault:
                    failed(name, fault)
                    continue
                if session.instructions:
                    instructions[name] = cut_middle(readable(session.instructions), _INSTRUCTION_CHARACTERS)
                for offer in session.offers:
                    if is_wanted(offer, server):
                        tool = as_tool(name, server, offer, partial(connection.call, server), tools)
                        tools[tool.name] = tool
            yield Served(list(tools.values()), instructions)

    def _release(self, key: tuple[str, Program | HttpServer]) -> None:
        connection = self._connections[key]
        connection.users -= 1
        if not connection.users:
            del self._connections[key]
            connection.close()
