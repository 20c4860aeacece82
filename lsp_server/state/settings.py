"""The roles and settings in force for a folder, under one set of overrides."""

from collections.abc import Callable, Mapping
from pathlib import Path

from anyio import to_thread
from attrs import evolve

from lsp_server.config.loader import Configuration
from lsp_server.config.settings import SANDBOX_MODES, Settings
from lsp_server.roles.catalog import RoleCatalog, Roles
from lsp_server.roles.role import Role
from lsp_server.state.permissions import LivePermissions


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
