"""A server's process. The SDK's own waits up to four seconds for it to end, and leaves its children running."""

import os
import subprocess
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import anyio
from anyio.abc import Process

from lsp_server.sandbox.backends import find_program
from lsp_server.tools.mcp.launch import Program, ServerFault

_GRACE_SECONDS = 0.5
# Its stdin closes when we close it, and also when we are killed.
_WATCHER = 'read -r _; kill -s TERM -- "-$0" && sleep 0.2 && kill -s KILL -- "-$0"'


@asynccontextmanager
async def running(program: Program) -> AsyncIterator[Process]:
    """The process, and all in its group, end with the block."""
    async with AsyncExitStack() as stack:
        with anyio.CancelScope(shield=True):
            process = await _start(program)
            stack.push_async_callback(_reap, process)
            if os.name == "posix":
                watcher = await anyio.open_process(
                    ["/bin/sh", "-c", _WATCHER, str(process.pid)],
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env={"PATH": os.environ.get("PATH", os.defpath)},
                    start_new_session=True,
                )
                stack.push_async_callback(_let_end, watcher)
            stack.push_async_callback(_let_end, process)
        yield process


async def _start(program: Program) -> Process:
    name, *arguments = program.argv
    if os.name == "nt":  # it adds only .exe by itself, and npx is npx.cmd
        name = find_program(name, dict(program.env)) or name
    try:
        return await anyio.open_process(
            [name, *arguments], cwd=program.cwd, env=dict(program.env), start_new_session=True
        )
    except OSError as error:
        advice = "Install it, or correct `command` and `cwd`"
        raise ServerFault(
            f"could not be started: {error.filename or program.argv[0]}: {error.strerror}. {advice}"
        ) from None


async def _let_end(process: Process) -> None:
    assert process.stdin
    with anyio.move_on_after(_GRACE_SECONDS, shield=True), suppress(OSError, anyio.BrokenResourceError):
        await process.stdin.aclose()
        await process.wait()


async def _reap(process: Process) -> None:
    with anyio.move_on_after(_GRACE_SECONDS, shield=True):
        with suppress(ProcessLookupError):
            process.kill()
        await process.aclose()
