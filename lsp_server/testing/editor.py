"""An editor with buffers and no screen. Its habits are those seen in real editors, faults included."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pygls.uris import to_fs_path

from lsp_server.testing.client import Client, Json, RpcError, until

_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
FILE_OPERATIONS = ["create", "rename", "delete"]
_LINE_END = re.compile(r"\r\n|\r|\n")

Name = str | Path  # of a file, from the project's folder


@dataclass(frozen=True)
class Habits:
    encoding: str = "utf-16"
    stale: str = "refuses"  # an edit for an old version; or "skips" it and says it was applied; or "fails"
    first_version: int = 1  # version 0 is never checked by an editor that skips
    transactional: bool = False
    file_operations: bool = True
    truncates: bool = False  # on creating a file that exists
    line_ends: str = "normalised"  # what becomes of inserted ones; or "kept"; or "hidden": the server sees LF only
    name: str = "Test"
    counts_late: bool = False  # typing gets a version only as it is sent
    lag: float = 0  # seconds by which a change trails the answer to the edit


HABITS = {
    "vscode": Habits(transactional=True),
    "neovim": Habits("utf-8", "skips", first_version=0, truncates=True),
    "helix": Habits("utf-8", first_version=0, truncates=True, line_ends="kept"),
    "eglot": Habits(
        "utf-32",
        "fails",
        first_version=0,
        file_operations=False,
        line_ends="hidden",
        name="Eglot",
        counts_late=True,
        lag=0.2,
    ),
}


@dataclass
class Buffer:
    text: str
    version: int
    line_end: str
    bom: str
    codec: str
    is_told: bool = True  # whether the server has heard of this version


class Editor(Client):
    def __init__(self, root: Path, habits: Habits) -> None:
        super().__init__()
        self.root, self.habits = root, habits
        self.buffers: dict[Path, Buffer] = {}
        self.before_edit: Callable[[], object] = lambda: None  # runs when an edit has arrived, and is not yet applied
        self.handlers["approval/request"] = lambda _: {"decision": "approve"}
        self.handlers["workspace/applyEdit"] = self._apply_edit

    async def initialize(self, settings: Json, folders: Sequence[Path], capabilities: Json) -> None:  # type: ignore[override]
        edits: Json = {"documentChanges": True, "resourceOperations": FILE_OPERATIONS * self.habits.file_operations}
        if self.habits.transactional:
            edits["failureHandling"] = "textOnlyTransactional"
        usual = {
            "general": {"positionEncodings": [self.habits.encoding]},
            "workspace": {"applyEdit": True, "workspaceEdit": edits},
        }
        self.server_capabilities = (
            await self.request(
                "initialize",
                processId=None,
                clientInfo={"name": self.habits.name},
                capabilities=usual | capabilities,
                workspaceFolders=[{"uri": folder.as_uri(), "name": folder.name} for folder in folders],
                initializationOptions=settings,
            )
        )["capabilities"]
        self.notify("initialized")

    # The user's hands

    def uri(self, path: Name) -> str:
        return (self.root / path).as_uri()

    def open(self, path: Name, codec: str = "utf-8") -> None:
        text = (self.root / path).read_bytes().decode(codec)
        bom, line_end = "\ufeff" * text.startswith("\ufeff"), "\r\n" if "\r\n" in text else "\n"
        text = text.removeprefix(bom)
        if self.habits.line_ends == "hidden":
            text = text.replace("\r\n", "\n")
        self.buffers[self.root / path] = Buffer(text, self.habits.first_version, line_end, bom, codec)
        self._announce(path)

    def _announce(self, path: Name) -> None:
        buffer = self.buffers[self.root / path]
        document = {"uri": self.uri(path), "languageId": "", "version": buffer.version, "text": buffer.text}
        self.notify("textDocument/didOpen", textDocument=document)

    def text(self, path: Name) -> str | None:
        """What the user sees: the buffer, else the file, else None."""
        if buffer := self.buffers.get(self.root / path):
            return buffer.text
        return (self.root / path).read_bytes().decode() if (self.root / path).exists() else None

    def type(self, path: Name, old: str, new: str, *, held_back: bool = False) -> None:
        """Replaces the first `old`. Editors hold changes back for a moment: `flush` sends those."""
        start = self.buffers[self.root / path].text.index(old)
        self.type_at(path, start, start + len(old), new, held_back=held_back)

    def type_at(self, path: Name, start: int, end: int, new: str, *, held_back: bool = False) -> None:
        buffer = self.buffers[self.root / path]
        span = {"start": self.position(buffer.text, start), "end": self.position(buffer.text, end)}
        change = {"range": span, "text": new} if buffer.is_told else None
        buffer.text = buffer.text[:start] + new + buffer.text[end:]
        buffer.version, buffer.is_told = buffer.version + (not self.habits.counts_late), False
        if not held_back:
            self._tell(self.root / path, change)

    def flush(self) -> None:
        for path, buffer in self.buffers.items():
            if not buffer.is_told:
                self._tell(path)

    def save(self, path: Name) -> None:
        buffer = self.buffers[self.root / path]
        text = buffer.text.replace("\n", buffer.line_end) if self.habits.line_ends == "hidden" else buffer.text
        (self.root / path).write_bytes((buffer.bom + text).encode(buffer.codec))
        self.flush()
        self.notify("textDocument/didSave", textDocument={"uri": self.uri(path)})

    def close(self, path: Name) -> None:
        del self.buffers[self.root / path]
        self.notify("textDocument/didClose", textDocument={"uri": self.uri(path)})

    def rename(self, old: Name, new: Name, *, tells: bool = True) -> None:
        """A file or a folder. Buffers go along with their unsaved text."""
        old, new = self.root / old, self.root / new
        new.parent.mkdir(parents=True, exist_ok=True)
        old.rename(new)
        for path in [path for path in self.buffers if path.is_relative_to(old)]:
            buffer = self.buffers[new / path.relative_to(old)] = self.buffers[path]
            buffer.is_told = True
            self.close(path)
            self._announce(new / path.relative_to(old))
        if tells:
            self.notify("workspace/didRenameFiles", files=[{"oldUri": old.as_uri(), "newUri": new.as_uri()}])

    # Agents

    @property
    def approvals(self) -> list[Json]:
        return self.heard["approval/request"]

    async def spawn(self, prompt: str, **task: Any) -> Any:
        return await self.request("agent/spawn", prompt=prompt, **task)

    async def ended(self, agent: Json) -> Any:
        return (await self.request("agent/wait", ids=[agent["id"]]))["agents"][0]

    async def run(self, prompt: str, **task: Any) -> Any:
        return await self.ended(await self.spawn(prompt, **task))

    async def work(self, prompt: str, **task: Any) -> Any:
        return await self.run(prompt, **{"role": "worker", "scope": ["**"]} | task)

    async def agents(self, **params: Any) -> Any:
        return (await self.request("agent/list", **params))["agents"]

    async def agent(self, **fields: Any) -> Any:
        """Waits for an agent with these fields."""

        async def found() -> Any:
            return next((agent for agent in await self.agents() if fields.items() <= agent.items()), None)

        return await until(found)

    async def events(self, agent: Json, *kinds: str) -> list[Json]:
        events = (await self.request("agent/transcript", id=agent["id"]))["events"]
        return [event for event in events if not kinds or event["kind"] in kinds]

    async def proposal(self, agent: Json, action: str = "get", **params: Any) -> Any:
        return await self.request(f"proposal/{action}", id=agent["id"], **params)

    # Edits

    def position(self, text: str, offset: int) -> Json:
        codec, width = _UNITS[self.habits.encoding]
        *above, line = _LINE_END.split(text[:offset])
        return {"line": len(above), "character": len(line.encode(codec)) // width}

    def offset(self, text: str, position: Json) -> int:
        codec, width = _UNITS[self.habits.encoding]
        starts = [0, *(found.end() for found in _LINE_END.finditer(text)), len(text)]
        start = starts[min(position["line"], len(starts) - 1)]
        line = _LINE_END.split(text[start:], maxsplit=1)[0]
        return start + len(line.encode(codec)[: position["character"] * width].decode(codec))

    def _apply_edit(self, params: Json) -> Json:
        self.before_edit()
        unversioned = params["edit"].get("changes", {}).items()
        changes = params["edit"].get("documentChanges") or [
            {"textDocument": {"uri": uri}, "edits": edits} for uri, edits in unversioned
        ]
        try:
            if self.habits.transactional and any(map(self._is_stale, changes)):
                return {"applied": False}
            for change in changes:
                if not self._is_stale(change):
                    self._change(change)
                elif self.habits.stale == "fails":
                    raise RpcError(-32603, "Edits require another version")
                elif self.habits.stale == "refuses":
                    return {"applied": False, "failureReason": "The document has changed"}
                elif change is not changes[0] or change["textDocument"]["version"] == 0:
                    self._change(change)
            return {"applied": True}
        finally:
            asyncio.get_running_loop().call_later(self.habits.lag, self.flush)

    def _is_stale(self, change: Json) -> bool:
        document = change.get("textDocument", {})
        buffer = None if document.get("version") is None else self.buffers.get(_path(document["uri"]))
        return buffer is not None and buffer.version != document["version"]

    def _change(self, change: Json) -> None:
        if change.get("kind") == "rename":
            self.rename(_path(change["oldUri"]), _path(change["newUri"]), tells=self.habits.transactional)
            return
        path = _path(change.get("uri") or change["textDocument"]["uri"])
        if change.get("kind") == "delete":
            path.unlink(missing_ok=True)
            if path in self.buffers:
                self.close(path)
        elif change.get("kind") == "create":
            if not path.exists() or (self.habits.truncates and not change.get("options", {}).get("ignoreIfExists")):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(b"")
        else:
            if path not in self.buffers:
                self.open(path)
            self._edit(self.buffers[path], change["edits"])

    def _edit(self, buffer: Buffer, edits: Sequence[Json]) -> None:
        text = buffer.text
        spans = [[self.offset(text, edit["range"][end]) for end in ("start", "end")] for edit in edits]
        for (start, end), edit in sorted(zip(spans, edits, strict=True), key=lambda pair: pair[0])[::-1]:
            new = edit["newText"]
            if self.habits.line_ends == "normalised":
                new = _LINE_END.sub(buffer.line_end, new)
            text = text[:start] + new + text[end:]
        buffer.text, buffer.version, buffer.is_told = text, buffer.version + (not self.habits.counts_late), False

    def _tell(self, path: Path, change: Json | None = None) -> None:
        buffer = self.buffers[path]
        buffer.version, buffer.is_told = buffer.version + self.habits.counts_late, True
        document = {"uri": path.as_uri(), "version": buffer.version}
        self.notify("textDocument/didChange", textDocument=document, contentChanges=[change or {"text": buffer.text}])


def _path(uri: str) -> Path:
    path = to_fs_path(uri)
    assert path, uri
    return Path(path)
