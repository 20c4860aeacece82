"""Starts a process, and sees to it that nothing that it started is left."""

import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import Process
from attrs import frozen

_REAPER = str(Path(__file__).with_name("reaper.py"))
_PATIENCE_SECONDS = 5
_UNMOUNT_SECONDS = 0.05  # unmounting an overlay flushes the whole disk, which the kernel can finish on its own


class SandboxError(OSError):
    """The command could not be started, or what it wrote could not be kept."""


@frozen
class ProcessSpec:
    argv: Sequence[str]
    cwd: Path
    isolated: bool = False  # under bubblewrap, whose PID namespace ends with the server
    seccomp: bytes = b""


@asynccontextmanager
async def running(
    launch: ProcessSpec,
    environment: Mapping[str, str],
    *,
    interactive: bool,
    all_ended: Callable[[], bool] = lambda: False,
) -> AsyncIterator[Process]:
    """Unless `interactive`, there is no stdin and stderr joins stdout. Its own session keeps it from our terminal."""
    with ExitStack() as lifeline:
        with ExitStack() as passed, anyio.CancelScope(shield=True):
            argv, descriptors = list(launch.argv), []
            if launch.isolated and not interactive:
                argv.insert(1, "--as-pid-1")
            if launch.seccomp or not (launch.isolated or os.name == "nt"):
                theirs, ours = os.pipe()
                descriptors.append(theirs)
                passed.callback(os.close, theirs)
                lifeline.callback(os.close, ours)
                if launch.seccomp:
                    os.write(ours, launch.seccomp)
                    lifeline.close()
                    argv[1:1] = ["--seccomp", str(theirs)]
                else:
                    argv[:0] = [sys.executable, "-I", "-S", _REAPER, str(theirs)]
            process = await anyio.open_process(
                argv,
                stdin=subprocess.PIPE if interactive else subprocess.DEVNULL,
                stderr=subprocess.PIPE if interactive else subprocess.STDOUT,
                cwd=launch.cwd,
                env={**environment, "PWD": str(launch.cwd)},
                start_new_session=True,
                pass_fds=descriptors,
            )
        try:
            yield process
        finally:
            lifeline.close()
            with anyio.move_on_after(_UNMOUNT_SECONDS if all_ended() else _PATIENCE_SECONDS, shield=True):
                await (process.aclose() if all_ended() else _end(process, launch))


async def _end(process: Process, launch: ProcessSpec) -> None:
    try:
        if sys.platform == "win32":
            await anyio.run_process(["taskkill", "/F", "/T", "/PID", str(process.pid)], check=False)
        elif launch.isolated:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # the group holds the namespace's first process
        # The pipe closes when the last of them has gone, and only then have the writes stopped.
        with suppress(anyio.EndOfStream, anyio.ClosedResourceError, anyio.BrokenResourceError, RuntimeError):
            while process.stdout:
                await process.stdout.receive()
    finally:
        await process.aclose()
