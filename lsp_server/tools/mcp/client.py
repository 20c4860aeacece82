"""One live connection, through the official SDK. Importing this takes about a second."""

import base64
import json
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared.message import SessionMessage

from lsp_server import __version__
from lsp_server.concurrency import innermost
from lsp_server.protocol import limits
from lsp_server.tools.mcp.launch import HttpServer, Program, ServerFault
from lsp_server.tools.mcp.process import running
from lsp_server.tools.mcp.tools import Attach, Offer
from lsp_server.tools.pipes import Pipes
from lsp_server.tools.tool import ToolError


class McpSession:
    offers: list[Offer]
    instructions: str | None
    _client: Client

    def __init__(self, launch: Program | HttpServer) -> None:
        self.over = anyio.Event()
        self._launch = launch
        self._pipes: Pipes | None = None

    async def serve(self, startup_seconds: float, settled: Callable[[str | None], None]) -> None:
        """Runs until `over`. `settled` hears first that the server is ready, or why it is not."""
        async with AsyncExitStack() as stack:
            tasks = await stack.enter_async_context(anyio.create_task_group())
            stack.callback(tasks.cancel_scope.cancel)
            if isinstance(self._launch, Program):
                self._pipes = Pipes(await stack.enter_async_context(running(self._launch)))
                tasks.start_soon(self._pipes.drain_stderr)
            with anyio.move_on_after(startup_seconds) as startup:
                try:
                    await self._converse(startup, lambda: settled(None))
                except Exception as error:
                    settled(f"failed: {_reason(error)}.{await self._last_words()}")
            if startup.cancelled_caught:
                late = f"did not start within {startup_seconds:g} seconds (startup_timeout_sec)."
                settled(late + await self._last_words())

    async def call(self, tool: str, arguments: dict[str, Any], attach: Attach) -> str | None:
        """None if the server has forgotten this session, and so did nothing."""
        try:
            result = await self._client.call_tool(tool, arguments)
        except SessionNotFoundError:
            self.over.set()
            return None
        except ConnectionClosedError:
            self.over.set()
            fault = "went away during the call, which may have had its effect. The next call connects anew."
            raise ServerFault(fault + await self._last_words()) from None
        except Exception as error:
            raise ServerFault(f"failed: {_reason(error)}") from None
        text = "\n".join(_as_text(block, attach) for block in result.content)
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        if result.is_error:
            raise ToolError(text or "The tool failed, and gave no reason.")
        return text or "(The tool returned nothing.)"

    async def _converse(self, startup: anyio.CancelScope, ready: Callable[[], None]) -> None:
        """The old handshake goes first, since many older servers stall or crash on the newer probe."""
        for mode in ("legacy", "auto"):
            transport = self._over_http(self._launch) if isinstance(self._launch, HttpServer) else self._over_stdio()
            me = types.Implementation(name="subagent-lsp", version=__version__)
            connected = False
            try:
                async with Client(transport, mode=mode, client_info=me, validate_tool_results=False) as self._client:
                    connected = True
                    self.offers, self.instructions = await self._list(), self._client.instructions
                    startup.deadline = float("inf")
                    ready()
                    await self.over.wait()
                return
            except Exception as error:
                cause = innermost(error)
                if connected or mode == "auto" or not isinstance(cause, MCPError) or self.over.is_set():
                    raise

    async def _list(self) -> list[Offer]:
        tools: dict[str, types.Tool] = {}
        cursors: list[str | None] = [None]
        while len(tools) <= limits.MCP_TOOLS:
            try:
                page = await self._client.list_tools(cursor=cursors[-1])
            except MCPError as error:
                if error.code != types.METHOD_NOT_FOUND:
                    raise
                return []
            tools |= {tool.name: tool for tool in page.tools}
            if not page.next_cursor or page.next_cursor in cursors:
                return [
                    Offer(
                        name,
                        tool.description or "",
                        tool.input_schema,
                        bool(tool.annotations and tool.annotations.read_only_hint),
                    )
                    for name, tool in tools.items()
                ]
            cursors.append(page.next_cursor)
        raise ServerFault(f"its tools are past the limit of {limits.MCP_TOOLS}")

    @asynccontextmanager
    async def _over_http(self, endpoint: HttpServer) -> AsyncIterator[Any]:
        # Making a client loads the certificates, which blocks. Our callers set the time limits.
        http = await anyio.to_thread.run_sync(lambda: httpx2.AsyncClient(headers=endpoint.headers, timeout=None))
        async with (
            http,
            streamable_http_client(
                endpoint.url, http_client=http, max_sse_event_size=limits.MESSAGE_BYTES, keep_open_on_network_error=True
            ) as streams,
        ):
            try:
                yield streams
            finally:
                http.timeout = httpx2.Timeout(0.5)  # the farewell must not hold up our own exit

    @asynccontextmanager
    async def _over_stdio(self) -> AsyncIterator[Any]:
        pipes = self._pipes
        assert pipes
        to_sdk, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, from_sdk = anyio.create_memory_object_stream[SessionMessage]()

        async def read() -> None:
            with to_sdk, suppress(anyio.BrokenResourceError):
                while (line := await pipes.receive()) is not None:
                    with suppress(ValueError):  # many servers print a banner
                        message = types.jsonrpc_message_adapter.validate_json(line.decode(errors="replace"))
                        await to_sdk.send(SessionMessage(message))
                self.over.set()

        async def write() -> None:
            async for each in from_sdk:
                await pipes.send(each.message.model_dump_json(by_alias=True, exclude_unset=True))

        with to_sdk, incoming, outgoing, from_sdk:
            async with anyio.create_task_group() as pumps:
                pumps.start_soon(read)
                pumps.start_soon(write)
                yield incoming, outgoing
                pumps.cancel_scope.cancel()

    async def _last_words(self) -> str:
        return await self._pipes.last_words() if self._pipes else ""


def _reason(error: BaseException) -> str:
    cause = innermost(error)
    return (str(cause) or type(cause).__name__)[:2000].rstrip(".")


def _as_text(block: types.ContentBlock, attach: Attach) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return resource.text
        case types.ImageContent():
            with suppress(ValueError):
                return f"[A picture. {attach(base64.b64decode(block.data))}]"
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[{block.type} content, which cannot be shown]"
