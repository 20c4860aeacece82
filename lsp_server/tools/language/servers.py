"""Finds the language servers that a workspace folder has, and may use. Every call may block."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from attrs import evolve, field, frozen

from lsp_server.config.folders import UserDirs, expand
from lsp_server.config.layer import joined
from lsp_server.config.settings import LanguageServer, Settings
from lsp_server.drafts.scope import Scope
from lsp_server.protocol.errors import BadParams
from lsp_server.sandbox.backends import Backend, find_program
from lsp_server.tools.language.presets import PRESETS, Dialect, Preset

_PROJECT_PROGRAMS = (".venv/bin", "venv/bin", ".venv/Scripts", "node_modules/.bin")
_CONFIGURATION = (
    "**/*.{toml,cfg,ini}",
    "**/{ts,js,pyright}config*.json",
    "**/package.json",
    "**/go.{mod,work}",
    "**/compile_{commands.json,flags.txt}",
)


@frozen
class Server:
    id: str
    command: tuple[str, ...]  # the program by its full path
    files: Scope
    dialect: Dialect
    runs_project_code: bool
    initialization_options: dict[str, Any] = field(eq=json.dumps)
    settings: dict[str, Any] = field(eq=json.dumps)
    fault: str | None = None  # why it cannot be used

    def covers(self, path: str) -> bool:
        return self.files.has(path)

    @property
    def inputs(self) -> tuple[str, ...]:
        """Globs of the files that its answers depend on."""
        return (*self.files.globs, *_CONFIGURATION)

    def reads(self, path: str) -> bool:
        return Scope(self.inputs).has(path)


def may_be_covered(settings: Settings, path: str) -> bool:
    """Touches no disk."""
    return any(_files(preset)[0].has(path) for _, preset, _ in _wanted(settings))


def find_servers(settings: Settings, root: Path, environ: Mapping[str, str]) -> list[Server]:
    """Also those that the settings ask for in vain, each with its fault."""
    own = [str(root / folder) for folder in _PROJECT_PROGRAMS] if settings.trusted else []
    search = os.pathsep.join([*own, search_path(settings, root, environ)])
    found: dict[str, tuple[int, Server]] = {}
    for name, preset, entry in _wanted(settings):
        program, (files, fault) = _program(preset, search, root, environ), _files(preset)
        if not preset.command or not preset.files:
            fault = "it needs a `command` and `files`"
        elif not program and not entry:
            continue
        elif not program:
            fault = f"{preset.command[0]} was not found"
        options = preset.initialization_options
        if program and preset.dialect == "tsserver" and not settings.trusted:
            compiler = _typescript_beside(Path(program), search, root)
            options = joined({"tsserver": {"path": str(compiler)}}, options)
            fault = fault if compiler else "TypeScript is not installed beside it, and the project is not trusted"
        if preset.dialect == "cargo" and not settings.trusted:
            fault = fault or "it would run the project's build scripts, which needs trust (subagent-lsp trust)"
        tuning = (
            joined(_python_environment(settings, search, root), preset.settings)
            if "pyright" in name
            else preset.settings
        )
        command = (program, *preset.command[1:]) if program else preset.command
        is_projects = bool(program) and _belongs_to_project(Path(command[0]), root, UserDirs.of(environ).user)
        server = Server(
            name,
            command,
            files,
            preset.dialect,
            preset.runs_project_code or is_projects,
            options,
            tuning,
            fault,
        )
        rank = 0 if entry else 1 if is_projects else 2
        key = f"for {preset.language}" if preset.language and not entry else name
        if key not in found or rank < found[key][0]:
            found[key] = rank, server
    chosen = {f"for {PRESETS[name].language}" for name in found if name in PRESETS and not found[name][1].fault}
    return [server for key, (_, server) in found.items() if key not in chosen]


def refusal(server: Server, settings: Settings, backend: Backend) -> str | None:
    """An agent can write a build script, so such a server must not get more than its commands get unasked."""
    if server.fault or not server.runs_project_code:
        return server.fault
    if settings.approval_policy == "untrusted":
        return "it can run the project's code, and approval_policy is untrusted"
    if not backend.confines and not (settings.trusted and settings.sandbox_mode == "danger-full-access"):
        return "it can run the project's code, and there is no sandbox"
    return None


def search_path(settings: Settings, root: Path, environ: Mapping[str, str]) -> str:
    """An environment that the user has activated is still the project's own."""
    path = environ.get("PATH", os.defpath)
    return path if settings.trusted else _outside_project(path, root, UserDirs.of(environ).user, time.monotonic() // 2)


@lru_cache(maxsize=16)
def _outside_project(path: str, root: Path, home: Path, _period: float) -> str:
    """Once for agents that start together."""
    entries = (each for each in path.split(os.pathsep) if Path(each).is_absolute())
    return os.pathsep.join(each for each in entries if not _belongs_to_project(Path(each), root, home))


def _wanted(settings: Settings) -> Iterator[tuple[str, Preset, LanguageServer | None]]:
    for name in dict.fromkeys([*settings.language_servers, *PRESETS]):
        preset, entry = PRESETS.get(name, Preset()), settings.language_servers.get(name)
        if entry is None:
            yield name, preset, None
        elif entry.enabled:
            changed = evolve(
                preset,
                command=entry.command or preset.command,
                files=entry.files or preset.files,
                initialization_options=joined(preset.initialization_options, entry.initialization_options),
                settings=joined(preset.settings, entry.settings),
            )
            yield name, changed, entry


def _files(preset: Preset) -> tuple[Scope, str | None]:
    try:
        return Scope.parse(preset.files), None
    except BadParams as error:
        return Scope(), f"its `files` cannot be used: {error}"


def _program(preset: Preset, search: str, root: Path, environ: Mapping[str, str]) -> str | None:
    if not preset.command:
        return None
    if "/" not in (name := preset.command[0]) and os.sep not in name:
        return find_program(name, {"PATH": search})
    path = expand(name, UserDirs.of(environ).user, root)
    return str(path) if path.is_file() else None


def _python_environment(settings: Settings, search: str, root: Path) -> dict[str, Any]:
    """Pyright runs the interpreter to find packages. That of an untrusted project stays off, and they are named."""
    found = (find_program(name, {"PATH": search}) for name in ("python", "python3"))
    python = Path(next(filter(None, found), "python3"))
    packages = (
        () if settings.trusted else (*root.glob(".venv/lib/*/site-packages"), *root.glob("venv/lib/*/site-packages"))
    )
    analysis = {"analysis": {"extraPaths": [str(each.relative_to(root)) for each in packages]}} if packages else {}
    path = f"./{python.relative_to(root)}" if python.is_relative_to(root) else str(python)
    return {"python": {"pythonPath": path, **analysis}, "basedpyright": analysis}


def _typescript_beside(program: Path, search: str, root: Path) -> Path | None:
    """Left to itself, the server would run the one in the project's node_modules."""
    starts = [Path(each).resolve() for each in (program, find_program("tsserver", {"PATH": search})) if each]
    found = (folder / "node_modules/typescript/lib/tsserver.js" for start in starts for folder in start.parents)
    return next((path for path in found if path.is_file() and not _is_within(path, root / "node_modules")), None)


def _belongs_to_project(path: Path, root: Path, home: Path) -> bool:
    """The home folder is no project."""
    return _is_within(path, root) and not home.is_relative_to(root)


def _is_within(path: Path, folder: Path) -> bool:
    return path.is_relative_to(folder) or path.resolve().is_relative_to(folder)
