"""Roles, settings, permissions and trust, as one client has them."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any

from anyio import to_thread
from anyio.abc import TaskGroup

from lsp_server.config import loader
from lsp_server.config.disk import Disk
from lsp_server.config.faults import without_stand_in
from lsp_server.config.layer import Layer, read_layer
from lsp_server.core.core import Core
from lsp_server.core.doctor import Doctor, Finding
from lsp_server.core.planning import find_role
from lsp_server.core.role_setup import RoleSetup
from lsp_server.drafts.scope import Scope
from lsp_server.models.providers import LOCAL, is_embedded
from lsp_server.protocol import methods as m
from lsp_server.protocol.codec import parse_params
from lsp_server.protocol.errors import BadParams, RequestError
from lsp_server.protocol.types import RoleSummary
from lsp_server.roles.assist import Assist
from lsp_server.roles.catalog import RoleCatalog
from lsp_server.roles.role import Role
from lsp_server.runtime.routes import for_default
from lsp_server.sandbox.service import SandboxError
from lsp_server.state.client import Client
from lsp_server.state.settings import STRICTEST
from lsp_server.state.tree import Launch

__all__ = ["LOCAL", "Finding", "SettingsApi", "check_override", "check_scope", "project_folders"]


class SettingsApi:
    def __init__(self, core: Core, client: Client, tasks: TaskGroup) -> None:
        self.dirs = client.dirs
        self.assist = Assist(client.settings.roles)  # for open role and config files
        self._core, self._client, self._tasks = core, client, tasks
        self._resolver = client.settings
        self._seen: dict[Path, RoleCatalog] = {}

    def configure(self, overrides: Mapping[str, Any]) -> None:
        self._client.configure(overrides)

    def permit(self, change: m.PermissionsParams) -> None:
        self._core.supervisor.permit(self._client, change)

    def restrict(self, given: object) -> None:
        """What the client kept of `agent/permissions` from its last session. It never loosens."""
        try:
            self._client.permissions.restrict(parse_params(given or {}, m.PermissionsParams))
        except BadParams as refusal:
            self._client.permissions.restrict(STRICTEST)
            self._client.editor.tell(
                f"initializationOptions.permissions is not valid, so the strictest hold. {refusal}"
            )

    def reload(self) -> None:
        """Settings or folders have changed: running agents hear of it, and the user of any fault."""
        self._tasks.start_soon(self._reload)

    async def files_changed(self) -> bool:
        """Whether a role or config file has, since this was last asked. If so, it reloads."""
        now = {folder: await self._resolver.load(folder) for folder in self._client.folders}
        if changed := any(self._seen.get(folder) is not catalog for folder, catalog in now.items()):
            self.reload()
        self._seen = now
        return changed

    async def check(self, folder: Path) -> None:
        """Raises BadParams for settings with an error: what is ignored in them may have been a restriction."""
        if broken := (await self._resolver.load(folder, quietly=True)).loaded.broken:
            faults = "\n".join(f"{each.path}: {without_stand_in(text)}" for each in broken for text in each.messages)
            raise BadParams("invalidSettings", f"Nothing was started, because of these settings.\n{faults}")

    async def roles(self, params: m.RolesParams, *, quietly: bool = False) -> m.RoleList:
        catalog = await self._resolver.load(self._folder(params.workspace_folder), quietly=quietly)
        tasks = tuple(
            m.TaskSummary(task.name, task.description, task.source, catalog.role_for(task), task.only_reads, task.hint)
            for task in catalog.tasks.values()
        )
        return m.RoleList(
            tuple(map(_summary, catalog.roles.values())), (*catalog.loaded.problems, *catalog.problems), tasks
        )

    async def context(self, params: m.ContextParams) -> m.RoleContext:
        catalog = await self._resolver.load(folder := self._folder(params.workspace_folder), quietly=True)
        role = find_role(catalog, params.role or "default")
        setup = RoleSetup(self._client, folder, catalog, role)
        return m.RoleContext(role.name, await to_thread.run_sync(setup.items, params.path))

    async def role(self, folder: Path, name: str) -> RoleSummary | None:
        role = (await self._resolver.load(folder)).find(name)
        return _summary(role) if role else None

    async def model(self, params: m.RolesParams) -> m.ModelStatus:
        await self._resolver.load(folder := self._folder(params.workspace_folder))
        try:
            routing = await for_default(Launch.of(self._client), folder)
        except RequestError as refusal:
            return m.ModelStatus(None, str(refusal))
        return m.ModelStatus(routing.choice.id, None, routing.choice.provider)

    async def is_local_embedded(self, folder: Path) -> bool:
        """A user may have a provider of their own under that name."""
        return is_embedded(LOCAL, (await self._resolver.load(folder)).loaded.settings)

    async def permissions(self, params: m.PermissionsParams) -> m.Permissions:
        self.permit(params)
        settings = (await self._resolver.load(folder := self._folder(None))).loaded.settings
        try:
            backend = await self._core.services.sandbox.backend(settings, folder)
            problem = None if backend.confines else backend.why
        except (SandboxError, OSError) as error:
            problem = f"The sandbox cannot be set up: {error}"
        settings = self._client.permissions.over(settings)
        sandboxed = problem is None and settings.sandbox_mode != "danger-full-access"
        return m.Permissions(settings.sandbox_mode, settings.approval_policy, settings.auto_apply, sandboxed, problem)

    async def trust(self, folder: Path, agrees: Callable[[str], Awaitable[bool]]) -> bool:
        """With all that the project's files ask for now, if the user `agrees` to that list."""
        everything = self._client.settings_over({"trusted": True})  # so that what one file asks over another's is named
        catalog = await everything.load(folder, quietly=True)
        requests = catalog.trust_requests(*catalog.roles.values())
        if requests and not await agrees("\n".join(dict.fromkeys(request.line for request in requests))):
            return False
        await to_thread.run_sync(everything.configuration.record_trust, folder, requests)
        return True

    async def revoke_trust(self, folder: Path) -> None:
        await to_thread.run_sync(self._resolver.configuration.revoke_trust, folder)

    def doctor(
        self, folder: Path, progress: Callable[[str], None], *, offline: bool, download: bool, verify: bool
    ) -> AsyncIterator[Finding]:
        return Doctor(
            self._core, self._client, folder, progress, offline=offline, download=download, verify=verify
        ).findings()

    def _folder(self, uri: str | None) -> Path:
        """With no folder open, the personal roles and settings still hold."""
        return self._client.workspace.folder(uri) if uri is not None or self._client.folders else self.dirs.user

    async def _reload(self) -> None:
        with self._client.reporting("Reading the settings"):
            await self._client.reload_settings()
            self._core.services.scheduler.grant(self._client)
            self._core.services.approvals.reconsider(self._client, self._core.registry.loaded)
            for folder in self._client.folders[:1]:
                await self._client.models.warm((await self._resolver.load(folder)).loaded.settings)


def project_folders(folder: Path) -> tuple[Path, ...]:
    """From the repository's root down to it. Blocks."""
    return loader.project_folders(Disk(), folder)


def check_scope(globs: tuple[str, ...]) -> None:
    """Raises BadParams."""
    Scope.parse(globs)


def check_override(table: dict[str, Any]) -> str | None:
    """Its first fault. A file may hold keys that are meant for other tools, but here an unknown key is one."""
    layer = read_layer(Layer("--config"), table, Path.home(), Path.cwd())
    faults = [without_stand_in(str(fault)) for fault in layer.faults if fault.severity != "warning"]
    return faults[0] if faults else None if layer.values or layer.faults else f"{next(iter(table))}: unknown key"


def _summary(role: Role) -> RoleSummary:
    return RoleSummary(role.name, role.description, role.permission, role.source, role.built_in, role.default_scope)
