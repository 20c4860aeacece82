"""Copies that no agent is using, so that the next one pays only for what differs. Every call may block."""

import secrets
import threading
from contextlib import suppress
from pathlib import Path

from lsp_server.sandbox import disk
from lsp_server.sandbox.copy import CopyStrategy
from lsp_server.sandbox.copy_plan import Loan
from lsp_server.sandbox.folders import Folders

_MOST = 4


class SpareCopies:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._spare: list[CopyStrategy] = []
        self._lock = threading.Lock()

    def take(self, root: Path, folder: Path, loan: Loan) -> CopyStrategy:
        """It moves into the agent's folder, so that its path is the same for all of that agent's commands."""
        with self._lock:
            copy = next((each for each in reversed(self._spare) if (each.root, each.loan) == (root, loan)), None)
            if copy:
                self._spare.remove(copy)
        if copy:
            aside = copy.tree.parents[1]
            try:
                copy.move(folder)
                return copy
            except OSError:  # anyone may empty a cache
                copy.close()
            finally:
                disk.remove(aside)
        return CopyStrategy(root, folder, loan)

    def give(self, copy: CopyStrategy, home: Path, *, must: bool) -> bool:
        """Whether it was taken. If it `must` be and there are enough, the oldest goes."""
        if len(self._spare) >= _MOST and not must:
            return False
        with suppress(OSError):
            if disk.is_folder(copy.tree):
                self._folders.claim(aside := home / f"spare-{secrets.token_hex(8)}")
                copy.move(aside)
                with self._lock:
                    self._spare.append(copy)
                self.trim(_MOST)
                return True
        copy.close()
        return True

    def trim(self, most: int) -> None:
        with self._lock:
            extra = max(len(self._spare) - most, 0)
            oldest, self._spare = self._spare[:extra], self._spare[extra:]
        for copy in oldest:
            copy.close()
            disk.remove(copy.tree.parents[1])
