"""One running language server, and the mirror of the workspace in which it is shown one view at a time."""

import importlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import anyio
from anyio import to_thread

from lsp_server.concurrency import background
from lsp_server.config.settings import Settings
from lsp_server.protocol import limits
from lsp_server.sandbox.mirror import Mirror, Overlay, Shown
from lsp_server.sandbox.process import running
from lsp_server.tools.language.connection import Connection
from lsp_server.tools.language.dialects import DIALECTS, Found, Standard
from lsp_server.tools.language.faults import NoAnswer
from lsp_server.tools.language.presets import variables
from lsp_server.tools.language.problems import Checked
from lsp_server.tools.language.servers import Server
from lsp_server.tools.language.sources import Sources

_REMEMBERED_VIEWS = 64
_MOST_OPEN = 100


class Outdated(Exception):
    """The server must be started anew."""


class Session:
    """For one task at a time."""

    connection: Connection
    dialect: Standard

    def __init__(self, server: Server, mirror: Mirror) -> None:
        self.server, self.mirror = server, mirror
        self.sources = Sources(server, mirror)
        self.disturbances = 0  # how often the user has changed on disk what the server reads
        self._checked: dict[frozenset[Any], dict[str, Checked]] = {}  # by view, for as long as the disk stays as it is
        self._latest: dict[str, tuple[object, Checked]] = {}  # by path, with the answer that it was read from
        self._view: frozenset[Any] = frozenset()

    async def run(self, settings: Settings, environ: Mapping[str, str], started: Callable[[], None]) -> None:
        """Ends only by being cancelled, or by raising."""

        def prepare() -> Any:
            self.sources.follow(self.mirror.show({}))
            return importlib.import_module("lsp_server.tools.language.client").Client

        client = await to_thread.run_sync(prepare)
        launch = await to_thread.run_sync(self.mirror.launch, self.server.command, settings, environ, variables)
        async with running(*launch, interactive=True) as process, background() as tasks:
            self.connection = Connection(self.server, self.mirror.place, process, client)
            self.dialect = DIALECTS[self.server.dialect](self.connection)
            tasks.start_soon(self.connection.client.run)
            with anyio.move_on_after(limits.LANGUAGE_START_SECONDS) as waiting:
                await self.connection.initialize()
            if waiting.cancelled_caught:
                raise NoAnswer(f"did not start within {limits.LANGUAGE_START_SECONDS} s")
            started()
            await anyio.sleep_forever()

    async def show(self, overlay: Overlay) -> None:
        def update() -> tuple[Shown, dict[str, str]]:
            self.sources.follow(shown := self.mirror.show(overlay))
            if self.mirror.is_outdated:
                raise Outdated
            written = [path for path in (*shown.created, *shown.changed) if self.server.covers(path)]
            return shown, self.sources.texts(written if len(written) <= _MOST_OPEN else ())

        with anyio.CancelScope(shield=True):  # the server must hear of all that has changed
            shown, texts = await to_thread.run_sync(update)
            if len(self.connection.texts) > _MOST_OPEN:
                self.connection.close(self.connection.texts.keys() - texts.keys())
            if shown.created or shown.changed or shown.deleted or shown.created_folders or shown.deleted_folders:
                self.dialect.follow(shown, texts)
        if shown.on_disk:
            self._checked.clear()
            self.disturbances += any(map(self.server.reads, shown.on_disk))
        self._view = frozenset(overlay.items())

    async def open(self, path: str, others: Sequence[str] = ()) -> None:
        """Readies the server for a question about a place in this file, whose answer may lie in the others."""
        self._refuse_withheld([path])
        await self.dialect.load(await to_thread.run_sync(self.sources.texts, [path, *others[:_MOST_OPEN]]))

    async def check(self, paths: Collection[str]) -> dict[str, Checked]:
        """Of the view that is shown. A file that it lacks has no problems."""
        self._refuse_withheld(paths)
        known = self._checked[self._view] = self._checked.pop(self._view, {})
        while len(self._checked) > _REMEMBERED_VIEWS:
            del self._checked[next(iter(self._checked))]
        if unknown := [path for path in paths if path not in known]:
            opened = self.connection.texts  # which `show` keeps true
            texts = {path: opened[path] for path in unknown if path in opened}
            if closed := [path for path in unknown if path not in opened]:
                texts |= await to_thread.run_sync(self.sources.texts, closed)
            found = await self.dialect.diagnostics(texts) if texts else {}
            known |= await to_thread.run_sync(self._read, unknown, texts, found)
        return {path: known[path] for path in paths}

    async def left_out(self, checked: Mapping[str, Checked]) -> list[str]:
        """Those of the files that `check` gave whose silence means nothing."""
        opened = self.connection.texts
        silent = [path for path, file in checked.items() if not file.problems]
        texts = {path: opened[path] for path in silent if path in opened}
        if closed := [path for path in silent if path not in opened]:
            texts |= await to_thread.run_sync(self.sources.texts, closed)
        unread = [path for path in silent if path not in texts]
        binary = await to_thread.run_sync(self.sources.existing, unread) if unread else []
        return sorted([*binary, *await self.dialect.left_out(texts)])

    def remembered(self, overlay: Overlay, paths: Collection[str]) -> dict[str, Checked] | None:
        """What `check` gave for another view, if that still holds."""
        view = frozenset(overlay.items())
        known = self._checked[view] = self._checked.pop(view, {})
        return {path: known[path] for path in paths} if known.keys() >= set(paths) else None

    def _read(self, paths: Sequence[str], texts: Mapping[str, str], found: Found) -> dict[str, Checked]:
        """Blocks. Most files come out as they did the last time."""
        place, root = str(self.mirror.place), str(self.mirror.root)
        for path in paths:
            text, said = answer = texts.get(path, ""), found.get(path, [])
            if path not in self._latest or self._latest[path][0] != answer:
                said = [each | {"message": each["message"].replace(place, root)} for each in said]
                self._latest[path] = answer, Checked.of(path, text, said)
        return {path: self._latest[path][1] for path in paths}

    def _refuse_withheld(self, paths: Collection[str]) -> None:
        if not self.mirror.withheld.isdisjoint(paths):
            raise NoAnswer("is not shown the files that rules guard")
