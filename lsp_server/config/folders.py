"""Where our own files live."""

from pathlib import Path

import platformdirs

_APP = "subagent-lsp"


def config_folder() -> Path:
    return platformdirs.user_config_path(_APP, appauthor=False)


def state_folder() -> Path:
    return platformdirs.user_state_path(_APP, appauthor=False)


def cache_folder() -> Path:
    return platformdirs.user_cache_path(_APP, appauthor=False)
