"""The language server's process, from its first message to its exit."""

import gc
import logging
import os
import sys
from collections.abc import Callable
from typing import NoReturn

import anyio

from lsp_server.concurrency import background, first_of, hear_stop_signals, run_for_good
from lsp_server.frontends.lsp.lifecycle import Lifecycle
from lsp_server.frontends.lsp.session import Host
from lsp_server.frontends.lsp.stdio import Stdio
from lsp_server.protocol.rpc import Connection

log = logging.getLogger(__name__)

_EXIT_SECONDS = 1.6  # whatever is stuck, the process is gone within two seconds
_DRAIN_SECONDS = 0.3
_SWITCH_SECONDS = 0.001  # a busy tool's thread hands the interpreter back this soon, so requests stay quick
YOUNG_OBJECTS = 10_000  # at the usual 700, the requests in flight survive a collection and soon force a full one


def tune() -> None:
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(YOUNG_OBJECTS)


def serve(warning: str | None = None) -> NoReturn:
    if os.isatty(0):
        print("Serving LSP on stdio, for an editor. Ctrl+C ends it; --help lists the commands.", file=sys.stderr)
    stderr = logging.StreamHandler()
    stderr.setLevel(logging.WARNING)
    logging.basicConfig(handlers=[stderr], format="%(levelname)s %(name)s: %(message)s", force=True)
    tune()
    try:
        run_for_good(_serve(Host(os.environ, None, warning)))
    except Exception:
        log.exception("The server failed")
    os._exit(1)


async def _serve(host: Host) -> NoReturn:
    # A tool's thread may be stuck, and nothing is left to save.
    await converse(Connection(Stdio()), host, lambda is_shut_down: os._exit(0 if is_shut_down else 1))
    raise AssertionError


async def converse(connection: Connection, host: Host, ended: Callable[[bool], object] = lambda _: None) -> None:
    """With one editor, until it leaves. `ended` hears whether it had asked to shut down."""
    async with background() as tasks:
        lifecycle = Lifecycle(connection, tasks, host)
        if not host.core:
            await tasks.start(hear_stop_signals, lambda _: lifecycle.ending.set())
        tasks.start_soon(connection.write)
        # In a shared core, a request that changes things ends though its editor has gone.
        await first_of(
            lambda: connection.read(lifecycle, host.core.tasks if host.core else tasks), lifecycle.ending.wait
        )
        lifecycle.ending.set()
        connection.abandon_requests()
        with anyio.move_on_after(_EXIT_SECONDS):
            await lifecycle.until_ended()
        with anyio.move_on_after(_DRAIN_SECONDS):
            await connection.drain()
        ended(lifecycle.is_shut_down)
