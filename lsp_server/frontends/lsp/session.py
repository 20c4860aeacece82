"""One editor's session: its folders, its settings, and the API behind its requests."""

import gc
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from anyio import to_thread
from attrs import frozen
from lsprotocol import types
from pygls.capabilities import ServerCapabilitiesBuilder

from lsp_server.client import Workspace
from lsp_server.frontends.lsp.capabilities import STOCK_REQUESTS
from lsp_server.frontends.lsp.documents import Documents
from lsp_server.frontends.lsp.editor import LspEditor, announces, capabilities_of
from lsp_server.protocol.codec import from_json, merged
from lsp_server.protocol.methods import CLIENT_TO_SERVER
from lsp_server.protocol.positions import Encoding
from lsp_server.protocol.rpc import Connection

if TYPE_CHECKING:
    from lsp_server.client.api import Core
    from lsp_server.frontends.lsp.stock.interface import Interface

log = logging.getLogger(__name__)


@frozen
class _Folder:
    uri: str


@frozen
class _FolderChange:
    added: tuple[_Folder, ...]
    removed: tuple[_Folder, ...]


@frozen
class Host:
    """Where a session runs."""

    environ: Mapping[str, str]  # its client's
    core: "Core | None"  # that of the background process; without one, it opens its own
    warning: str | None = None


class LspSession:
    def __init__(self, connection: Connection, params: types.InitializeParams, host: Host) -> None:
        self._host = host
        chosen = ServerCapabilitiesBuilder.choose_position_encoding(params.capabilities)
        self.encoding: Encoding = types.PositionEncodingKind(chosen).value
        names = (*(method.name for method in CLIENT_TO_SERVER), *STOCK_REQUESTS, types.SHUTDOWN)
        self.requests: dict[str, Callable[[Any], Awaitable[Any]]] = {name: partial(self._call, name) for name in names}
        self._connection, self._params = connection, params
        self._has_panel = announces(params, "panel")
        self._workspace = Workspace()
        self._editor = LspEditor(connection, capabilities_of(params, self.encoding))
        self._documents = Documents(self._workspace, self.encoding).notifications
        self._options = self._settings = _table(params.initialization_options)
        self._interface: Interface | None = None
        self._ready, self._initialized = anyio.Event(), anyio.Event()
        root = params.root_uri or (params.root_path and Path(params.root_path).absolute().as_uri())
        for uri in [folder.uri for folder in params.workspace_folders or ()] or filter(None, [root]):
            self._workspace.add_folder(uri)

    async def serve(self, ending: anyio.Event) -> None:
        """The API is imported only now, so that the editor does not wait for it to start."""
        await to_thread.run_sync(import_module, "lsp_server.frontends.lsp.stock.interface", abandon_on_cancel=True)
        from lsp_server.client.api import connect, connect_alone
        from lsp_server.frontends.lsp.stock.interface import open_interface

        host, own = self._host, (self._editor, self._workspace, self._host.environ)
        if not host.core:
            gc.freeze()  # modules stay for good, and a collection that walks them holds up every request
        joining = connect(host.core, *own, self._connection.until_answered) if host.core else connect_alone(*own)
        async with joining as api:
            if host.warning:
                self._editor.tell(host.warning)
            log.info("Serving %.200r, with %s", self._params.client_info, api.capabilities)
            api.settings.configure(self._settings)
            api.settings.restrict(self._options.get("permissions"))
            async with open_interface(api, self._connection, self._params, self._initialized) as self._interface:
                self._editor.ask_in_stock_lsp = self._interface.questions.ask
                api.start_watchers()
                self._ready.set()
                await ending.wait()

    async def notification(self, method: str, params: Any) -> None:
        fields = _table(params)
        if handle := self._documents.get(method):
            await handle(params)
        elif method == types.INITIALIZED:
            self._initialized.set()
        elif method == types.WORKSPACE_DID_CHANGE_CONFIGURATION and "settings" in fields:
            self._configured(fields["settings"])
        elif method == types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS:
            self._folders_changed(from_json(fields.get("event"), _FolderChange))
        elif method == types.WINDOW_WORK_DONE_PROGRESS_CANCEL and self._interface:
            self._interface.progress_cancelled(fields.get("token"))

    async def _call(self, name: str, given: Any) -> Any:
        if not self._ready.is_set():
            await self._ready.wait()
        assert self._interface
        return await self._interface.requests[name](given)

    def _configured(self, sent: object) -> None:
        """Some editors send an empty table at the start. Our extension always sends every setting."""
        settings = _table(sent) if self._has_panel and sent is not None else merged(self._options, _table(sent))
        if settings != self._settings:
            self._settings = settings
            self._reload()

    def _folders_changed(self, change: _FolderChange) -> None:
        for folder in change.removed:
            self._workspace.remove_folder(folder.uri)
        for folder in change.added:
            self._workspace.add_folder(folder.uri)
        self._reload()

    def _reload(self) -> None:
        if self._interface:
            self._interface.api.settings.configure(self._settings)
            self._interface.api.settings.reload()


def _table(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}
