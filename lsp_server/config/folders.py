"""Where our own files live, and those of the tools whose files we read."""

import os
import sys
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import platformdirs
from attrs import frozen

_APP = "subagent-lsp"
_VARIABLES = (
    "HOME",
    "CODEX_HOME",
    "ATOMCODE_HOME",
    "CLAUDE_CONFIG_DIR",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "XDG_CACHE_HOME",
)


def config_folder() -> Path:
    return platformdirs.user_config_path(_APP, appauthor=False)


def state_folder() -> Path:
    return platformdirs.user_state_path(_APP, appauthor=False)


def cache_folder() -> Path:
    return platformdirs.user_cache_path(_APP, appauthor=False)


@frozen
class UserDirs:
    """The personal folders, as one environment names them."""

    user: Path
    codex: Path
    atomcode: Path
    claude: Path
    config: Path
    state: Path
    cache: Path

    @classmethod
    def of(cls, environ: Mapping[str, str]) -> "UserDirs":
        return cls._named(tuple(map(environ.get, _VARIABLES)), os.environ.get("HOME"))

    @classmethod
    @lru_cache(maxsize=16)
    def _named(cls, values: tuple[str | None, ...], _own_home: str | None) -> "UserDirs":
        environ = {name: value for name, value in zip(_VARIABLES, values, strict=True) if value}
        user = Path(environ.get("HOME") or Path.home())

        def named(variable: str, default: str) -> Path:
            return expand(environ.get(variable) or f"~/{default}", user, Path()).absolute()

        def ours(variable: str, usual: Path) -> Path:
            if Path(environ.get(variable, "")).is_absolute():
                return Path(environ[variable], _APP)
            return user / usual.relative_to(Path.home()) if usual.is_relative_to(Path.home()) else usual

        return cls(
            user=user,
            codex=named("CODEX_HOME", ".codex"),
            atomcode=named("ATOMCODE_HOME", ".atomcode"),
            claude=named("CLAUDE_CONFIG_DIR", ".claude"),
            config=ours("XDG_CONFIG_HOME", config_folder()),
            state=ours("XDG_STATE_HOME", state_folder()),
            cache=ours("XDG_CACHE_HOME", cache_folder()),
        )

    @property
    def opencode(self) -> Path:
        return (self.user / ".config" if sys.platform == "darwin" else self.config.parent) / "opencode"

    def shortened(self, source: str, folder: Path) -> str:
        """A path as its owner would write it in that folder."""
        if (path := Path(source)).is_relative_to(folder):
            return str(path.relative_to(folder))
        return str("~" / path.relative_to(self.user)) if path.is_relative_to(self.user) else source


def expand(text: str, home: Path, base: Path) -> Path:
    """A path as a person writes it: absolute, from `~`, or relative to `base`."""
    path = home / text[2:] if text == "~" or text.startswith("~/") else base / text
    return Path(os.path.normpath(path))
