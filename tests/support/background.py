"""The background process of a desk, as a client finds it."""

import json
import os
import signal
import socket
from contextlib import chdir

import psutil

from lsp_server.testing.client import until


def status(desk):
    """Empty if it does not run."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            with chdir(f"{desk.environ['XDG_STATE_HOME']}/subagent-lsp"):
                connection.connect("daemon.sock")
            connection.sendall(b'{"kind": "status", "environ": {}}\n')
            return json.loads(connection.makefile().readline() or "{}")
        except (FileNotFoundError, ConnectionError):
            return {}


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def kill(pid):
    os.kill(pid, signal.SIGKILL)
    await until(lambda: has_ended(pid))
