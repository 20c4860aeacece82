"""File operations in folders that a command has had its hands on: none of them follows a link."""

import os
import re
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lsp_server.drafts.files import File

_FICLONE = 0x40049409
_LONG_PATH = 250
_NO_RIGHT_TO_LINK = 1314  # Windows' ERROR_PRIVILEGE_NOT_HELD


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def folders_above(path: str) -> Iterator[str]:
    """Nearest first, without the top."""
    while path := path.rpartition("/")[0]:
        yield path


def status_of(path: str | Path) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def signature(status: os.stat_result) -> int:
    """Differs once the file has changed in any way."""
    return hash((status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def is_folder(path: str | Path) -> bool:
    status = status_of(path)
    return status is not None and stat.S_ISDIR(status.st_mode)


def listing(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def files_below(base: Path, top: str) -> Iterator[str]:
    """All but folders, relative to `base`. If `top` is no folder, that is itself."""
    if top and not inside(base, top):
        return
    folders = [top] if is_folder(base / top) else []
    yield from [top] if top and not folders else ()
    for folder in folders:
        for entry in listing(base / folder):
            if entry.is_dir(follow_symlinks=False):
                folders.append(join(folder, entry.name))
            else:
                yield join(folder, entry.name)


def open_up(folder: str | Path) -> list[os.DirEntry[str]]:
    """Lists a folder of our own, whatever mode a command gave it."""
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        with suppress(OSError):
            Path(folder).chmod(0o755)
    return listing(folder)


def remove(path: Path) -> None:
    """A command can nest folders deeper than Python's stack, and than a path can name: those move to the top first."""
    if not is_folder(path):
        with suppress(OSError):
            path.unlink()
        return
    folders = [str(path)]
    for folder in folders:
        for entry in open_up(folder):
            with suppress(OSError):
                if not entry.is_dir(follow_symlinks=False):
                    Path(entry).unlink()
                elif len(os.fsencode(folder[len(folders[0]) :])) < _LONG_PATH:
                    folders.append(entry.path)
                else:
                    open_up(entry.path)
                    folders.append(str(Path(entry).rename(path / secrets.token_hex(8))))
    for folder in reversed(folders):
        with suppress(OSError):
            Path(folder).rmdir()


def make_folder(base: Path, path: str) -> Path:
    """Replaces any file or link that is in the way."""
    for part in filter(None, path.split("/")):
        base /= part
        if not is_folder(base):
            base.unlink(missing_ok=True)
            base.mkdir()
    return base


def make_room(base: Path, path: str) -> Path:
    """A free place for `path`, in real folders."""
    folder, _, name = path.rpartition("/")
    place = make_folder(base, folder) / name
    remove(place)
    return place


def inside(base: Path, path: str) -> Path | None:
    """The entry, if it exists and only real folders lead to it."""
    place = base / path
    return place if status_of(place) and all(is_folder(base / folder) for folder in folders_above(path)) else None


def write(place: Path, file: File) -> None:
    """To a free place."""
    if file.is_link:
        link(place, os.fsdecode(file.data))
    else:
        place.write_bytes(file.data)
        place.chmod(stat.S_IMODE(file.mode))


def link(place: Path, target: str) -> None:
    """Windows gives few users the right. A file that holds the target is what git checks out there too."""
    try:
        place.symlink_to(target)
    except OSError as error:
        if getattr(error, "winerror", None) != _NO_RIGHT_TO_LINK:
            raise
        place.write_bytes(os.fsencode(target))


def mounts() -> dict[Path, str]:
    """On Linux: each mount point, with its type of file system."""
    found = {}
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        point = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), line.split(b" ")[4])
        found[Path(os.fsdecode(point))] = os.fsdecode(line.partition(b" - ")[2].split(b" ")[0])
    return found


def make_whiteout(place: Path) -> None:
    """What overlayfs reads as a deletion. Where there is no overlayfs, an empty file will do."""
    try:
        os.mknod(place, stat.S_IFCHR | 0o600, 0)
    except (OSError, AttributeError):
        place.touch()


def clone(source: str, target: str, status: os.stat_result) -> None:
    """Keeps the mode and the time, and shares the blocks where the disk can."""
    if stat.S_ISLNK(status.st_mode):
        link(Path(target), os.readlink(source))  # noqa: PTH115 (Path would tidy the target)
        return
    if not _share_blocks(source, target):
        shutil.copyfile(source, target)
    os.chmod(target, stat.S_IMODE(status.st_mode))  # noqa: PTH101 (once for each file of a repository)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def copy_small(source: str, target: str, status: os.stat_result) -> tuple[bytes, os.stat_result]:
    """As `clone`, and gives the bytes and the copy's status. A new copy spends most of its time here."""
    if sys.platform == "win32":
        clone(source, target, status)
        return Path(target).read_bytes(), os.lstat(target)
    old = os.open(source, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        data = os.read(old, status.st_size + 1)
        if len(data) != status.st_size:  # it has been saved since
            status = os.fstat(old)
            data += b"".join(iter(lambda: os.read(old, 65536), b""))
    finally:
        os.close(old)
    new = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode := stat.S_IMODE(status.st_mode))
    try:
        written = 0
        while written < len(data):
            written += os.write(new, data[written:])
        os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
        if (copy := os.fstat(new)).st_mode != status.st_mode:
            os.fchmod(new, mode)
            copy = os.fstat(new)
        return data, copy
    finally:
        os.close(new)


def _share_blocks(source: str, target: str) -> bool:
    if sys.platform == "darwin":
        import ctypes

        return bool(ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(target), 0) == 0)
    if sys.platform == "linux":
        import fcntl

        with open(source, "rb", buffering=0) as old, open(target, "xb", buffering=0) as new:  # noqa: PTH123
            try:
                fcntl.ioctl(new, _FICLONE, old.fileno())
            except OSError:
                shutil.copyfileobj(old, new)
        return True
    return False
