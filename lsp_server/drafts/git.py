"""Asks git what only git knows. Every call may block, and is quiet where there is no git or no repository."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from attrs import frozen

_SECONDS = 30

# A repository's settings can name programs. Our questions would reach only a monitor, a hook and a lazy fetch.
_OPTIONS = ("--no-pager", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "LC_ALL": "C"}
_INHERITED = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_ATTR_NOSYSTEM")

Stamp = tuple[tuple[int, ...] | None, ...]


@frozen
class Repository:
    """One working tree, and where git keeps what it knows of it."""

    top: Path
    git_dir: Path  # holds HEAD and the index
    common_dir: Path  # holds objects and branches; another than `git_dir` in a linked worktree


def repository_at(top: Path) -> Repository | None:
    """The repository whose working tree begins in this very folder."""
    if not os.path.lexists(git_dir := top / ".git"):
        return None
    if (pointer := _line(git_dir)).startswith("gitdir: "):
        git_dir = top / pointer.removeprefix("gitdir: ")
    if not _line(git_dir / "HEAD"):
        return None
    git_dir = git_dir.resolve()
    return Repository(top, git_dir, (git_dir / _line(git_dir / "commondir")).resolve())


def repository(folder: Path) -> Repository | None:
    """The innermost one that holds the folder. It starts no process."""
    return next(filter(None, map(repository_at, (folder, *folder.parents))), None)


def ask(found: Repository, *arguments: str, stdin: bytes = b"") -> bytes | None:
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
            input=stdin,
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


def branch(root: Path) -> str | None:
    """During a rebase, the branch that is being rebased. For a detached HEAD, the commit's short name."""
    if not (found := repository(root)):
        return None
    rebased = (_line(found.git_dir / folder / "head-name") for folder in ("rebase-merge", "rebase-apply"))
    head = next((name for name in rebased if name.startswith("refs/")), "") or _line(found.git_dir / "HEAD")
    if head == "ref: refs/heads/.invalid":  # the references are in a reftable
        head = _head_in_table(found, stamp([found.git_dir / "reftable" / "tables.list"]))
    head = head.removeprefix("ref: ")
    return head.removeprefix("refs/heads/") if head.startswith("refs/") else head[:12] or None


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
    return attributes(found, [path], ["merge"]).get(path, {}).get("merge") not in ("unset", "binary")


def attributes(found: Repository, paths: Iterable[str], names: Sequence[str]) -> Mapping[str, Mapping[str, str]]:
    """For each path from the top, each attribute's value, or `set`, `unset` or `unspecified`."""
    asked = b"".join(os.fsencode(path) + b"\0" for path in paths)
    answer = fields(ask(found, "check-attr", "-z", "--stdin", *names, stdin=asked))
    values: dict[str, dict[str, str]] = {}
    for path, name, value in zip(answer[::3], answer[1::3], answer[2::3], strict=False):
        values.setdefault(path, {})[name] = value
    return values


def _line(file: Path) -> str:
    try:
        return os.fsdecode(file.read_bytes()).partition("\n")[0].rstrip("\r") if file.is_file() else ""
    except OSError:
        return ""


def _stamp(file: Path) -> tuple[int, ...] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
