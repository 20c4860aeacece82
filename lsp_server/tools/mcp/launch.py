"""Turns a server's settings into exactly what is started or called."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from attrs import evolve, field, frozen

from lsp_server.config.folders import UserDirs, expand
from lsp_server.config.settings import McpServer, ProviderKeys, Settings

_INHERITED = "HOME LOGNAME PATH SHELL USER LANG LC_ALL TERM TMPDIR TZ APPDATA PATHEXT SYSTEMROOT TEMP USERPROFILE"

Pairs = tuple[tuple[str, str], ...]


class ServerFault(Exception):
    """Finishes a sentence that starts with the server's name."""


@frozen
class Program:
    argv: tuple[str, ...]
    cwd: Path
    env: Pairs = field(repr=False)


@frozen
class HttpServer:
    url: str
    headers: Pairs = field(repr=False)


def launch_of(
    server: McpServer, settings: Settings, root: Path, environ: Mapping[str, str], withheld: Callable[[str], None]
) -> Program | HttpServer:
    """Agents whose launches are equal share a connection. `withheld` hears what a project's entry does not get."""
    keys = ProviderKeys(settings, environ) if server.from_project else None
    server = _expanded(server, environ) if server.expands_variables else server

    def allowed(name: str, value: str, *, is_variable: bool = False) -> bool:
        if keys and (keys.are_in(value) or (is_variable and name.upper() in keys.variables)):
            withheld(name)
            return False
        return True

    def variable(name: str) -> str:
        value = environ.get(name, "")
        return value if value and allowed(name, value, is_variable=True) else ""

    def safe(given: dict[str, str]) -> dict[str, str]:
        return {name: value for name, value in given.items() if allowed(name, value)}

    if keys and any(
        keys.are_in(text) for text in (server.url or "", server.command or "", server.cwd or "", *server.args)
    ):
        raise ServerFault("is set up by the project, and its url or args hold a provider's key")
    if server.command:
        home = UserDirs.of(environ).user
        env = {name: value for name in (*_INHERITED.split(), *server.env_vars) if (value := variable(name))}
        command = os.fspath(expand(server.command, home, root)) if server.command.startswith("~/") else server.command
        cwd = expand(server.cwd or ".", home, root)
        return Program((command, *server.args), cwd, tuple(sorted((env | safe(server.env)).items())))
    headers = safe(server.http_headers)
    headers |= {header: value for header, name in server.env_http_headers.items() if (value := variable(name).strip())}
    if name := server.bearer_token_env_var:
        if not environ.get(name):
            raise ServerFault(f"needs a token in the environment variable {name}, which is not set")
        if token := variable(name).strip():
            headers["Authorization"] = f"Bearer {token}"
    if not all(text.isascii() and text.isprintable() for pair in headers.items() for text in pair):
        raise ServerFault("has a header or token with a line break, or a character that is not ASCII")
    return HttpServer(server.url or "", tuple(sorted(headers.items())))


def _expanded(server: McpServer, environ: Mapping[str, str]) -> McpServer:
    """`${NAME}` and `${NAME:-default}` as in Claude Code; `${env:NAME}` and `${userHome}` as in VS Code."""

    def value(found: re.Match[str]) -> str:
        name = "HOME" if found[1] == "userHome" else found[1]
        if name not in environ and found[2] is None:
            raise ServerFault(f"needs the environment variable {name}, which is not set")
        return environ.get(name) or found[2] or ""

    def text(written: str) -> str:
        return re.sub(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}", value, written)

    return evolve(
        server,
        command=server.command and text(server.command),
        args=tuple(map(text, server.args)),
        cwd=server.cwd and text(server.cwd),
        url=server.url and text(server.url),
        env={name: text(each) for name, each in server.env.items()},
        http_headers={name: text(each) for name, each in server.http_headers.items()},
    )
