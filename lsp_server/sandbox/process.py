"""Starts a process, and sees to it that nothing that it started is left."""

import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import Process
from attrs import frozen

from lsp_server.sandbox import child
from lsp_server.sandbox.child import Child
from lsp_server.sandbox.seccomp import Filter

_REAPER = str(Path(__file__).with_name("reaper.py"))
_PATIENCE_SECONDS = 5

Running = Process | Child


class SandboxError(OSError):
    """The command could not be started, or what it wrote could not be kept."""


@frozen
class ProcessSpec:
    argv: Sequence[str]
    cwd: Path
    isolated: bool = False  # under bubblewrap, whose PID namespace ends with the server
    seccomp: Filter | None = None
    answer: Callable[[int], None] | None = None  # for what the filter asks
    prefix: Sequence[str] = ()  # a program that runs bubblewrap


def running(
    launch: ProcessSpec,
    environment: Mapping[str, str],
    *,
    interactive: bool,
    all_ended: Callable[[], bool] = lambda: False,
) -> AbstractAsyncContextManager[Running]:
    """Unless `interactive`, there is no stdin and stderr joins stdout. Its own session keeps it from our terminal."""
    environment = {**environment, "PWD": str(launch.cwd)}
    if launch.isolated:
        return _isolated(launch, environment, interactive, all_ended)
    return _under_reaper(launch, environment, interactive)


@asynccontextmanager
async def _isolated(
    launch: ProcessSpec, environment: Mapping[str, str], interactive: bool, all_ended: Callable[[], bool]
) -> AsyncIterator[Running]:
    program, *options = launch.argv
    argv = [*launch.prefix, program, *(() if interactive else ["--as-pid-1"]), *options]
    with anyio.CancelScope(shield=True):
        process = await child.start(
            argv, launch.cwd, environment, launch.seccomp, launch.answer, interactive=interactive
        )
    try:
        yield process
    finally:
        if not all_ended():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # the group holds the namespace's first process
            await _drain(process)
        await process.aclose()


@asynccontextmanager
async def _under_reaper(
    launch: ProcessSpec, environment: Mapping[str, str], interactive: bool
) -> AsyncIterator[Running]:
    with ExitStack() as lifeline:
        with ExitStack() as passed, anyio.CancelScope(shield=True):
            argv, descriptors = list(launch.argv), []
            if os.name != "nt":
                theirs, ours = os.pipe()
                descriptors.append(theirs)
                passed.callback(os.close, theirs)
                lifeline.callback(os.close, ours)
                argv[:0] = [sys.executable, "-I", "-S", _REAPER, str(theirs)]
            process = await anyio.open_process(
                argv,
                stdin=subprocess.PIPE if interactive else subprocess.DEVNULL,
                stderr=subprocess.PIPE if interactive else subprocess.STDOUT,
                cwd=launch.cwd,
                env=environment,
                start_new_session=True,
                pass_fds=descriptors,
            )
        try:
            yield process
        finally:
            lifeline.close()
            with anyio.move_on_after(2 * _PATIENCE_SECONDS, shield=True):
                if sys.platform == "win32":
                    await anyio.run_process(["taskkill", "/F", "/T", "/PID", str(process.pid)], check=False)
                await _drain(process)
                await process.aclose()


async def _drain(process: Running) -> None:
    """The pipe closes when the last of them has gone, and only then have the writes stopped."""
    gone = anyio.EndOfStream, anyio.ClosedResourceError, anyio.BrokenResourceError, anyio.BusyResourceError
    with anyio.move_on_after(_PATIENCE_SECONDS, shield=True), suppress(*gone, RuntimeError):
        while process.stdout:
            await process.stdout.receive()


@contextmanager
def paused(parents: Collection[int]) -> Iterator[None]:
    """Their descendants stand still, so that no file is read half written, and no folder becomes a link. Blocks."""
    if not parents:
        yield
        return
    import psutil

    def descendants() -> Iterator[psutil.Process]:
        for parent in parents:
            with suppress(psutil.Error):
                yield from psutil.Process(parent).children(recursive=True)

    stopped: list[psutil.Process] = []
    try:
        while more := [each for each in descendants() if each not in stopped]:
            stopped += more
            for each in more:
                with suppress(psutil.Error):
                    each.suspend()
        yield
    finally:
        for each in reversed(stopped):
            with suppress(psutil.Error):
                each.resume()
