"""Runs the command line on a desk, in pipes or at a pseudo-terminal.

Each command is a process of its own, forked from one that has done the slow imports.
"""

import itertools
import json
import multiprocessing
import os
import pty
import re
import select
import signal
import sys
import termios
import time
from dataclasses import dataclass

PATIENCE = 60

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["lsp_server.frontends.cli.app", "lsp_server.models.connection", "pytest"])


def _become_command(arguments, folder, environ, streams):
    from lsp_server.main import main

    os.setsid()  # the first terminal that it opens becomes its own, so Ctrl+C reaches it
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a test run in the background ignores it
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(os.open(streams[number], os.O_WRONLY | os.O_CREAT if number else os.O_RDONLY), number)
        setattr(sys, name, os.fdopen(number, "w" if number else "r", encoding="utf-8", closefd=False))
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environ)
    sys.argv = ["subagent-lsp", *arguments]
    main()


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


class Terminal:
    def __init__(self, start, columns):
        self._ours, self._theirs = pty.openpty()
        termios.tcsetwinsize(self._ours, (40, columns))
        self._received, self._seen = b"", 0
        self.process = start([os.ttyname(self._theirs)] * 3)

    @property
    def raw(self):
        return self._received.decode(errors="replace")

    @property
    def text(self):
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", self.raw)

    def expect(self, text):
        """Reads until it appears, after what was expected before."""
        eventually(lambda: self._read() and text in self.text[self._seen :])
        self._seen = self.text.index(text, self._seen) + len(text)

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def answer(self, keys):
        self.expect("Allow?")
        self.type(f"{keys}\n")

    def finish(self):
        eventually(lambda: self._read() and self.process.exitcode is not None)
        self._read()
        assert "Traceback" not in self.text, self.text
        return self.process.exitcode

    def close(self):
        os.close(self._ours)
        os.close(self._theirs)

    def _read(self):
        while select.select([self._ours], [], [], 0)[0]:
            self._received += os.read(self._ours, 65536)
        return True


class CommandLine:
    def __init__(self, desk):
        self._desk, self._numbers = desk, itertools.count()
        self._processes, self._terminals = [], []

    def __call__(self, *arguments, stdin=""):
        return self.start(*arguments, stdin=stdin)[1]()

    def start(self, *arguments, stdin="", stdout=None):
        """The process, and a function that waits for its result."""
        streams = [self._desk.home.parent / f"stream-{next(self._numbers)}" for _ in range(3)]
        streams[0].write_text(stdin)
        streams[1].touch()
        process = self._fork(arguments, [streams[0], stdout or streams[1], streams[2]])

        def result():
            process.join(PATIENCE)
            out, err = (stream.read_bytes().decode() for stream in streams[1:])
            assert process.exitcode is not None and "Traceback" not in err, err
            return Result(process.exitcode, out, err)

        return process, result

    def at_terminal(self, *arguments, columns=120):
        self._terminals.append(Terminal(lambda streams: self._fork(arguments, streams), columns))
        return self._terminals[-1]

    def agents(self):
        return self("list", "--json").records[0]["agents"]

    def work(self, prompt, *flags):
        """The id of a worker that has ended."""
        return self("run", "--scope", "**", "--yes", "--json", *flags, prompt).records[-1]["id"]

    def clear(self):
        for process in self._processes:
            process.kill()
            process.join()
        for terminal in self._terminals:
            terminal.close()

    def _fork(self, arguments, streams):
        environ = self._desk.environ | {"TERM": "xterm-256color"}
        process = _FORKS.Process(
            target=_become_command, args=(list(map(str, arguments)), self._desk.root, environ, streams)
        )
        process.start()
        self._processes.append(process)
        return process
