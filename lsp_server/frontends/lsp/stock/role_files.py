"""Help in open role and config files, and reloading when one of them changes."""

import re
from collections.abc import Sequence
from pathlib import Path

import anyio
from anyio import to_thread
from lsprotocol import types

from lsp_server.client import Buffer
from lsp_server.client.api import Api
from lsp_server.concurrency import Flag
from lsp_server.frontends.lsp.stock.agent_cache import AgentCache
from lsp_server.frontends.lsp.stock.feature import Choice, Feature, OwnDiagnostic, Place, whole_line
from lsp_server.frontends.lsp.stock.window import Window

_WATCHED = [
    f"**/{folder}/**"
    for folder in (".codex", ".subagent-lsp", ".atomcode", ".claude/agents", ".github/agents", ".opencode")
]
_POLL_SECONDS = 2


class RoleFiles(Feature):
    def __init__(self, api: Api, window: Window, cache: AgentCache) -> None:
        self._api = api
        self._workspace = api.workspace
        self._window = window
        self._cache = cache
        self._assist = api.settings.assist
        self._diagnostics: dict[Path, tuple[Buffer, list[OwnDiagnostic]]] = {}
        self._covered: dict[Path, bool] = {}
        self._saved = Flag()

    def file_saved(self, path: Path) -> None:
        if self._assist.covers(path):
            self._saved.set()

    async def register_watchers(self, initialized: anyio.Event) -> None:
        if not self._window.announced("workspace.did_change_watched_files.dynamic_registration"):
            return
        await initialized.wait()
        options = {"watchers": [{"globPattern": glob} for glob in _WATCHED]}
        watchers = {"id": "role-files", "method": types.WORKSPACE_DID_CHANGE_WATCHED_FILES, "registerOptions": options}
        await self._window.connection.request(types.CLIENT_REGISTER_CAPABILITY, {"registrations": [watchers]})

    async def watch(self) -> None:
        """Few editors watch files, and none the personal ones. A new agent reads them anew without this."""
        while True:
            with anyio.move_on_after(_POLL_SECONDS):
                await self._saved.wait()
            if self._saved.is_set() or self._diagnostics or any(agent.active for agent in self._cache.agents.values()):
                self._saved.clear()
                await self._reload()

    async def refresh(self) -> Sequence[OwnDiagnostic]:
        buffers = self._workspace.buffers.open
        self._covered = {
            path: self._covered[path] if path in self._covered else self._assist.covers(path) for path in buffers
        }
        known, self._diagnostics = (
            self._diagnostics,
            {path: each for path, each in self._diagnostics.items() if path in buffers},
        )
        for path in [path for path, is_covered in self._covered.items() if is_covered]:
            if path not in known or known[path][0] is not buffers[path]:
                self._diagnostics[path] = buffers[path], await to_thread.run_sync(self._diagnose, path, buffers[path])
        return [diagnostic for _, diagnostics in self._diagnostics.values() for diagnostic in diagnostics]

    async def hover(self, place: Place) -> Sequence[str]:
        if not self._assist.covers(place.path):
            return ()
        where = place.path, place.buffer.text, place.line, len(place.before_cursor)
        return [text] if (text := await to_thread.run_sync(self._assist.hover, *where)) else ()

    async def choices(self, place: Place) -> Sequence[Choice]:
        if not self._assist.covers(place.path):
            return ()
        before = place.before_cursor
        found = await to_thread.run_sync(self._assist.complete, place.path, place.buffer.text, place.line, len(before))
        # A dot parts the words of a key, and belongs to a value such as a model's name.
        word = r"""[^\s"',=\[]*""" if "=" in before else r"[\w./-]*" if ":" in before else r"[\w-]*"
        typed = match[0][::-1] if (match := re.match(word, before[::-1])) else ""
        return [Choice(each.label, each.insert, typed, each.doc) for each in found]

    def _diagnose(self, path: Path, buffer: Buffer) -> list[OwnDiagnostic]:
        encoding, severity = self._api.capabilities.encoding, types.DiagnosticSeverity
        return [
            OwnDiagnostic(
                buffer.uri,
                whole_line(buffer.text, each.line, encoding),
                each.message,
                severity.Error if each.is_error else severity.Warning,
            )
            for each in self._assist.diagnose(path, buffer.text)
        ]

    async def _reload(self) -> None:
        if await self._api.settings.files_changed():
            self._diagnostics, self._covered = {}, {}
            self._window.refresh_lenses()
            self._window.outdated.set()
