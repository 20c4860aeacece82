"""`serve --shared`: passes bytes between an editor and the background process."""

import os
import socket
import threading
from contextlib import suppress

from lsp_server.background.reach import Unreachable, connect

_CHUNK = 1 << 18


def relay() -> str:
    """Returns only if the background process cannot be had, with the reason."""
    try:
        found = connect("lsp", starts=True)
    except Unreachable as error:
        return str(error)
    assert found
    connection, is_shut_down = found[0], threading.Event()

    def forward() -> None:
        with suppress(OSError):
            while data := os.read(0, _CHUNK):
                if b'"shutdown"' in data:
                    is_shut_down.set()
                connection.sendall(data)
        with suppress(OSError):
            connection.shutdown(socket.SHUT_WR)

    threading.Thread(target=forward, daemon=True).start()
    with suppress(OSError):
        while data := memoryview(connection.recv(_CHUNK)):
            while data:
                data = data[os.write(1, data) :]
    os._exit(0 if is_shut_down.is_set() else 1)
