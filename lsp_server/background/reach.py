"""Connects to the user's background process, and starts it if need be. Every call may block."""

import json
import os
import socket
import sys

from lsp_server import __version__

SOCKET, LOCK = "daemon.sock", "daemon.lock"
_ANSWER_SECONDS = 30
_TRIES = 5


class Unreachable(OSError):
    """Says why, in a sentence."""


def state_folder() -> str:
    """As `UserDirs` has it."""
    usual = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/state"
    named = os.environ.get("XDG_STATE_HOME", "")
    return f"{named if named.startswith('/') else os.path.expanduser(usual)}/subagent-lsp"  # noqa: PTH111 (slow import)


def build() -> str:
    """Differs once the package has been installed anew."""
    return f"{__version__} {os.stat(__file__).st_mtime_ns}"  # noqa: PTH116


def connect(kind: str, *, starts: bool, **more: object) -> tuple[socket.socket, dict[str, object]] | None:
    """With its answer to our greeting. None if it does not run, and is not to be started."""
    if os.name != "posix":
        if starts:
            raise Unreachable("There is none on this system.")
        return None
    greeting = json.dumps({"kind": kind, "build": build(), "environ": dict(os.environ), **more}).encode() + b"\n"
    for _ in range(_TRIES):
        connection = socket.socket(socket.AF_UNIX)
        try:
            if answer := _greet(connection, greeting):
                return connection, answer
        except (FileNotFoundError, ConnectionError):
            pass  # there is none, or it is just ending
        except OSError as error:
            connection.close()
            why = f"It did not answer in {_ANSWER_SECONDS} seconds." if isinstance(error, TimeoutError) else str(error)
            raise Unreachable(why) from None
        connection.close()
        if not starts:
            return None
        _start()
    raise Unreachable("It ends as soon as it starts. The log may say why.")


def dial(connection: socket.socket) -> None:
    """From inside its folder, whose path may be too long for a socket's address."""
    here = os.open(".", getattr(os, "O_PATH", os.O_RDONLY))
    try:
        os.chdir(state_folder())
        connection.connect(SOCKET)
    finally:
        os.fchdir(here)
        os.close(here)


def _greet(connection: socket.socket, greeting: bytes) -> dict[str, object] | None:
    connection.settimeout(_ANSWER_SECONDS)
    dial(connection)
    connection.sendall(greeting)
    line = bytearray()
    while not line.endswith(b"\n"):
        if not (byte := connection.recv(1)):  # no more, since the rest is the caller's
            return None
        line += byte
    connection.settimeout(None)
    answer: dict[str, object] = json.loads(line)
    if "refused" in answer:
        raise Unreachable(str(answer["refused"]))
    return answer


def _start() -> None:
    """It gets no key of ours: each client brings its own."""
    import subprocess

    kept = ("HOME", "PATH", "LANG", "LC_", "TZ", "TMPDIR", "XDG_", "PYTHON", "SSL_CERT_", "LD_LIBRARY_PATH")
    environ = {
        name: value for name, value in os.environ.items() if name.startswith(kept) or name.upper().endswith("_PROXY")
    }
    try:
        argv = [sys.executable, "-P", "-m", "lsp_server.daemon.start"]
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, env=environ, timeout=_ANSWER_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unreachable(f"It could not be started: {error}") from None
    if done.returncode:
        raise Unreachable(done.stderr.decode(errors="replace").strip()[-500:] or f"It exited with {done.returncode}.")
