"""The other end of `client/remote.py`: the API for a command that works through the background process."""

from collections.abc import Awaitable, Mapping
from pathlib import Path
from typing import Any

from lsp_server.client.api import Api, connect
from lsp_server.client.remote import signature
from lsp_server.concurrency import background
from lsp_server.frontends.lsp.editor import LspEditor
from lsp_server.frontends.lsp.session import Host
from lsp_server.protocol.codec import from_json, to_json
from lsp_server.protocol.rpc import Connection
from lsp_server.state.editor import EditorCapabilities
from lsp_server.state.workspace import Workspace


class _Calls:
    def __init__(self, api: Api) -> None:
        self._api = api

    def request(self, method: str, params: Any) -> Awaitable[Any]:
        async def answer(result: Awaitable[Any]) -> Any:
            return to_json(await result)

        return answer(self._call(method, params))

    async def notification(self, method: str, params: Any) -> None:
        self._call(method, params)

    def may_cancel(self, method: str) -> bool:
        return method == "agents.wait"

    def _call(self, name: str, given: list[Any]) -> Any:
        part, _, method = name.partition(".")
        arguments = map(_parsed, given, signature(name)[0])
        return getattr(getattr(self._api, part), method)(*arguments)


def _parsed(value: Any, kind: Any) -> Any:
    return Path(value) if kind is Path else value if kind == Mapping[str, Any] else from_json(value, kind)


async def serve_api(connection: Connection, host: Host, greeting: Mapping[str, Any]) -> None:
    assert host.core
    workspace, editor = Workspace(), LspEditor(connection, EditorCapabilities())
    for uri in greeting["folders"]:
        workspace.add_folder(uri)
    async with (
        connect(host.core, editor, workspace, host.environ, connection.until_answered) as api,
        background() as tasks,
    ):
        tasks.start_soon(connection.write)
        if host.warning:
            editor.tell(host.warning)
        await connection.read(_Calls(api), host.core.tasks)  # a request that changes things ends though its client has
        connection.abandon_requests()
