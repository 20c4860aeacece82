"""The roles and settings in force: for a folder, and for each agent in it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from anyio import to_thread
from attrs import asdict, evolve

from lsp_server.config.loader import Configuration
from lsp_server.config.settings import APPROVAL_POLICIES, SANDBOX_MODES, Settings
from lsp_server.protocol.codec import parse_params
from lsp_server.protocol.errors import BadParams
from lsp_server.protocol.methods import Permissions, PermissionsParams
from lsp_server.protocol.types import FileProblems
from lsp_server.protocol.visible import one_line
from lsp_server.roles.catalog import RoleCatalog, Roles
from lsp_server.roles.role import Role
from lsp_server.sandbox.service import Sandbox, SandboxError
from lsp_server.state.agent import AgentState
from lsp_server.state.editor import Editor
from lsp_server.store.records import RoleSnapshot

_FILES_TOLD = 5  # each is a message of its own in the editor
_STRICTEST_FIRST: dict[str, tuple[Any, ...]] = {
    "sandbox_mode": SANDBOX_MODES,
    "approval_policy": APPROVAL_POLICIES,
    "auto_apply": (False, True),
}


def kept(role: Role) -> RoleSnapshot:
    tools = None if role.tools is None else tuple(sorted(role.tools))
    return RoleSnapshot(role.instructions, role.permission, role.sandbox_mode, tools, tuple(sorted(role.denied_tools)))


class SettingsResolver:
    def __init__(self, environ: Mapping[str, str], editor: Editor) -> None:
        self.configuration = Configuration(environ)
        self.roles = Roles(self.configuration)
        self.catalogs: dict[Path, RoleCatalog] = {}  # as last loaded
        self._editor = editor
        self._live: dict[str, Any] = {}
        self._ceilings: dict[str, Any] = {}
        self._told: set[FileProblems] = set()

    async def load(self, folder: Path) -> RoleCatalog:
        catalog = await to_thread.run_sync(self.roles.load, folder)
        if (earlier := self.catalogs.get(folder)) and earlier is not catalog:
            self._heed_restrictions(earlier.loaded.settings, catalog.loaded.settings)
        self.catalogs[folder] = catalog
        problems = [*catalog.loaded.problems, *catalog.problems]
        new = [each for each in problems if each not in self._told]
        self._told.update(new)
        for each in new[:_FILES_TOLD]:
            self._editor.tell(f"{one_line(each.path, 300)}: {one_line('; '.join(each.messages), 2000)}")
        if more := new[_FILES_TOLD:]:
            self._editor.tell(f"{len(more)} more role or config files have faults. `subagent-lsp roles` lists them.")
        return catalog

    def permit(self, change: PermissionsParams) -> None:
        self._live |= _named(change)

    def _heed_restrictions(self, before: Settings, now: Settings) -> None:
        """A setting that has just become stricter wins over an older, looser live choice."""
        for name, order in _STRICTEST_FIRST.items():
            was, is_now = (order.index(getattr(settings, name)) for settings in (before, now))
            if name in self._live and is_now < min(was, order.index(self._live[name])):
                self._live[name] = order[is_now]

    def permit_at_start(self, given: object) -> None:
        """What a client kept from its last session. It only restricts, and holds until a live choice replaces it."""
        try:
            self._ceilings = _named(parse_params(given or {}, PermissionsParams))
        except BadParams as refusal:
            self._ceilings = {name: order[0] for name, order in _STRICTEST_FIRST.items()}
            self._editor.tell(f"initializationOptions.permissions is not valid, so the strictest hold. {refusal}")

    async def permissions(self, settings: Settings, sandbox: Sandbox, folder: Path) -> Permissions:
        try:
            backend = await sandbox.backend(settings, folder)
            problem = None if backend.confines else backend.why
        except (SandboxError, OSError) as error:
            problem = f"The sandbox cannot be set up: {error}"
        settings = self._in_force(settings)
        sandboxed = problem is None and settings.sandbox_mode != "danger-full-access"
        return Permissions(settings.sandbox_mode, settings.approval_policy, settings.auto_apply, sandboxed, problem)

    def role_of(self, member: AgentState) -> Role:
        """As its file is now or, if that is gone, as it was."""
        if role := self.catalogs[member.tree.folder].roles.get(member.agent.role):
            return role
        was = member.setup.role
        tools = None if was.tools is None else frozenset(was.tools)
        role = Role(member.agent.role, "", was.instructions, was.permission, "", sandbox_mode=was.sandbox_mode)
        return evolve(role, tools=tools, denied_tools=frozenset(was.denied_tools))

    def settings_of(self, member: AgentState) -> Settings:
        return self.settings_for(member.tree.folder, self.role_of(member), member.parent)

    def settings_for(self, folder: Path, role: Role, parent: AgentState | None) -> Settings:
        catalog = self.catalogs[folder]
        inherited = self.settings_of(parent) if parent else catalog.loaded.settings
        settings = catalog.settings_for(role, inherited) if role.layer else inherited
        mode = min(inherited.sandbox_mode, role.sandbox_mode or inherited.sandbox_mode, key=SANDBOX_MODES.index)
        return self._in_force(settings if mode == settings.sandbox_mode else evolve(settings, sandbox_mode=mode))

    def _in_force(self, settings: Settings) -> Settings:
        changes = {
            name: min(ceiling, getattr(settings, name), key=_STRICTEST_FIRST[name].index)
            for name, ceiling in self._ceilings.items()
        } | self._live
        return evolve(settings, **changes) if changes else settings


def _named(change: PermissionsParams) -> dict[str, Any]:
    return {name: value for name, value in asdict(change).items() if value is not None}
