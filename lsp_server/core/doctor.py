"""What `doctor` checks. Each part is tried in the way that an agent would use it."""

import platform
import sys
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import Literal

from anyio import to_thread
from attrs import evolve, frozen

from lsp_server import __version__
from lsp_server.config.loader import CONFIG_NAME
from lsp_server.config.settings import Settings
from lsp_server.core.check_trial import try_check
from lsp_server.core.core import Core
from lsp_server.core.log_file import log_folder
from lsp_server.core.model_trial import try_model
from lsp_server.core.role_setup import RoleSetup
from lsp_server.models.embedded.child import missing_extra
from lsp_server.protocol.errors import RequestError
from lsp_server.protocol.methods import ContextItem
from lsp_server.protocol.types import UNCLOSED_STATES, FileProblems
from lsp_server.protocol.visible import counted, some
from lsp_server.roles.catalog import RoleCatalog
from lsp_server.runtime.external.outcome import ExternalFailure
from lsp_server.runtime.external.policy import command_of
from lsp_server.runtime.routes import for_default
from lsp_server.sandbox.backends import find_program
from lsp_server.sandbox.service import SandboxError
from lsp_server.state.client import Client
from lsp_server.state.tree import Launch
from lsp_server.store.database import FILE_NAME
from lsp_server.store.store import Batch
from lsp_server.tools.language.faults import NoAnswer
from lsp_server.tools.language.pool import Project
from lsp_server.tools.language.presets import PRESETS
from lsp_server.tools.language.servers import Server
from lsp_server.tools.language.tools import servers_of
from lsp_server.tools.tool import ToolError

_SANDBOXES = {
    "overlay": "Commands run in a bubblewrap overlay.",
    "copy": "Commands run under bubblewrap, in a copy, which is slower in a large project.",
    "seatbelt": "Commands run under sandbox-exec, in a copy.",
    "none": "There is none, so every command needs your approval.",
}


@frozen
class Finding:
    status: Literal["ok", "note", "fault"]  # with a note it works, but less well
    topic: str
    text: str
    fix: str | None = None


class Doctor:
    def __init__(
        self,
        core: Core,
        client: Client,
        folder: Path,
        progress: Callable[[str], None],
        *,
        offline: bool,
        download: bool,
        verify: bool,
    ) -> None:
        self._core, self._client, self._folder, self._dirs = core, client, folder, client.dirs
        self._offline, self._verify, self._progress = offline, verify, progress
        self._download = download

    def _short(self, path: Path | str) -> str:
        return self._dirs.shortened(str(path), self._folder)

    async def findings(self) -> AsyncIterator[Finding]:
        yield Finding("ok", "version", f"subagent-lsp {__version__}, on Python {platform.python_version()}.")
        catalog = await self._client.settings.load(self._folder, quietly=True)
        settings = catalog.loaded.settings
        for finding in (*self._settings(catalog), *self._roles(catalog), *self._trust(catalog)):
            yield finding
        for finding in await to_thread.run_sync(self._team_files, catalog):
            yield finding
        yield await self._store()
        yield await self._sandbox(settings)
        if self._verify:
            yield await self._check(settings)
        yield self._search()
        for finding in await self._language_servers(settings):
            yield finding
        for finding in self._external_agents(settings):
            yield finding
        for name, server in settings.mcp_servers.items():
            if server.enabled:
                yield await self._mcp_server(name, settings)
        yield await self._model()

    def _settings(self, catalog: RoleCatalog) -> list[Finding]:
        loaded, short = catalog.loaded, self._short
        files = ", ".join(short(layer.source) for layer in loaded.layers if Path(layer.source).is_file())
        broken = loaded.broken
        read = Finding("ok", "settings", f"Read {files}." if files else "No files, so the defaults hold.")
        faults = [self._problem("fault" if each in broken else "note", "settings", each) for each in loaded.problems]
        return faults if broken else [read, *faults]

    def _roles(self, catalog: RoleCatalog) -> list[Finding]:
        built_in = sum(role.built_in for role in catalog.roles.values())
        found = Finding("ok", "roles", f"{built_in} built in, {len(catalog.roles) - built_in} from files.")
        return [found, *(self._problem("note", "roles", problems) for problems in catalog.problems)]

    def _team_files(self, catalog: RoleCatalog) -> list[Finding]:
        """What was found, by kind, and what of it is not used."""
        setup = RoleSetup(self._client, self._folder, catalog, catalog.roles["default"])
        items = [*list(setup.instructions(None))[1:], *setup.skills(), *setup.rules(), *setup.unused()]
        items += [ContextItem("unused", ", ".join(r.unused), r.source) for r in catalog.roles.values() if r.unused]
        found = []
        for kind, topic in (("instructions", "guidance"), ("skill", "skills"), ("rule", "rules")):
            counts = Counter(self._short(item.source) for item in items if item.kind == kind)
            named = [f"{source} ({count})" if kind == "rule" else source for source, count in counts.items()]
            found += [Finding("ok", topic, f"From {some(named, 30)}.")] if named else []
        if catalog.tasks:
            found.append(
                Finding("ok", "tasks", f"From {some([self._short(t.source) for t in catalog.tasks.values()], 30)}.")
            )
        unused = [item for item in items if item.kind == "unused" or "cut to fit" in (item.note or "")]
        lines = [f"{self._short(item.source)}: {item.note or item.name}" for item in dict.fromkeys(unused)]
        return [*found, Finding("note", "unused", "\n".join(["Found, and not used:", *lines]))] if lines else found

    def _problem(self, status: Literal["note", "fault"], topic: str, problems: FileProblems) -> Finding:
        return Finding(status, topic, "\n".join([f"{self._short(problems.path)}:", *problems.messages]))

    def _trust(self, catalog: RoleCatalog) -> list[Finding]:
        is_trusted = catalog.loaded.trusted
        if not (
            trust_requests := dict.fromkeys(line for role in catalog.roles.values() for line in catalog.gated(role))
        ):
            return [Finding("ok", "trust", "This project is trusted.")] if is_trusted else []
        why = "asks for more than you have allowed" if is_trusted else "is not trusted"
        text = "\n".join([f"This project {why}, so this is ignored:", *trust_requests])
        return [Finding("note", "trust", text, "To allow it: subagent-lsp trust")]

    async def _store(self) -> Finding:
        writer = self._core.writer
        try:
            await self._core.registry.agents(self._client, UNCLOSED_STATES, 1)
            await writer.call(writer.store.write, Batch())
        except RequestError as refusal:
            return Finding("fault", "store", str(refusal))
        store, logs = self._short(self._dirs.state / FILE_NAME), self._short(log_folder(self._dirs.state))
        return Finding("ok", "store", f"Work is kept in {store}.\nThe log is in {logs}.")

    async def _sandbox(self, settings: Settings) -> Finding:
        try:
            backend = await self._core.services.sandbox.backend(settings, self._folder)
        except (SandboxError, OSError) as error:
            return Finding("fault", "sandbox", f"It cannot be set up: {error}")
        if settings.sandbox_mode == "danger-full-access":
            text = "sandbox_mode is danger-full-access, so commands get the network and the whole disk."
            return Finding("note", "sandbox", text, backend.why or None)
        return Finding("note" if backend.why else "ok", "sandbox", _SANDBOXES[backend.name], backend.why or None)

    async def _check(self, settings: Settings) -> Finding:
        if not settings.verify:
            fix = "To allow it: subagent-lsp trust" if settings.is_verify_withheld else "Set `verify` in the settings."
            return Finding("fault", "verify", "There is no command to try.", fix)
        self._progress("Running the check in a draft, and then in your folder")
        try:
            sandbox, environ = self._core.services.sandbox, self._client.environ
            agree, text = await try_check(sandbox, settings.verify, self._folder, settings, environ)
        except OSError as error:
            return Finding("fault", "verify", str(error))
        fix = "A draft has no network, and writes only itself: see network_access and writable_roots."
        return Finding("ok", "verify", text) if agree else Finding("fault", "verify", text, fix)

    def _search(self) -> Finding:
        if program := find_program("rg", self._client.environ):
            return Finding("ok", "search", f"With {program}.")
        install = "brew install ripgrep" if sys.platform == "darwin" else "apt install ripgrep"
        fix = f"Install ripgrep (`{install}`, or from conda-forge)."
        return Finding("note", "search", "rg is not on PATH, so searching a large project is slow.", fix)

    async def _language_servers(self, settings: Settings) -> list[Finding]:
        project = Project(self._folder, settings, self._client.environ)
        if not (servers := await to_thread.run_sync(servers_of, project)):
            own = "" if settings.trusted else " Those in .venv or node_modules need trust: subagent-lsp trust"
            text = "No language server was found for this project, so agents are not told of the errors that they make."
            return [Finding("note", "language", text, f"Install one of {', '.join(PRESETS)}.{own}")]
        return [await self._language_server(project, server) for server in servers]

    async def _language_server(self, project: Project, server: Server) -> Finding:
        self._progress(f"Starting {server.id}")
        try:
            await self._core.services.language.ask(project, server, lambda session: session.show({}))
        except NoAnswer as error:
            is_fault = server.id in project.settings.language_servers
            fix = f"Correct language_servers.{server.id}, or give it `enabled = false`."
            return Finding(
                "fault" if is_fault else "note", "language", f"{server.id} {error}", fix if is_fault else None
            )
        return Finding("ok", "language", f"{server.id}: started {self._short(server.command[0])}.")

    def _external_agents(self, settings: Settings) -> Sequence[Finding]:
        findings = []
        for agent in (agent for agent in settings.subagent.external if agent.enabled):
            try:
                program = command_of(agent, self._folder, self._client.environ)[0]
                findings.append(Finding("ok", "external", f"{agent.name}: found {program}."))
            except ExternalFailure as failure:
                findings.append(Finding("fault", "external", str(failure)))
        return findings

    async def _mcp_server(self, name: str, settings: Settings) -> Finding:
        if self._offline:
            return Finding("note", "mcp", f"{name} was not started (--offline).")
        alone = evolve(settings, mcp_servers={name: evolve(settings.mcp_servers[name], required=True)})
        notices: list[str] = []
        try:
            async with self._core.services.mcp.lease(
                alone, self._folder, self._client.environ, notices.append
            ) as served:
                text = "\n".join([f"{name} offers {counted(len(served.tools), 'tool')}.", *notices])
                return Finding("note" if notices else "ok", "mcp", text)
        except ToolError as error:
            fix = f"Correct mcp_servers.{name}, or give it `enabled = false`."
            return Finding("fault", "mcp", str(error), fix)

    async def _model(self) -> Finding:
        try:
            routing = await for_default(Launch.of(self._client), self._folder)
        except RequestError as refusal:
            where = f"Your settings go in {self._short(self._dirs.config / CONFIG_NAME)}."
            extra = missing_extra() if refusal.reason == "noModel" else None
            return Finding("fault", "model", "\n".join(filter(None, [str(refusal), extra])), where)
        status, text, fix = await try_model(
            self._client.models, routing, self._progress, offline=self._offline, download=self._download
        )
        return Finding(status, "model", text, fix)
