"""What the server shows unasked: messages, documents and diagnostics."""

import asyncio
import logging
from collections.abc import Coroutine, Iterable
from functools import reduce
from typing import Any

from lsprotocol import types

from lsp_server.frontends.lsp.rpc import ClientError, Rpc
from lsp_server.frontends.lsp.stock.feature import SOURCE, OwnDiagnostic
from lsp_server.protocol.codec import to_json
from lsp_server.protocol.errors import RequestError
from lsp_server.protocol.visible import one_line
from lsp_server.state.workspace import Workspace

log = logging.getLogger(__name__)

_COMMAND_SECONDS = 0.25


class Window:
    def __init__(self, rpc: Rpc, capabilities: types.ClientCapabilities, workspace: Workspace) -> None:
        self.rpc = rpc
        self.outdated = asyncio.Event()  # set it, and every feature is refreshed soon
        self.in_use: str | None = None  # the document where the user was last
        self._capabilities: Any = capabilities
        self._workspace = workspace
        self._published: dict[str, tuple[int | None, list[OwnDiagnostic]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def announced(self, capability: str) -> Any:
        return reduce(lambda table, name: getattr(table, name, None), capability.split("."), self._capabilities)

    def say(self, text: str, level: types.MessageType = types.MessageType.Info) -> None:
        self.rpc.send(types.WINDOW_SHOW_MESSAGE, {"type": level.value, "message": one_line(text, 500)})

    def warn(self, text: str) -> None:
        self.say(text, types.MessageType.Warning)

    async def show(self, uri: str, line: int) -> bool:
        """Asked whatever the editor announces: Helix can, and does not say so."""
        start = {"line": line, "character": 0}
        params = {"uri": uri, "takeFocus": True, "selection": {"start": start, "end": start}}
        try:
            answer = await self.rpc.request(types.WINDOW_SHOW_DOCUMENT, params)
        except ClientError:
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
                self.rpc.send(
                    types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS, params | ({"version": version} if buffer else {})
                )
            self._published[uri] = version, found
            if not found:
                del self._published[uri]

    def in_background(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[None]:
        """A refusal becomes a message, since Helix only logs the error of a command."""

        async def run() -> None:
            try:
                await work
            except RequestError as refusal:
                self.warn(str(refusal))
            except ClientError as error:
                log.info("The editor refused: %s", error)
            except Exception:
                log.exception("The editor's interface failed")

        task = asyncio.create_task(run())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def briefly(self, work: Coroutine[Any, Any, Any]) -> None:
        """For a command's work. Eglot sends no change while it waits, so no edit could be confirmed within one."""
        await asyncio.wait([self.in_background(work)], timeout=_COMMAND_SECONDS)

    def refresh_lenses(self) -> None:
        async def ask() -> None:
            await self.rpc.request(types.WORKSPACE_CODE_LENS_REFRESH, None)

        if self.announced("workspace.code_lens.refresh_support"):
            self.in_background(ask())

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()


def _diagnostic(diagnostic: OwnDiagnostic) -> dict[str, Any]:
    return {
        "range": to_json(diagnostic.range),
        "message": diagnostic.message,
        "severity": diagnostic.severity.value,
        "source": SOURCE,
    }
