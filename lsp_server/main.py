"""The console script. An editor's way to the server imports nothing of the command line."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress

from lsp_server import __version__

_SERVE = re.compile(r"(serve\0)?(--shared\0|--stdio\0|--clientProcessId[=\0][0-9]+\0)*")
_INTERRUPTED = 1


def main() -> None:
    arguments = sys.argv[1:]
    if _SERVE.fullmatch("".join(f"{argument}\0" for argument in arguments)):
        _serve(shared="--shared" in arguments)
    elif arguments == ["--version"]:
        print(f"subagent-lsp {__version__}")
    else:
        _run_command(arguments)


def _serve(*, shared: bool) -> None:
    warning = None
    if shared:
        from lsp_server.background.relay import relay

        warning = f"Agents end with this editor, since the background process cannot be used. {relay()}"
    from lsp_server.frontends.lsp import server

    server.serve(warning)


def _run_command(arguments: Sequence[str]) -> None:
    try:
        from lsp_server.frontends.cli.app import execute

        status = execute(arguments)
    except KeyboardInterrupt:
        status = _INTERRUPTED
    for stream in filter(None, [sys.stdout, sys.stderr]):
        with suppress(OSError):
            stream.flush()
    os._exit(status)  # a tool's thread may be stuck, and nothing is left to save
