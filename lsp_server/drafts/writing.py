"""Replaces a file on disk, so that neither a kill nor another writer costs its content."""

import errno
import os
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from lsp_server.drafts.files import File, read_file


def write_file(path: Path, file: File, *, replacing: File | None) -> None:
    """A kill leaves the old content or the new. Raises OSError if the file is no longer `replacing`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Always the same name for one file, so that the next write clears away what a kill left.
    staged = path.with_name(f".subagent-lsp-{zlib.crc32(os.fsencode(path.name)):08x}.tmp")
    with _alone_in(path.parent):
        try:
            staged.unlink(missing_ok=True)
            _stage(staged, file)
            _keep_owner(path, staged)
            if read_file(path) != replacing:  # only now, since syncing can take long enough for a save
                raise OSError(errno.EBUSY, "it changed meanwhile")
            staged.replace(path)
        finally:
            staged.unlink(missing_ok=True)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Among our own processes, where the file system can lock a folder."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _stage(staged: Path, file: File) -> None:
    if file.is_link:
        staged.symlink_to(os.fsdecode(file.data))
        return
    with open(staged, "xb", opener=partial(os.open, mode=0o600)) as stream:
        staged.chmod(stat.S_IMODE(file.mode))
        stream.write(file.data)
        stream.flush()
        os.fsync(stream.fileno())


def _keep_owner(path: Path, staged: Path) -> None:
    try:
        old, new = path.lstat(), staged.lstat()
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            os.chown(staged, old.st_uid, old.st_gid, follow_symlinks=False)
    except (FileNotFoundError, PermissionError):
        pass  # a new file, or only root may give one away
