"""Becomes the background process, unless there is one. It exits as soon as one listens, and a child goes on."""

import fcntl
import os
import socket
import sys
import time
from pathlib import Path

from lsp_server.background.reach import LOCK, SOCKET, dial, state_folder

_PATIENCE_SECONDS = 20


def _listens() -> bool:
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            dial(connection)
        except (FileNotFoundError, ConnectionError):
            return False
    return True


def _listener() -> socket.socket | None:
    """The lock is held until the process ends, so whoever has it may remove a stale socket."""
    folder = Path(state_folder())
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    os.chdir(folder)
    lock, deadline = os.open(LOCK, os.O_CREAT | os.O_RDWR, 0o600), time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:  # another is starting, running or ending
            if _listens():
                return None
            if time.monotonic() > deadline:
                sys.exit(f"Another one holds {folder / LOCK}, and does not listen.")
            time.sleep(0.02)
    Path(SOCKET).unlink(missing_ok=True)
    listener = socket.create_server(SOCKET, family=socket.AF_UNIX, backlog=128)
    Path(SOCKET).chmod(0o600)
    return listener


def main() -> None:
    try:
        listener = _listener()
    except OSError as error:
        sys.exit(f"It cannot listen in {state_folder()}: {error.strerror}.")
    if listener is None or os.fork():
        os._exit(0)
    os.setsid()
    for descriptor in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    from lsp_server.daemon.server import serve

    serve(listener)


if __name__ == "__main__":
    main()
