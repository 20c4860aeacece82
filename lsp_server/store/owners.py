"""Tells which processes and clients are alive. Each holds a file lock, which ends with its process at the latest."""

import secrets
import threading
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock


class Owners:
    def __init__(self, state_folder: Path) -> None:
        self.me = secrets.token_hex(8)
        self._folder = state_folder / "owners"
        self._enrolling = threading.Lock()
        self._held: BaseFileLock | None = None

    def enrol(self) -> None:
        with self._enrolling:
            if self._held is None:
                self._folder.mkdir(mode=0o700, exist_ok=True)
                self._held = self._lock(self.me).acquire().lock

    def is_alive(self, owner: str) -> bool:
        lock = self._lock(owner)
        try:
            with lock.acquire(blocking=False):
                Path(lock.lock_file).unlink(missing_ok=True)
        except TimeoutError:
            return True
        return False

    def leave(self) -> None:
        if self._held:
            Path(self._held.lock_file).unlink(missing_ok=True)
            self._held.release()
            self._held = None

    def _lock(self, owner: str) -> "BaseFileLock":
        from filelock import FileLock

        return FileLock(self._folder / f"{owner}.lock", mode=0o600, thread_local=False)
