"""Who may connect: the user's own programs, and none that an agent has started."""

import os
import socket
import struct
import sys
from collections.abc import Mapping
from contextlib import suppress

import psutil

from lsp_server.sandbox.environment import IN_DRAFT

_SOL_LOCAL, _LOCAL_PEERPID = 0, 2


def refusal_of(connection: socket.socket, environ: Mapping[str, str]) -> str | None:
    """A sandbox hides the socket. This is for commands that have none. Blocks."""
    if sys.platform == "linux":
        pid, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    else:
        pid, user = connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID), os.getuid()  # the folder's mode keeps others out
    if user != os.getuid():
        return "It belongs to another user."
    is_ours = False
    with suppress(psutil.Error):
        is_ours = bool(pid) and os.getpid() in (parent.pid for parent in psutil.Process(pid).parents())
    return "An agent's own command cannot use it." if is_ours or IN_DRAFT in environ else None
