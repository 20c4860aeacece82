"""Accepts clients, gives each a front end, and ends once it has been idle for long enough."""

import importlib
import json
import logging
import os
import pkgutil
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import anyio
from anyio import to_thread
from anyio.abc import ByteStream, UNIXSocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

import lsp_server
from lsp_server.background.reach import SOCKET, build
from lsp_server.concurrency import background, first_of, hear_stop_signals, run_for_good
from lsp_server.core.core import Core, open_core
from lsp_server.daemon.api_server import serve_api
from lsp_server.daemon.peers import refusal_of
from lsp_server.frontends.lsp.server import converse, tune
from lsp_server.frontends.lsp.session import Host
from lsp_server.protocol import limits
from lsp_server.protocol.rpc import Connection
from lsp_server.protocol.visible import counted

log = logging.getLogger(__name__)

_GREETING_SECONDS = 10
_CHECK_SECONDS = 0.2
_OLDER = "The background process is of an earlier install. It ends once its agents have, and no client is attached."


class Daemon:
    def __init__(self, core: Core, listener: socket.socket) -> None:
        self._core, self._listener = core, listener
        self._build, self._socket = build(), Path(SOCKET).absolute()
        self._connections = 0
        self._is_outdated = False
        self._ending = anyio.Event()

    async def run(self) -> None:
        async with background() as self._tasks:
            await self._tasks.start(hear_stop_signals, lambda _: self._ending.set())
            self._tasks.start_soon(to_thread.run_sync, _import_everything)
            await first_of(self._accept, self._until_idle, self._ending.wait)
            self._listener.close()  # so that the next client starts another
            await self._core.end()

    async def _accept(self) -> None:
        self._listener.setblocking(False)
        while True:
            await anyio.wait_readable(self._listener)
            try:
                self._tasks.start_soon(self._serve, self._listener.accept()[0])
                self._connections += 1
            except OSError as error:  # out of descriptors, say: those that it has go on
                log.warning("No connection was accepted: %s", error)
                await anyio.sleep(_CHECK_SECONDS)

    async def _until_idle(self) -> None:
        """Without its socket nobody can reach it, as when the state folder has been deleted."""
        since = anyio.current_time()
        while True:
            await anyio.sleep(_CHECK_SECONDS)
            is_lost = not os.path.exists(self._socket)  # noqa: PTH110 (it never raises)
            if self._connections or (self._core.supervisor.runs and not is_lost):
                since = anyio.current_time()
            elif is_lost or self._is_outdated or anyio.current_time() - since >= self._core.idle_seconds:
                return

    async def _serve(self, connection: socket.socket) -> None:
        try:
            async with await UNIXSocketStream.from_socket(connection) as stream:
                with anyio.fail_after(_GREETING_SECONDS):
                    # The client sends no more until it has the answer.
                    greeting = json.loads(await BufferedByteReceiveStream(stream).receive_until(b"\n", 4 * limits.MIB))
                if why := await to_thread.run_sync(refusal_of, connection, greeting["environ"]):
                    await _answer(stream, refused=why)
                else:
                    await self._converse(stream, greeting)
        except (anyio.IncompleteRead, anyio.BrokenResourceError, anyio.DelimiterNotFound, TimeoutError):
            pass  # such as a starter's look at whether we listen
        except Exception:  # one client's fault must not end the others
            log.exception("A connection failed")
        finally:
            self._connections -= 1

    async def _converse(self, stream: ByteStream, greeting: dict[str, Any]) -> None:
        core, kind, active = self._core, greeting["kind"], len(self._core.supervisor.runs)
        if kind == "status":
            await _answer(stream, running=True, pid=os.getpid(), clients=len(core.clients), activeAgents=active)
        elif kind == "stop" and active and not greeting.get("force"):
            await _answer(stream, refused=f"It has {counted(active, 'active agent')}. --force interrupts them.")
        elif kind == "stop":
            self._ending.set()
            await _answer(stream, pid=os.getpid())
            await anyio.sleep_forever()  # so that the client can wait for our end
        elif greeting["build"] != self._build and not (active or core.clients):
            self._ending.set()  # the client starts its own
            await anyio.sleep_forever()
        else:
            is_older = greeting["build"] != self._build
            self._is_outdated |= is_older
            await _answer(stream, pid=os.getpid())
            host = Host(greeting["environ"], core, _OLDER if is_older else None)
            await (
                converse(Connection(stream), host) if kind == "lsp" else serve_api(Connection(stream), host, greeting)
            )


async def _answer(stream: ByteStream, **fields: object) -> None:
    await stream.send(json.dumps(fields).encode() + b"\n")


def _import_everything() -> None:
    """An upgrade may replace our files while we run, and a late import would then mix two versions."""
    for module in pkgutil.walk_packages(lsp_server.__path__, "lsp_server."):
        if not any(part in module.name for part in (".embedded.", ".terminal.")) and not module.name.endswith(
            ("mcp.client", "external.session")
        ):
            with suppress(ImportError):
                importlib.import_module(module.name)


def serve(listener: socket.socket) -> NoReturn:
    async def main() -> None:
        async with open_core(os.environ, is_shared=True) as core:
            await Daemon(core, listener).run()

    tune()
    try:
        run_for_good(main())
    except Exception:
        log.exception("The background process failed")
    os._exit(0)  # a tool's thread may be stuck, and nothing is left to save
