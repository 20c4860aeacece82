"""Asks git what only git knows. Every call may block, and is quiet where there is no git or no repository."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path

from attrs import frozen

_SECONDS = 30

# A repository's settings can name programs. Our questions would reach only a monitor, a hook and a lazy fetch.
_OPTIONS = ("--no-pager", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "LC_ALL": "C"}
_INHERITED = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_ATTR_NOSYSTEM")
_IN_TABLE = "ref: refs/heads/.invalid"  # what HEAD holds where the references are in a reftable

Reader = Callable[[Path], str]  # gives a file's text, as the disk or a draft has it
Stamp = tuple[tuple[int, ...] | None, ...]


@frozen
class Repository:
    """One working tree, and where git keeps what it knows of it."""

    top: Path
    git_dir: Path  # holds HEAD and the index
    common_dir: Path  # holds objects and branches; another than `git_dir` in a linked worktree


def read_text(file: Path) -> str:
    """Empty for anything but a readable file."""
    try:
        return os.fsdecode(file.read_bytes()) if file.is_file() else ""
    except OSError:
        return ""


def repository_at(top: Path, read: Reader = read_text) -> Repository | None:
    """The repository whose working tree begins in this very folder."""
    git_dir = top / ".git"
    if read is read_text and not os.path.lexists(git_dir):
        return None
    if (pointer := _line(git_dir, read)).startswith("gitdir: "):
        git_dir = top / pointer.removeprefix("gitdir: ")
    return _repository(top, git_dir, read)


def repository_of(git_dir: Path) -> Repository | None:
    """For questions about git's own folder, wherever its working tree is."""
    return _repository(git_dir.parent if git_dir.name == ".git" else git_dir, git_dir, read_text)


def _repository(top: Path, git_dir: Path, read: Reader) -> Repository | None:
    git_dir = Path(os.path.realpath(git_dir))
    if not _line(git_dir / "HEAD", read):
        return None
    return Repository(top, git_dir, Path(os.path.realpath(git_dir / _line(git_dir / "commondir", read))))


def repository(folder: Path) -> Repository | None:
    """The innermost one that holds the folder. It starts no process."""
    return next(filter(None, map(repository_at, (folder, *folder.parents))), None)


def ask(found: Repository, *arguments: str) -> bytes | None:
    """The output of a question, asked at the top. Not for one that reads a working file: that may run a filter."""
    entries = [entry for entry in os.get_exec_path() if Path(entry).is_absolute()]
    if not (program := shutil.which("git", path=os.pathsep.join(entries))):
        return None
    inherited = {name: value for name, value in os.environ.items() if name[:4] != "GIT_" or name in _INHERITED}
    try:
        return subprocess.run(
            [program, *_OPTIONS, *arguments],
            cwd=found.top,
            env=inherited | _VARIABLES,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
            check=True,
        ).stdout
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


def fields(output: bytes | None) -> list[str]:
    """Of an answer to `-z`."""
    return os.fsdecode(output or b"").split("\0")[:-1]


def stamp(files: Iterable[Path]) -> Stamp:
    """Differs once any of the files has changed, come or gone."""
    return tuple(map(_stamp, files))


def head(found: Repository, read: Reader = read_text) -> tuple[str, str]:
    """The reference that HEAD names, if any, and its commit. With a reftable, what stands for all references."""
    line = _line(found.git_dir / "HEAD", read)
    if line == _IN_TABLE:
        return "", read(found.git_dir / "reftable" / "tables.list") + read(
            found.common_dir / "reftable" / "tables.list"
        )
    if (name := line.removeprefix("ref: ")) == line:
        return "", line
    if commit := _line(found.common_dir / name, read):
        return name, commit
    before, packed, _ = read(found.common_dir / "packed-refs").partition(f" {name}\n")
    return name, before.rpartition("\n")[2] if packed else ""


def branch(root: Path) -> str | None:
    """During a rebase, the branch that is being rebased. For a detached HEAD, the commit's short name."""
    if not (found := repository(root)):
        return None
    rebased = (_line(found.git_dir / folder / "head-name") for folder in ("rebase-merge", "rebase-apply"))
    line = next((name for name in rebased if name.startswith("refs/")), "") or _line(found.git_dir / "HEAD")
    if line == _IN_TABLE:
        line = _head_in_table(found, stamp([found.git_dir / "reftable" / "tables.list"]))
    name = line.removeprefix("ref: ")
    return name.removeprefix("refs/heads/") if name.startswith("refs/") else name[:12] or None


@lru_cache(maxsize=64)
def _head_in_table(found: Repository, _stamp: Stamp) -> str:
    return os.fsdecode(ask(found, "symbolic-ref", "HEAD") or ask(found, "rev-parse", "HEAD") or b"").strip()


def is_mergeable(root: Path, path: str) -> bool:
    """False under `-merge`, `merge=binary` or `binary`. Git is asked again only when an attributes file changes."""
    file = root / path
    if not (found := repository(file.parent)):
        return True
    inside = file.relative_to(found.top)
    sources = [found.top / folder / ".gitattributes" for folder in inside.parents]
    sources += [found.common_dir / "info" / "attributes", found.common_dir / "config"]
    return _is_mergeable(found, inside.as_posix(), stamp(sources))


@lru_cache(maxsize=4096)
def _is_mergeable(found: Repository, path: str, _stamp: Stamp) -> bool:
    return fields(ask(found, "check-attr", "-z", "merge", "--", path))[2:] not in (["unset"], ["binary"])


def _line(file: Path, read: Reader = read_text) -> str:
    return read(file).partition("\n")[0].rstrip("\r").partition("\0")[0]


def _stamp(file: Path) -> tuple[int, ...] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
