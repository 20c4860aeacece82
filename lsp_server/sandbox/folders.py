"""Where agents' folders live, and which of them a live process uses. Every call may block."""

import os
import re
import secrets
import tempfile
import threading
from collections.abc import Collection, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from lsp_server.config.folders import UserDirs
from lsp_server.sandbox import disk

if TYPE_CHECKING:
    from filelock import BaseFileLock

_OWNERS = ".owners"


def draft_folders(environ: Mapping[str, str]) -> tuple[Path, Path]:
    """The usual one, and one for a workspace that holds the usual one, such as the home folder."""
    if os.name == "nt":
        return UserDirs.of(environ).cache / "drafts", Path(tempfile.gettempdir(), "subagent-lsp")
    cache = UserDirs.of(environ).cache
    return cache / "drafts", Path(f"/var/tmp/subagent-lsp-{os.getuid()}-{_digest(str(cache))}")


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:16]


def _name(key: str) -> str:
    return key if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", key) else _digest(key)


def _lock(path: Path) -> "BaseFileLock":
    from filelock import FileLock

    return FileLock(path, thread_local=False, blocking=False)


class Folders:
    """A folder names its owner, and an owner holds one lock for as long as it lives."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        usual, spare = draft_folders(environ)
        self._dirs = (
            usual.resolve(),
            spare.parent.resolve() / spare.name,
            (UserDirs.of(environ).state / "layers").resolve(),
        )
        self._owner = secrets.token_hex(8)
        self._locks: dict[Path, BaseFileLock] = {}
        self._claiming = threading.Lock()

    def of(self, key: str, root: Path) -> Path:
        """Touches no disk."""
        usual, spare, _ = self._dirs
        return (spare if usual.is_relative_to(root) else usual) / _name(key)

    def outside_caches(self, folder: Path) -> Path:
        """A second folder for the same key. Touches no disk."""
        usual, _, in_state = self._dirs
        return in_state / folder.name if folder.parent == usual else folder

    def claim(self, folder: Path) -> None:
        home = folder.parent
        with self._claiming:
            if home not in self._locks or not (home / _OWNERS / self._owner).exists():
                home.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not _is_ours(home):
                    raise PermissionError(f"{home} belongs to another user")
                (home / _OWNERS).mkdir(exist_ok=True)
                (home / "empty").touch()
                self._locks[home] = _lock(home / _OWNERS / self._owner)
                self._locks[home].acquire(blocking=True)
            (folder / "tmp").mkdir(parents=True, exist_ok=True)
            (folder / "owner").write_text(self._owner)

    def discard(self, key: str) -> None:
        for home in filter(_is_ours, self._dirs):
            disk.remove(home / _name(key))

    def prune(self, keep: Collection[str]) -> None:
        spared = {_OWNERS, "empty", *map(_name, keep)}
        for home in filter(_is_ours, self._dirs):
            # Read before the locks, since an owner takes its lock before it signs a folder.
            owners = {home / each.name: _owner_of(home / each.name) for each in disk.listing(home)}
            alive = {each.name for each in disk.listing(home / _OWNERS) if _is_held(Path(each.path))}
            for folder, owner in owners.items():
                if folder.name not in spared and owner not in alive and owner == _owner_of(folder):
                    disk.remove(folder)


def _is_ours(home: Path) -> bool:
    return disk.is_folder(home) and (os.name == "nt" or home.lstat().st_uid == os.getuid())


def _owner_of(folder: Path) -> str:
    with suppress(OSError):
        return (folder / "owner").read_text()
    return ""


def _is_held(path: Path) -> bool:
    try:
        with _lock(path):
            path.unlink(missing_ok=True)
    except OSError:  # filelock's Timeout is one
        return True
    return False
