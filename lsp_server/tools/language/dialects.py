"""Gets diagnostics that are surely about the latest text, which takes another way with each kind of server."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import anyio

from lsp_server.concurrency import background
from lsp_server.sandbox.mirror import Shown
from lsp_server.tools.language.connection import Connection
from lsp_server.tools.language.faults import NoAnswer
from lsp_server.tools.language.presets import Dialect

Found = dict[str, list[Any]]  # LSP's diagnostics, by path

_AT_ONCE = 64
_TS_SEVERITIES = {"error": 1, "warning": 2}
_TY_CONFIGURATION = {"ty.toml", "pyproject.toml", ".gitignore", ".ignore"}
_TY_ROOTS = {"src", "python"}


class Standard:
    """Asks, where the server can be asked. Otherwise it opens each file anew, and waits for word of that version."""

    stops_at_errors = False  # so that an old error can hide new ones

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def follow(self, shown: Shown, texts: Mapping[str, str]) -> None:
        """Tells of changes on disk. `texts` are those of the changed files that the server covers."""
        connection = self._connection
        connection.close([*shown.deleted, *(path for path in shown.changed if path not in texts)])
        connection.tell_of_files(shown)
        for path, text in texts.items():
            connection.put(path, text)

    async def settle(self) -> None:
        """Until the server can answer for the whole project."""

    async def load(self, texts: Mapping[str, str]) -> None:
        """Some servers search only the files, or the projects, that they have been shown."""
        if self._connection.offers("diagnosticProvider") or self._connection.server.dialect != "standard":
            for path, text in texts.items():
                self._connection.put(path, text)
            await self.settle()
        else:
            await self.diagnostics(texts)

    async def diagnostics(self, texts: Mapping[str, str]) -> Found:
        await self.settle()
        at_once = _AT_ONCE if self._connection.offers("diagnosticProvider") else 8  # each file may cost a compiler
        return await _each(list(texts), lambda path: self._of_file(path, texts[path]), at_once)

    async def left_out(self, texts: Mapping[str, str]) -> list[str]:
        """Those of these files of which the server would say nothing, whatever they held."""
        return []

    async def _of_file(self, path: str, text: str) -> list[Any]:
        connection = self._connection

        def can_be_asked() -> bool:
            return connection.offers("diagnosticProvider")

        def is_published() -> bool:
            return connection.published.get(path, (None,))[0] == connection.versions[path]

        connection.close(() if can_be_asked() else [path])
        connection.put(path, text)
        await connection.until(lambda: can_be_asked() or is_published())
        if not can_be_asked():
            return connection.published[path][1]
        report = await connection.request("textDocument/diagnostic", {"textDocument": connection.document(path)})
        return list(report["items"])


class Ty(Standard):
    """For a file that its configuration leaves out, it gives the same answer as for a flawless one."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._checks: dict[str, bool] = {}  # by path

    def follow(self, shown: Shown, texts: Mapping[str, str]) -> None:
        # Only as it opens the project does it settle the roots of imports, and which files it leaves out.
        names = {path.rpartition("/")[2] for path in (*shown.created, *shown.changed, *shown.deleted)}
        if names & _TY_CONFIGURATION or _TY_ROOTS & {*shown.created_folders, *shown.deleted_folders}:
            self._connection.reopen_folder()
            self._checks.clear()
        super().follow(shown, texts)

    async def left_out(self, texts: Mapping[str, str]) -> list[str]:
        """Each is shown once with a syntax error."""
        unknown = [path for path in texts if path not in self._checks]
        try:
            found = await self.diagnostics(dict.fromkeys(unknown, ")"))
        finally:
            for path in unknown:
                self._connection.put(path, texts[path])
        self._checks |= {path: bool(said) for path, said in found.items()}
        return sorted(path for path in texts if not self._checks[path])


class Tsserver(Standard):
    """What typescript-language-server publishes names no version, but it passes questions on to tsserver."""

    _must_reload = False

    def follow(self, shown: Shown, texts: Mapping[str, str]) -> None:
        super().follow(shown, texts)
        others = [path for path in shown.changed if path not in texts]
        files = [*shown.created, *shown.deleted, *others]
        # It would notice these by itself, but only after a while.
        self._must_reload |= any(path.endswith(".json") or self._connection.server.covers(path) for path in files)

    async def settle(self) -> None:
        if self._must_reload and self._connection.texts:
            await self._ask("reloadProjects", {})
            self._must_reload = False

    async def diagnostics(self, texts: Mapping[str, str]) -> Found:
        await self.load(texts)
        return await super().diagnostics(texts)

    async def _of_file(self, path: str, text: str) -> list[Any]:
        found, file = [], {"file": self._connection.document(path)["uri"]}
        for command in ("syntacticDiagnosticsSync", "semanticDiagnosticsSync"):
            for each in (await self._ask(command, file))["body"]:
                start = {"line": each["start"]["line"] - 1, "character": each["start"]["offset"] - 1}
                severity = _TS_SEVERITIES.get(each["category"], 4)
                found.append(
                    {"range": {"start": start}, "severity": severity, "code": each["code"], "message": each["text"]}
                )
        return found

    async def _ask(self, command: str, arguments: dict[str, Any]) -> Any:
        params = {"command": "typescript.tsserverRequest", "arguments": [command, arguments]}
        return await self._connection.request("workspace/executeCommand", params)


class Cargo(Standard):
    """rust-analyzer's own diagnostics miss most errors, so it is made to run `cargo check`, which reads the disk."""

    stops_at_errors = True
    _is_checked = False
    _begun_before: int | None = None  # how many checks had begun when the latest was asked for

    def follow(self, shown: Shown, texts: Mapping[str, str]) -> None:
        super().follow(shown, texts)
        self._is_checked = False

    async def settle(self) -> None:
        connection = self._connection
        await self._catch_up()
        await connection.until(lambda: connection.status.get("quiescent"))
        if connection.status.get("health") == "error":
            raise NoAnswer(f"cannot load the project: {connection.status.get('message')}")

    async def diagnostics(self, texts: Mapping[str, str]) -> Found:
        connection = self._connection
        await self.settle()
        if not self._is_checked:
            await self._end_of_check()  # one that nobody waited for is about older text
            self._begun_before = self._begun()
            connection.client.notify("rust-analyzer/runFlycheck", {"textDocument": None})
            await self._end_of_check()
            self._is_checked = True
        # A failure of cargo or of a build script comes first. The standard library's source does not matter here.
        if (message := connection.status.get("message")) and "sysroot" not in message.partition("\n")[0]:
            raise NoAnswer(f"cannot check the project: {message}")
        return {path: connection.published.get(path, (None, []))[1] for path in texts}

    def _begun(self) -> int:
        return sum(count for token, count in self._connection.begun.items() if "flycheck" in token)

    async def _end_of_check(self) -> None:
        def has_ended() -> bool:
            is_at_work = any("flycheck" in token for token in self._connection.at_work)
            return not is_at_work and self._begun() != self._begun_before

        while not has_ended():
            await self._connection.until(has_ended)
            await self._catch_up()  # it publishes after it has told of the end

    async def _catch_up(self) -> None:
        await self._connection.request("rust-analyzer/analyzerStatus", {})


DIALECTS: dict[Dialect, type[Standard]] = {"standard": Standard, "ty": Ty, "tsserver": Tsserver, "cargo": Cargo}


async def _each(paths: Sequence[str], ask: Callable[[str], Awaitable[list[Any]]], at_once: int) -> Found:
    found: Found = {}
    ahead = iter(paths)

    async def work() -> None:
        for path in ahead:
            found[path] = await ask(path)

    async with background(), anyio.create_task_group() as tasks:
        for _ in paths[:at_once]:
            tasks.start_soon(work)
    return found
