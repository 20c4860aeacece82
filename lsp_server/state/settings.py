"""The roles and settings in force for a folder, with what one client allows beyond them, or short of them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from anyio import to_thread
from attrs import asdict, evolve

from lsp_server.config.loader import Configuration
from lsp_server.config.settings import APPROVAL_POLICIES, SANDBOX_MODES, Settings
from lsp_server.protocol.methods import PermissionsParams
from lsp_server.roles.catalog import RoleCatalog, Roles
from lsp_server.roles.role import Role

STRICTEST = PermissionsParams(SANDBOX_MODES[0], APPROVAL_POLICIES[0], auto_apply=False)
_STRICTEST_FIRST: dict[str, tuple[Any, ...]] = {
    "sandbox_mode": SANDBOX_MODES,
    "approval_policy": APPROVAL_POLICIES,
    "auto_apply": (False, True),
}


class LivePermissions:
    def __init__(self) -> None:
        self._chosen: dict[str, Any] = {}
        self._ceilings: dict[str, Any] = {}

    def choose(self, change: PermissionsParams) -> None:
        self._chosen |= _named(change)

    def restrict(self, ceilings: PermissionsParams) -> None:
        """Each holds until a choice replaces it."""
        self._ceilings = _named(ceilings)

    def tighten(self, change: PermissionsParams) -> None:
        """Takes of a choice only what is stricter."""
        for name, value in _named(change).items():
            held = self._chosen if name in self._chosen else self._ceilings
            held[name] = min(value, held.get(name, value), key=_STRICTEST_FIRST[name].index)

    def settings_changed(self, before: Settings, now: Settings) -> None:
        """A setting that has just become stricter wins over an older, looser choice."""
        for name, order in _STRICTEST_FIRST.items():
            was, is_now = (order.index(getattr(settings, name)) for settings in (before, now))
            if name in self._chosen and is_now < min(was, order.index(self._chosen[name])):
                self._chosen[name] = order[is_now]

    def over(self, settings: Settings) -> Settings:
        changes = {
            name: min(ceiling, getattr(settings, name), key=_STRICTEST_FIRST[name].index)
            for name, ceiling in self._ceilings.items()
        } | self._chosen
        return evolve(settings, **changes) if changes else settings


def _named(change: PermissionsParams) -> dict[str, Any]:
    return {name: value for name, value in asdict(change).items() if value is not None}


class SettingsResolver:
    """Reads the files in `load` alone, so that all else can be asked on the event loop."""

    def __init__(
        self, environ: Mapping[str, str], permissions: LivePermissions, loaded: Callable[[RoleCatalog], None]
    ) -> None:
        self.configuration = Configuration(environ)
        self.roles = Roles(self.configuration)
        self.catalogs: dict[Path, RoleCatalog] = {}  # as last loaded
        self._permissions = permissions
        self._loaded = loaded

    async def load(self, folder: Path, *, quietly: bool = False) -> RoleCatalog:
        """The user hears of new faults in the files, unless the caller will list them."""
        catalog = await to_thread.run_sync(self.roles.load, folder)
        if (earlier := self.catalogs.get(folder)) and earlier is not catalog:
            self._permissions.settings_changed(earlier.loaded.settings, catalog.loaded.settings)
        self.catalogs[folder] = catalog
        if not quietly:
            self._loaded(catalog)
        return catalog

    def settings_for(self, folder: Path, role: Role, parents: Settings | None) -> Settings:
        catalog = self.catalogs[folder]
        inherited = parents or catalog.loaded.settings
        settings = catalog.settings_for(role, inherited) if role.layer else inherited
        mode = min(inherited.sandbox_mode, role.sandbox_mode or inherited.sandbox_mode, key=SANDBOX_MODES.index)
        return self._permissions.over(
            settings if mode == settings.sandbox_mode else evolve(settings, sandbox_mode=mode)
        )
