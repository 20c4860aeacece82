"""The child's line to the server: one JSON value a line, on stdin and stdout."""

import ctypes
import json
import os
import queue
import signal
import sys
import threading
from typing import Any


class Unavailable(Exception):
    """The model cannot be had. The message tells the user what to do."""


class Parent:
    def __init__(self) -> None:
        self._out = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)  # llama.cpp prints too
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._progress = ""
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, **message: object) -> None:
        print(json.dumps(message), file=self._out, flush=True)

    def receive(self) -> Any:
        return self._inbox.get()

    def progress(self, text: str) -> None:
        if text != self._progress:
            self._progress = text
            self.send(progress=text)

    def confirm(self, title: str, detail: str) -> bool:
        self.send(title=title, detail=detail)
        return self.receive() is True

    def expect_only_hangup(self) -> None:
        """Loading a model holds the GIL, and so stops `_listen`. From here on, a signal from stdin exits in C."""
        if sys.platform != "win32":
            import fcntl

            libc = ctypes.CDLL(None)
            libc.signal(int(signal.SIGIO), libc._exit)
            fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
            fcntl.fcntl(0, fcntl.F_SETFL, fcntl.fcntl(0, fcntl.F_GETFL) | os.O_ASYNC)

    def _listen(self) -> None:
        for line in sys.stdin:
            self._inbox.put(json.loads(line))
        os._exit(0)  # the pipe closes however the server ends, a kill included
