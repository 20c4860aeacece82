"""What one client allows its agents beyond the settings, or short of them."""

from typing import Any

from attrs import asdict, evolve

from lsp_server.config.settings import APPROVAL_POLICIES, SANDBOX_MODES, Settings
from lsp_server.protocol.methods import PermissionsParams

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
