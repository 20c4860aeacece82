"""The log: a file a day in the state folder, shared by all processes. It holds no prompt, reply or file's text."""

import logging
import time
from contextlib import suppress
from pathlib import Path

from lsp_server import __version__

_KEPT_SECONDS = 14 * 24 * 3600


def log_folder(state_folder: Path) -> Path:
    return state_folder / "logs"


def start_log(state_folder: Path) -> None:
    """Blocks. If the folder cannot be written, the store says so."""
    folder, logger = log_folder(state_folder), logging.getLogger("lsp_server")
    with suppress(OSError):
        state_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        handler = logging.FileHandler(folder / time.strftime("%Y-%m-%d.log"), "a", "utf-8", errors="backslashreplace")
        handler.setFormatter(logging.Formatter(f"%(asctime)s %(process)d {__version__} %(levelname)s %(message)s"))
        logging.getLogger().addHandler(handler)
        logger.setLevel(logging.INFO)
        logging.raiseExceptions = False  # a full disk is the store's to report
        for old in folder.glob("*.log"):
            if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                old.unlink()
