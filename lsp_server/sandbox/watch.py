"""Keeps an eye on a running command from a thread of its own: on what it writes, and on the room that is left."""

import errno
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from lsp_server.drafts.draft import Change
from lsp_server.protocol import limits

_PAUSE_SECONDS = 0.025
_LONGEST_PAUSE_SECONDS = 0.25
_TRIAL_BYTES = 64 * 1024
_LITTLE_ROOM = 64 * limits.MIB  # a command can take as much, and give it back, between two looks
_BLOCK = 4096
_COMPLAINTS = (os.strerror(errno.ENOSPC), "Disk quota exceeded", "ENOSPC", "EDQUOT")


@frozen
class FreeSpace:
    """How the drafts' disk fared during a command. A write that fails leaves an empty file, or whole blocks."""

    ran_out: bool = False
    was_little: bool = False
    was_missed: bool = False  # the output says so, though it may only quote a log

    def spoils(self, changes: Iterable[Change]) -> bool:
        return self.ran_out or ((self.was_little or self.was_missed) and any(map(self._looks_cut, changes)))

    def _looks_cut(self, change: Change) -> bool:
        if not change.new or len(change.new.data) % _BLOCK or (change.base and change.base.data == change.new.data):
            return False
        return self.was_missed or bool(change.new.data or change.base)


class Watch:
    def __init__(self, folder: Path, observe: Callable[[Callable[[], bool]], None]) -> None:
        self._folder = folder
        self._observe = observe
        self._least_free = _LITTLE_ROOM
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._run, name="watch", daemon=True)
        self._thread.start()

    def end(self, output: str) -> FreeSpace:
        """Blocks."""
        self._ended.set()
        self._thread.join()
        self._measure()
        ran_out = self._least_free < _TRIAL_BYTES or not self._can_write()
        missed = any(complaint.lower() in output.lower() for complaint in _COMPLAINTS)
        return FreeSpace(ran_out, self._least_free < _LITTLE_ROOM, missed)

    def _run(self) -> None:
        began, pause = time.monotonic(), _PAUSE_SECONDS
        while not self._ended.wait(pause):
            before = time.thread_time()
            self._measure()
            with suppress(OSError):
                self._observe(self._ended.is_set)
            calm = min((time.monotonic() - began) / 100, _LONGEST_PAUSE_SECONDS)
            pause = max(_PAUSE_SECONDS, calm, 3 * (time.thread_time() - before))

    def _measure(self) -> None:
        with suppress(OSError):
            if (usage := shutil.disk_usage(self._folder)).total:
                self._least_free = min(self._least_free, usage.free)

    def _can_write(self) -> bool:
        """The free bytes say nothing of a quota, or of inodes."""
        trial = self._folder / "trial"
        try:
            trial.write_bytes(bytes(_TRIAL_BYTES))
        except OSError as error:
            return error.errno not in (errno.ENOSPC, errno.EDQUOT)
        finally:
            trial.unlink(missing_ok=True)
        return True
