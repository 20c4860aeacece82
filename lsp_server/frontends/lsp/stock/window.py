"""What the server shows unasked: messages, documents and diagnostics."""

import logging
from collections.abc import Awaitable, Iterable
from functools import reduce
from typing import Any

import anyio
from anyio.abc import TaskGroup
from lsprotocol import types

from lsp_server.client.api import Api
from lsp_server.concurrency import Flag
from lsp_server.frontends.lsp.stock.feature import SOURCE, OwnDiagnostic
from lsp_server.protocol.codec import to_json
from lsp_server.protocol.errors import RequestError
from lsp_server.protocol.rpc import Connection, PeerError
from lsp_server.protocol.visible import one_line

log = logging.getLogger(__name__)

_COMMAND_SECONDS = 0.25


class Window:
    def __init__(
        self, api: Api, connection: Connection, capabilities: types.ClientCapabilities, tasks: TaskGroup
    ) -> None:
        self.connection = connection
        self.outdated = Flag()  # set it, and every feature is refreshed soon
        self.in_use: str | None = None  # the document where the user was last
        self._capabilities: Any = capabilities
        self._api, self._workspace = api, api.workspace
        self._published: dict[str, tuple[int | None, list[OwnDiagnostic]]] = {}
        self._tasks = tasks

    def announced(self, capability: str) -> Any:
        return reduce(lambda table, name: getattr(table, name, None), capability.split("."), self._capabilities)

    def say(self, text: str, level: types.MessageType = types.MessageType.Info) -> None:
        self.connection.notify(types.WINDOW_SHOW_MESSAGE, {"type": level.value, "message": one_line(text, 500)})

    def warn(self, text: str) -> None:
        self.say(text, types.MessageType.Warning)

    async def show(self, uri: str, line: int) -> bool:
        """Asked whatever the editor announces: Helix can, and does not say so."""
        start = {"line": line, "character": 0}
        params = {"uri": uri, "takeFocus": True, "selection": {"start": start, "end": start}}
        try:
            answer = await self.connection.request(types.WINDOW_SHOW_DOCUMENT, params)
        except PeerError:
            return False
        return isinstance(answer, dict) and answer.get("success") is True

    def publish(self, diagnostics: Iterable[OwnDiagnostic]) -> None:
        """Marks are sent again for each version, since an editor may drop those of an earlier one."""
        by_uri: dict[str, list[OwnDiagnostic]] = {uri: [] for uri in self._published}
        for diagnostic in diagnostics:
            by_uri.setdefault(diagnostic.uri, []).append(diagnostic)
        for uri, found in by_uri.items():
            buffer = self._workspace.document(uri)
            version = buffer.version if buffer else None
            if self._published.get(uri) != (version, found):
                params = {"uri": uri, "diagnostics": [_diagnostic(diagnostic) for diagnostic in found]}
                self.connection.notify(
                    types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS, params | ({"version": version} if buffer else {})
                )
            self._published[uri] = version, found
            if not found:
                del self._published[uri]

    async def guarded(self, work: Awaitable[object]) -> None:
        """A refusal becomes a message, since Helix only logs the error of a command."""
        with self._api.reporting("The editor's interface"):
            try:
                await work
            except RequestError as refusal:
                self.warn(str(refusal))
            except PeerError as error:
                log.info("The editor refused: %s", error)

    def in_background(self, work: Awaitable[object]) -> anyio.TaskHandle[None]:
        return self._tasks.create_task(self.guarded(work))

    async def briefly(self, work: Awaitable[object]) -> None:
        """For a command's work. Eglot sends no change while it waits, so no edit could be confirmed within one."""
        with anyio.move_on_after(_COMMAND_SECONDS):
            await self.in_background(work).wait()

    def refresh_lenses(self) -> None:
        if self.announced("workspace.code_lens.refresh_support"):
            self.in_background(self.connection.request(types.WORKSPACE_CODE_LENS_REFRESH, None))


def _diagnostic(diagnostic: OwnDiagnostic) -> dict[str, Any]:
    return {
        "range": to_json(diagnostic.range),
        "message": diagnostic.message,
        "severity": diagnostic.severity.value,
        "source": SOURCE,
    }
