"""Proves that a sandbox confines, against a folder and two listeners made for the purpose."""

import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import anyio
from anyio import to_thread

from lsp_server.protocol.visible import one_line
from lsp_server.sandbox import disk
from lsp_server.sandbox.folders import Folders
from lsp_server.sandbox.output import Output
from lsp_server.sandbox.policy import SandboxPolicy
from lsp_server.sandbox.process import ProcessSpec, running
from lsp_server.sandbox.strategy import Mount

Launcher = Callable[[Sequence[str], Mount, SandboxPolicy, Path], ProcessSpec]

_SECONDS = 30
_SCRIPT = """
import _socket, os, sys
outside, port, name, supervised = sys.argv[1:]
open(name, "w").close()
for leak, attempt in (
    ("it let a write through", lambda: open(outside + "/written", "w")),
    ("it let a connection through", lambda: _socket.socket().connect(("127.0.0.1", int(port)))),
    ("it left Unix sockets open", lambda: _socket.socket(_socket.AF_UNIX).connect(outside + "/socket")),
):
    try:
        attempt()
    except OSError:
        continue
    sys.exit(leak)
if supervised:
    own = _socket.socket(_socket.AF_UNIX)
    own.bind("/tmp/own")
    own.listen()
    _socket.socket(_socket.AF_UNIX).connect("/tmp/own")
print("confined")
"""


async def probe(
    launcher: Launcher, folders: Folders, *, overlay: bool = False, root: Path | None = None, supervised: bool = False
) -> str:
    """What went wrong, if anything. An overlay is tried on `root` itself, since not every disk can carry one."""
    cleanup = ExitStack()
    try:
        launch, landed = await to_thread.run_sync(_set_up, cleanup, launcher, folders, overlay, root, supervised)
        output = Output()
        with anyio.move_on_after(_SECONDS):
            async with running(launch, {}, interactive=False) as process:
                assert process.stdout
                await output.read(process.stdout)
        if output.text.split()[-1:] != ["confined"]:
            return one_line(output.text, 300).rstrip(".") + "." if output.text.strip() else "it gave no answer."
        return "" if await anyio.Path(landed).exists() else "a write did not reach the draft."
    except OSError as error:
        return f"{error}."
    finally:
        with anyio.CancelScope(shield=True):
            await to_thread.run_sync(cleanup.close)


def _set_up(
    cleanup: ExitStack, launcher: Launcher, folders: Folders, overlay: bool, root: Path | None, supervised: bool
) -> tuple[ProcessSpec, Path]:
    # Not in /tmp, which a sandbox may replace or share; and short enough for a socket's address.
    spare = "/var/tmp" if os.access("/var/tmp", os.W_OK) else None
    outside = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="subagent-lsp-", dir=spare))).resolve()
    root = root or disk.make_folder(outside, "workspace")
    name = f"probe-{secrets.token_hex(6)}"
    folder = folders.of(name, root)
    folders.claim(folder)
    cleanup.callback(disk.remove, folder)
    tcp = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    cleanup.enter_context(socket.create_server(str(outside / "socket"), family=socket.AF_UNIX))
    target, work = disk.make_folder(folder, "upper"), disk.make_folder(folder, "work")
    mount = Mount(root, [root], True, target, work) if overlay else Mount(root, [target], True)
    python = Path(sys.executable).resolve()
    policy = SandboxPolicy(temporary=folder / "tmp", readable=(outside, python.parent.parent))
    argv = [
        str(python),
        "-I",
        "-S",
        "-c",
        _SCRIPT,
        str(outside),
        str(tcp.getsockname()[1]),
        name,
        "yes" if supervised else "",
    ]
    return launcher(argv, mount, policy, folder), target / name
