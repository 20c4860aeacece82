"""The language server's process, from its first message to its exit."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn, cast

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from lsp_server import __version__
from lsp_server.frontends.lsp.rpc import Rpc
from lsp_server.frontends.lsp.session import LspSession
from lsp_server.frontends.lsp.stdio import Stdio

log = logging.getLogger(__name__)

_EXIT_SECONDS = 1.6  # whatever is stuck, the process is gone within two seconds
_EDITOR_POLL_SECONDS = 0.25
_SWITCH_SECONDS = 0.001  # a busy tool's thread hands the interpreter back this soon, so requests stay quick
YOUNG_OBJECTS = 10_000  # at the usual 700, the requests in flight survive a collection and soon force a full one


class Server(LanguageServer):
    def __init__(self) -> None:
        super().__init__("subagent-lsp", __version__, protocol_cls=Rpc)
        self.rpc = cast(Rpc, self.protocol)
        self._ended = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self.feature(types.INITIALIZE)(lambda params: self._initialize(params))
        self.rpc.notifications[types.EXIT] = lambda _: self._ended.set()

    def report_server_error(self, error: Exception, source: object) -> None:
        """pygls would show it to the user. It has logged it already."""

    async def run(self, stdio: Stdio) -> None:
        loop = asyncio.get_running_loop()
        self.rpc.set_writer(stdio)
        soon: Callable[..., Any] = loop.call_soon_threadsafe
        stdio.listen(partial(soon, self.rpc.receive), partial(soon, self.rpc.refuse), partial(soon, self._ended.set))
        if os.name == "posix":
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                loop.add_signal_handler(number, self._ended.set)
        await self._ended.wait()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_EXIT_SECONDS)

    def _initialize(self, params: types.InitializeParams) -> None:
        session = LspSession(self.rpc, params)
        self._tasks.append(asyncio.create_task(self._serve(session)))
        if os.name == "posix" and params.process_id and _is_alive(params.process_id):
            self._tasks.append(asyncio.create_task(self._outlive_no_editor(params.process_id)))

    async def _serve(self, session: LspSession) -> None:
        try:
            await session.serve(self._ended)
        except Exception:
            log.exception("The server failed")
        self._ended.set()

    async def _outlive_no_editor(self, pid: int) -> None:
        """Another of its children may hold our stdin open."""
        while _is_alive(pid) and not self._ended.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ended.wait(), _EDITOR_POLL_SECONDS)
        self._ended.set()


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError):
        return False
    return pid > 0


def serve() -> NoReturn:
    logging.basicConfig(stream=sys.stderr, level=logging.WARNING, format="%(levelname)s %(name)s: %(message)s")
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(YOUNG_OBJECTS)
    stdio, server = Stdio(), Server()
    asyncio.new_event_loop().run_until_complete(server.run(stdio))
    stdio.close()
    os._exit(0 if server.rpc.is_shut_down else 1)  # a tool's thread may be stuck, and nothing is left to save
