"""The conversation with one language server: its documents, and what it has said unasked."""

from collections.abc import Callable, Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

import anyio

from lsp_server.concurrency import Flag
from lsp_server.sandbox.mirror import Shown
from lsp_server.sandbox.process import Running
from lsp_server.tools.language.faults import Refused
from lsp_server.tools.language.presets import language_id
from lsp_server.tools.language.servers import Server

if TYPE_CHECKING:
    from lsp_server.tools.language.client import Client

_ASK_AGAIN = (-32800, -32801, -32802)  # cancelled, the content was modified, cancelled by the server
_CAPABILITIES = {
    "general": {"positionEncodings": ["utf-16"]},
    "window": {"workDoneProgress": True},
    "workspace": {
        "configuration": True,
        "workspaceFolders": True,
        "didChangeWatchedFiles": {"dynamicRegistration": True, "relativePatternSupport": True},
        "workspaceEdit": {"documentChanges": True},
    },
    "textDocument": {
        "synchronization": {"didSave": True},
        "publishDiagnostics": {"versionSupport": True},
        "diagnostic": {"dynamicRegistration": True},
        "definition": {},
        "references": {},
        "rename": {},
    },
    "experimental": {"serverStatusNotification": True},
}


class Connection:
    """Paths are relative to `place`, the workspace folder as the server knows it."""

    def __init__(self, server: Server, place: Path, process: Running, client: "type[Client]") -> None:
        self.server, self.place = server, place
        self.capabilities: dict[str, Any] = {}
        self.texts: dict[str, str] = {}  # of the open documents
        self.versions: dict[str, int] = {}
        self.published: dict[str, tuple[int | None, list[Any]]] = {}  # each with the version that it is about
        self.at_work: set[str] = set()  # the tokens of what the server is doing
        self.begun: dict[str, int] = {}  # how often, by token
        self.status: dict[str, Any] = {}  # rust-analyzer's
        self._version, self._news = count(1), Flag()
        self._folders = [{"uri": place.as_uri(), "name": place.name}]
        handlers: dict[str, Callable[[Any], Any]] = {
            "textDocument/publishDiagnostics": self._published,
            "$/progress": self._progressed,
            "experimental/serverStatus": self._got_status,
            "client/registerCapability": self._registered,
            "workspace/configuration": lambda params: [self._setting(item.get("section")) for item in params["items"]],
            "workspace/workspaceFolders": lambda _: self._folders,
            "workspace/applyEdit": lambda _: {"applied": False},
        }
        for method in ("window/workDoneProgress/create", "window/showMessageRequest", "client/unregisterCapability"):
            handlers[method] = lambda _: None
        handlers["workspace/diagnostic/refresh"] = lambda _: None
        self.client = client(process, handlers)

    async def initialize(self) -> None:
        params = {
            "processId": None,  # ours means nothing in its sandbox
            "clientInfo": {"name": "subagent-lsp"},
            "rootUri": self.place.as_uri(),
            "workspaceFolders": self._folders,
            "capabilities": _CAPABILITIES,
            "initializationOptions": self.server.initialization_options,
        }
        self.capabilities |= (await self.client.request("initialize", params))["capabilities"]
        self.client.notify("initialized", {})
        if self.server.settings:
            self.client.notify("workspace/didChangeConfiguration", {"settings": self.server.settings})

    def offers(self, capability: str) -> bool:
        return self.capabilities.get(capability) not in (None, False)

    async def request(self, method: str, params: Any) -> Any:
        """A server drops what it is doing when it takes in a change."""
        while True:
            try:
                return await self.client.request(method, params)
            except Refused as error:
                if error.code not in _ASK_AGAIN:
                    raise
            await anyio.sleep(0.02)

    async def until(self, holds: Callable[[], object]) -> None:
        while not holds():
            self._news.clear()
            await self._news.wait()

    def document(self, path: str) -> dict[str, Any]:
        return {"uri": (self.place / path).as_uri()}

    def path_of(self, uri: str) -> str:
        """Absolute, if it is outside the workspace folder. No link is followed, since the server sees other ones."""
        path = unquote(urlsplit(uri).path, errors="surrogateescape")
        real = Path(path[1:] if self.place.drive else path)
        return (real.relative_to(self.place) if real.is_relative_to(self.place) else real).as_posix()

    def put(self, path: str, text: str) -> None:
        if (old := self.texts.get(path)) == text:
            return
        self.texts[path], self.versions[path] = text, next(self._version)
        document = self.document(path) | {"version": self.versions[path]}
        if self.server.dialect == "tsserver":  # it would end lines at these, and LSP does not
            text = text.replace("\u2028", " ").replace("\u2029", " ")
        if old is None:
            document |= {"languageId": language_id(path), "text": text}
            self.client.notify("textDocument/didOpen", {"textDocument": document})
        else:
            self.client.notify("textDocument/didChange", {"textDocument": document, "contentChanges": [{"text": text}]})

    def close(self, paths: Iterable[str]) -> None:
        for path in self.texts.keys() & set(paths):
            del self.texts[path]
            self.client.notify("textDocument/didClose", {"textDocument": self.document(path)})

    def tell_of_files(self, shown: Shown) -> None:
        """And of folders, as a file watcher would: ty goes on believing that one is missing, or is there."""
        created, deleted = [*shown.created_folders, *shown.created], [*shown.deleted, *shown.deleted_folders]
        kinds = enumerate((created, shown.changed, deleted), 1)
        if changes := [self.document(path) | {"type": kind} for kind, paths in kinds for path in paths]:
            self.client.notify("workspace/didChangeWatchedFiles", {"changes": changes})

    def reopen_folder(self) -> None:
        self.close(self.texts)
        for event in ({"added": [], "removed": self._folders}, {"added": self._folders, "removed": []}):
            self.client.notify("workspace/didChangeWorkspaceFolders", {"event": event})

    def _setting(self, section: str | None) -> Any:
        value: Any = self.server.settings
        for key in section.split(".") if section else ():
            value = value.get(key) if isinstance(value, Mapping) else None
        return value

    def _registered(self, params: Any) -> None:
        if any(each["method"] == "textDocument/diagnostic" for each in params["registrations"]):
            self.capabilities["diagnosticProvider"] = True
            self._news.set()

    def _published(self, params: Any) -> None:
        self.published[self.path_of(params["uri"])] = params.get("version"), list(params["diagnostics"])
        self._news.set()

    def _progressed(self, params: Any) -> None:
        token, kind = str(params["token"]), params["value"].get("kind")
        if kind == "begin":
            self.at_work.add(token)
            self.begun[token] = self.begun.get(token, 0) + 1
        elif kind == "end":
            self.at_work.discard(token)
        self._news.set()

    def _got_status(self, params: Any) -> None:
        self.status = dict(params)
        self._news.set()
