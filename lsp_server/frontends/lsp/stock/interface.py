"""Answers the stock requests from all features together, and refreshes them when anything changes."""

from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import anyio
from attrs import evolve, frozen
from lsprotocol import types

from lsp_server.client import AgentStored, ClientEvent, FileChanged, FileSaved
from lsp_server.client.api import Api
from lsp_server.concurrency import background
from lsp_server.frontends.lsp.editor import announces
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
from lsp_server.protocol.codec import from_json, parse_params, to_json
from lsp_server.protocol.errors import BadParams, RequestError
from lsp_server.protocol.methods import CLIENT_TO_SERVER, Method
from lsp_server.protocol.positions import width
from lsp_server.protocol.rpc import Connection
from lsp_server.protocol.types import Diagnostic, Position, Range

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
    def __init__(self, api: Api, window: Window, *, has_panel: bool) -> None:
        self.api = api
        self._workspace, self._encoding, self._window = api.workspace, api.capabilities.encoding, window
        self._cache = cache = AgentCache(api)
        self._has_panel = has_panel
        formats = window.announced("text_document.hover.content_format") or ["markdown"]
        self._hover_kind = "markdown" if "markdown" in formats else "plaintext"
        self.questions = Questions(api, window, cache)
        self._starting = Starting(api, window, cache, has_panel=has_panel)
        self._role_files = RoleFiles(api, window, cache)
        self._page = None if has_panel else Page(api, window, cache, self.questions)
        self._bars = ProgressBars(api, window, cache)
        self._features: list[Feature] = [self.questions, self._starting, self._role_files]
        custom = {method.name: partial(self._call, method) for method in CLIENT_TO_SERVER}
        if self._page:
            self._features.insert(1, Hunks(cache, api.workspace, self._encoding))  # the order of the code actions
            self._features += [self._page, Acting(window, custom)]
        if self._page and window.announced("window.work_done_progress"):
            self._features.append(self._bars)
        self._commands = custom | {name: run for feature in self._features for name, run in feature.commands.items()}
        self.requests: Mapping[str, Handler] = custom | {
            types.TEXT_DOCUMENT_CODE_ACTION: self._actions,
            types.TEXT_DOCUMENT_CODE_LENS: self._lenses,
            types.TEXT_DOCUMENT_COMPLETION: self._completion,
            types.TEXT_DOCUMENT_HOVER: self._hover,
            types.WORKSPACE_EXECUTE_COMMAND: self._execute,
            types.SHUTDOWN: lambda _: api.shut_down(),
        }

    def progress_cancelled(self, token: object) -> None:
        self._bars.cancelled(token)

    async def run(self, initialized: anyio.Event) -> None:
        self._window.in_background(self._role_files.watch())
        if self._page:  # our extension watches every file by itself
            self._window.in_background(self._page.keep())
            self._window.in_background(self._role_files.register_watchers(initialized))
        while True:
            self._window.outdated.clear()
            # A refusal is of the store, which the user hears of from whatever needs it.
            with self.api.reporting("Refreshing the editor"), suppress(RequestError):
                await self._cache.load()
                self._window.publish([each for feature in self._features for each in await feature.refresh()])
            await self._window.outdated.wait()
            await anyio.sleep(_REFRESH_SECONDS)

    def heard(self, event: ClientEvent) -> None:
        match event:
            case AgentStored(agent):
                before = self._cache.update(agent)
                if (
                    before
                    and before.state != agent.state
                    and (agent.id in self._cache.origins or agent.state == "closed")
                ):
                    self._window.refresh_lenses()
                for feature in self._features:
                    feature.agent_changed(before, agent)
            case FileChanged(path):
                if (buffer := self._workspace.buffers.open.get(path)) and not (
                    self._page and path == self._page.file.path
                ):
                    self._window.in_use = buffer.uri
            case FileSaved(path):
                self._role_files.file_saved(path)
            case _:
                return
        self._window.outdated.set()

    async def _call(self, method: Method, given: Any) -> Any:
        result = await self.api.methods[method.name](parse_params(given, method.params))
        if method.name in _DECISIONS:  # one on a single hunk may leave the agent's summary as it was
            self._window.outdated.set()
        return to_json(result)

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
        wanted.sort(key=lambda action: not action.is_local)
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
        if (buffer := self._workspace.document(uri)) is None or (path := self._workspace.path(uri)) is None:
            return None
        problems = tuple(
            Diagnostic(uri, each.range, each.message, each.severity, each.source)
            for each in (asked.context.diagnostics if asked.context else ())
            if each.source != SOURCE
        )
        return Place(buffer, path, asked.range or Range(asked.position, asked.position), self._encoding, problems)


@asynccontextmanager
async def open_interface(
    api: Api, connection: Connection, params: types.InitializeParams, initialized: anyio.Event
) -> AsyncIterator[Interface]:
    async with background() as tasks:
        window = Window(api, connection, params.capabilities, tasks)
        interface = Interface(api, window, has_panel=announces(params, "panel"))
        with api.workspace.events.subscribed(interface.heard):
            tasks.start_soon(interface.run, initialized)
            yield interface


def _distinct(actions: Sequence[Action]) -> Iterator[Action]:
    """Eglot tells actions apart by their titles alone."""
    seen: list[Action] = []
    titles = Counter[str]()
    for action in actions:
        if (same := evolve(action, is_local=True)) not in seen:
            seen.append(same)
            titles[action.title] += 1
            yield (
                action if titles[action.title] == 1 else evolve(action, title=f"{action.title} #{titles[action.title]}")
            )
