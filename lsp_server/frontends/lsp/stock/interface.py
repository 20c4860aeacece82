"""Answers the stock requests from all features together, and refreshes them when anything changes."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from attrs import evolve, frozen
from lsprotocol import types

from lsp_server.core.core import Core
from lsp_server.drafts.positions import width
from lsp_server.frontends.lsp.editor import LspEditor
from lsp_server.frontends.lsp.rpc import Rpc
from lsp_server.frontends.lsp.stock.acting import Acting
from lsp_server.frontends.lsp.stock.agent_cache import AgentCache
from lsp_server.frontends.lsp.stock.feature import SOURCE, Action, Feature, Handler, Place
from lsp_server.frontends.lsp.stock.hunks import Hunks
from lsp_server.frontends.lsp.stock.page import Page
from lsp_server.frontends.lsp.stock.progress import ProgressBars
from lsp_server.frontends.lsp.stock.questions import Questions
from lsp_server.frontends.lsp.stock.role_files import RoleFiles
from lsp_server.frontends.lsp.stock.starting import Starting
from lsp_server.frontends.lsp.stock.window import Window
from lsp_server.protocol.codec import from_json, to_json
from lsp_server.protocol.errors import BadParams, RequestError
from lsp_server.protocol.methods import CLIENT_TO_SERVER
from lsp_server.protocol.types import Agent, Diagnostic, Position, Range
from lsp_server.state.workspace import path_of

log = logging.getLogger(__name__)

_REFRESH_SECONDS = 0.1
_DECISIONS = ("proposal/apply", "proposal/reject", "proposal/resolve", "proposal/undo")
_START = Position(0, 0)


@frozen
class _Document:
    uri: str


@frozen
class _Problem:
    range: Range
    message: str
    severity: int | None = None
    source: str | None = None


@frozen
class _Context:
    diagnostics: tuple[_Problem, ...] = ()
    only: tuple[str, ...] | None = None


@frozen
class _Asked:
    """The params of every request about a document."""

    text_document: _Document
    position: Position = _START
    range: Range | None = None
    context: _Context | None = None


class Interface:
    def __init__(
        self, core: Core, client: LspEditor, rpc: Rpc, params: types.InitializeParams, *, has_panel: bool
    ) -> None:
        self._workspace = workspace = core.services.workspace
        self._encoding = encoding = client.capabilities.encoding
        self._window = window = Window(rpc, params.capabilities, workspace)
        self._cache = cache = AgentCache(core)
        self._has_panel = has_panel
        formats = window.announced("text_document.hover.content_format") or ["markdown"]
        self._hover_kind = "markdown" if "markdown" in formats else "plaintext"
        self._starting = Starting(core, window, cache, has_panel=has_panel)
        self._role_files = RoleFiles(core, window, cache)
        self._page: Page | None = None
        for name in _DECISIONS:
            rpc.requests[name] = partial(self._decide, rpc.requests[name])
        custom = {method.name: rpc.requests[method.name] for method in CLIENT_TO_SERVER}
        client.listeners.append(self._agent_changed)
        workspace.buffers.listeners.append(self._file_changed)
        questions = Questions(window, cache, workspace, encoding)
        client.ask_in_stock_lsp = questions.ask
        self._features: list[Feature] = [questions, self._starting, self._role_files]
        if not has_panel:
            self._page = Page(core, window, cache, questions)
            self._features += [Hunks(cache, workspace, encoding), self._page, Acting(window, cache, custom)]
        if not has_panel and window.announced("window.work_done_progress"):
            self._features.append(progress := ProgressBars(core, window, cache))
            client.listeners.append(progress.agent_changed)
        self._commands = custom | {name: run for feature in self._features for name, run in feature.commands.items()}

    @property
    def requests(self) -> Mapping[str, Handler]:
        return {
            types.TEXT_DOCUMENT_CODE_ACTION: self._actions,
            types.TEXT_DOCUMENT_CODE_LENS: self._lenses,
            types.TEXT_DOCUMENT_COMPLETION: self._completion,
            types.TEXT_DOCUMENT_HOVER: self._hover,
            types.WORKSPACE_EXECUTE_COMMAND: self._execute,
        }

    @contextmanager
    def running(self) -> Iterator[None]:
        self._window.in_background(self._keep())
        self._window.in_background(self._role_files.watch())
        if self._page:
            self._window.in_background(self._page.keep())
        try:
            yield
        finally:
            self._window.close()
            if self._page:
                self._page.file.remove()

    def initialized(self) -> None:
        """Our extension watches every file by itself."""
        if not self._has_panel and self._window.announced("workspace.did_change_watched_files.dynamic_registration"):
            self._window.in_background(self._role_files.register_watchers())

    def saved(self, path: Path) -> None:
        self._role_files.file_changed(path)

    async def _keep(self) -> None:
        while True:
            self._window.outdated.clear()
            try:
                await self._cache.load()
                self._window.publish(
                    [diagnostic for feature in self._features for diagnostic in await feature.refresh()]
                )
            except RequestError as refusal:  # of the store, which the user hears of from whatever needs it
                log.info("No refresh: %s", refusal)
            except Exception:
                log.exception("A refresh failed")
            await self._window.outdated.wait()
            await asyncio.sleep(_REFRESH_SECONDS)

    def _agent_changed(self, agent: Agent) -> None:
        before = self._cache.agents.get(agent.id)
        self._cache.agent_changed(agent)
        if before and before.state != agent.state and (agent.id in self._cache.origins or agent.state == "closed"):
            self._window.refresh_lenses()
        self._window.outdated.set()

    def _file_changed(self, path: Path) -> None:
        self._cache.file_changed(path)
        if (buffer := self._workspace.buffers.open.get(path)) and not (self._page and path == self._page.file.path):
            self._window.in_use = buffer.uri
        self._window.outdated.set()

    async def _decide(self, request: Handler, params: Any) -> Any:
        """A decision on one hunk may leave the agent's summary as it was."""
        proposal = await request(params)
        self._cache.outdate(proposal["id"])
        self._window.outdated.set()
        return proposal

    async def _execute(self, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(arguments := given.get("arguments") or [], list):
            raise BadParams("invalidParams", "Give a command, and its arguments as a list.")
        if (run := self._commands.get(str(given.get("command")))) is None:
            raise BadParams("unknownCommand", f"There is no command {given.get('command')!r:.200} for this client.")
        if len(arguments) > 1:
            raise BadParams("invalidParams", "A command takes one argument: an object with its params.")
        return await run(arguments[0] if arguments else None)

    async def _actions(self, given: Any) -> list[dict[str, Any]]:
        asked = from_json(given, _Asked)
        if (place := self._place(asked)) is None:
            return []
        await self._cache.load()
        only = asked.context.only if asked.context else None
        offered = [action for feature in self._features for action in await feature.actions(place)]
        actions = [action for action in offered if action.command in self._commands]  # a panel replaces some
        wanted = [action for action in actions if not only or action.kind in only or "" in only]
        return [{"title": each.title, "kind": each.kind, "command": each.as_command()} for each in _distinct(wanted)]

    async def _lenses(self, given: Any) -> list[dict[str, Any]]:
        place = self._place(from_json(given, _Asked))
        return [
            {"range": to_json(Range(Position(line, 0), Position(line, 0))), "command": action.as_command()}
            for line, action in (await self._starting.lenses(place.buffer, place.path) if place else ())
        ]

    async def _hover(self, given: Any) -> dict[str, Any] | None:
        place = self._place(from_json(given, _Asked))
        parts = [part for feature in self._features for part in await feature.hover(place)] if place else []
        return {"contents": {"kind": self._hover_kind, "value": "\n\n".join(parts)}} if parts else None

    async def _completion(self, given: Any) -> list[dict[str, Any]]:
        if (place := self._place(from_json(given, _Asked))) is None:
            return []
        cursor, items = Position(place.line, width(place.before_cursor, self._encoding)), []
        for choice in [choice for feature in self._features for choice in await feature.choices(place)]:
            start = Position(cursor.line, cursor.character - width(choice.typed, self._encoding))
            edit = {"range": to_json(Range(start, cursor)), "newText": choice.text}
            kind = types.CompletionItemKind.Value.value
            items.append({"label": choice.label, "kind": kind, "documentation": choice.doc, "textEdit": edit})
        return items

    def _place(self, asked: _Asked) -> Place | None:
        uri = asked.text_document.uri
        if (buffer := self._workspace.document(uri)) is None or (path := path_of(uri)) is None:
            return None
        problems = tuple(
            Diagnostic(uri, each.range, each.message, each.severity, each.source)
            for each in (asked.context.diagnostics if asked.context else ())
            if each.source != SOURCE
        )
        return Place(buffer, path, asked.range or Range(asked.position, asked.position), self._encoding, problems)


def _distinct(actions: Sequence[Action]) -> Iterator[Action]:
    """Eglot tells actions apart by their titles alone."""
    seen: list[Action] = []
    titles = Counter[str]()
    for action in actions:
        if action not in seen:
            seen.append(action)
            titles[action.title] += 1
            yield (
                action if titles[action.title] == 1 else evolve(action, title=f"{action.title} #{titles[action.title]}")
            )
