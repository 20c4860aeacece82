"""One editor's session: its folders, its settings, and the core behind its requests."""

import asyncio
import gc
import os
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lsprotocol import types
from pygls.capabilities import ServerCapabilitiesBuilder

from lsp_server.drafts.positions import Encoding
from lsp_server.frontends.lsp.capabilities import STOCK_REQUESTS
from lsp_server.frontends.lsp.documents import Documents
from lsp_server.frontends.lsp.editor import LspEditor, announces, capabilities_of
from lsp_server.frontends.lsp.rpc import Rpc
from lsp_server.protocol.codec import parse_params, to_json
from lsp_server.protocol.methods import CLIENT_TO_SERVER, Method
from lsp_server.state.workspace import Workspace

if TYPE_CHECKING:
    from lsp_server.core.core import Core
    from lsp_server.frontends.lsp.stock.interface import Interface


class LspSession:
    def __init__(self, rpc: Rpc, params: types.InitializeParams) -> None:
        chosen = ServerCapabilitiesBuilder.choose_position_encoding(params.capabilities)
        encoding: Encoding = types.PositionEncodingKind(chosen).value
        self.rpc = rpc
        self.params = params
        self.has_panel = announces(params, "panel")
        self.workspace = Workspace()
        self.client = LspEditor(rpc, capabilities_of(params, encoding))
        self.core: asyncio.Future[Core] = asyncio.get_running_loop().create_future()
        self._interface: asyncio.Future[Interface] = asyncio.get_running_loop().create_future()
        self._documents = Documents(self.workspace, encoding)
        self._options = self._settings = _table(params.initialization_options)
        root = params.root_uri or (params.root_path and Path(params.root_path).absolute().as_uri())
        for uri in [folder.uri for folder in params.workspace_folders or ()] or filter(None, [root]):
            self.workspace.add_folder(uri)
        rpc.requests |= {method.name: partial(self._call, method) for method in CLIENT_TO_SERVER}
        rpc.requests |= {name: partial(self._call_stock, name) for name in STOCK_REQUESTS}
        rpc.requests[types.SHUTDOWN] = self._shut_down
        rpc.notifications |= self._documents.notifications
        rpc.notifications[types.INITIALIZED] = self._initialized
        rpc.notifications[types.WORKSPACE_DID_CHANGE_CONFIGURATION] = self._configured
        rpc.notifications[types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS] = self._folders_changed

    async def serve(self, ended: asyncio.Event) -> None:
        """The core is imported only now, so that the editor does not wait for it to start."""
        stock = await asyncio.to_thread(import_module, "lsp_server.frontends.lsp.stock.interface")
        gc.freeze()  # modules stay for good, and a collection that walks them holds up every request
        core: Core = import_module("lsp_server.core.core").Core(os.environ, self.workspace, self.client)
        core.configure(self._settings)
        core.services.policy.permit_at_start(self._options.get("permissions"))
        interface: Interface = stock.Interface(core, self.client, self.rpc, self.params, has_panel=self.has_panel)
        self._documents.on_save.append(interface.saved)
        async with core.running():
            core.attend()
            with interface.running():
                self.core.set_result(core)
                self._interface.set_result(interface)
                await ended.wait()

    def _initialized(self, _: Any) -> None:
        self._interface.add_done_callback(lambda interface: interface.result().initialized())

    async def _call_stock(self, name: str, given: Any) -> Any:
        return await (await asyncio.shield(self._interface)).requests[name](given)

    async def _call(self, method: Method, given: Any) -> Any:
        params: Any = parse_params(given, method.params)
        core = await asyncio.shield(self.core)
        return to_json(await core.methods[method.name](params))

    async def _shut_down(self, _: Any) -> None:
        await (await self.core).end()

    def _configured(self, params: Any) -> None:
        """Some editors send an empty table at the start. Our extension always sends every setting."""
        sent = _table(params["settings"])
        settings = sent if self.has_panel and params["settings"] is not None else _merged(self._options, sent)
        if settings != self._settings:
            self._settings = settings
            self._reload()

    def _folders_changed(self, params: Any) -> None:
        for folder in params["event"]["removed"]:
            self.workspace.remove_folder(folder["uri"])
        for folder in params["event"]["added"]:
            self.workspace.add_folder(folder["uri"])
        self._reload()

    def _reload(self) -> None:
        if self.core.done():
            self.core.result().configure(self._settings)
            self.core.result().reload()


def _table(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _merged(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> dict[str, Any]:
    both = {key for key in upper if isinstance(upper[key], dict) and isinstance(lower.get(key), dict)}
    return {**lower, **upper, **{key: _merged(lower[key], upper[key]) for key in both}}
