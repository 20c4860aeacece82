"""What git tracks in a working tree, and how it is set up. Every call may block, and asks git once for each state."""

import hashlib
import os
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from attrs import frozen

from lsp_server.drafts import git
from lsp_server.drafts.files import File
from lsp_server.drafts.git import Repository
from lsp_server.protocol import limits

OUTSIDE_SPARSE_CHECKOUT = "tracked by git, but outside the sparse checkout"
SUBMODULE_NOT_CHECKED_OUT = "in a submodule that is not checked out"


@frozen(eq=False)
class Index:
    """Paths are from the top of the working tree."""

    paths: Sequence[str]  # sorted
    submodules: Mapping[str, str]  # each one's recorded commit
    skipped: Mapping[str, tuple[int, str]]  # what a sparse checkout leaves out: the mode and the object
    digest: str  # of the entries, so a mere refresh of their times leaves it as it was

    def tracks(self, path: str) -> bool:
        at = bisect_left(self.paths, path)
        return at < len(self.paths) and self.paths[at] == path

    def below(self, folder: str) -> Sequence[str]:
        if not folder:
            return self.paths
        return self.paths[bisect_left(self.paths, f"{folder}/") : bisect_left(self.paths, f"{folder}0")]


def index(found: Repository) -> Index:
    return _index(found, git.stamp([found.git_dir / "index"]))


@lru_cache(maxsize=32)
def _index(found: Repository, _stamp: git.Stamp) -> Index:
    listed = git.ask(found, "ls-files", "-z", "-t", "--stage") or b""
    text = "\0" + os.fsdecode(listed)
    return Index(
        sorted(re.findall(r"\0[^\t]*\t([^\0]+)", text)),
        {path: commit for commit, path in re.findall(r"\0. 160000 (\w+) \d\t([^\0]+)", text)},
        {path: (int(mode, 8), name) for mode, name, path in re.findall(r"\0S (1[02]\d+) (\w+) \d\t([^\0]+)", text)},
        hashlib.blake2b(listed, digest_size=16).hexdigest(),
    )


def _personal(name: str) -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git", name)  # noqa: PTH111


def settings(found: Repository) -> Mapping[str, str]:
    """Those of the `core` section, by their names in lower case."""
    own = [found.common_dir / "config", found.git_dir / "config.worktree"]
    return _settings(found, git.stamp([*own, _personal("config"), Path(os.path.expanduser("~/.gitconfig"))]))  # noqa: PTH111


@lru_cache(maxsize=32)
def _settings(found: Repository, _stamp: git.Stamp) -> Mapping[str, str]:
    entries = (
        entry.partition("\n") for entry in git.fields(git.ask(found, "config", "-z", "--get-regexp", r"^core\."))
    )
    return {name.removeprefix("core."): value if assigned else "true" for name, assigned, value in entries}


def exclude_files(found: Repository) -> list[Path]:
    """The ignore files outside the working tree, strongest first."""
    named = settings(found).get("excludesfile")
    personal = _personal("ignore") if named is None else found.top / os.path.expanduser(named)  # noqa: PTH111
    return [found.common_dir / "info" / "exclude", personal]


def tracked_but_ignored(found: Repository, more_rules: Path) -> Sequence[str]:
    """Under the repository's own rules, or those in `more_rules`."""
    tracked = index(found)
    rules = [found.top / path for path in {".gitignore", *_ignore_files(tracked)}] + exclude_files(found)
    return _tracked_but_ignored(found, more_rules, tracked.digest, git.stamp(sorted(rules)))


@lru_cache(maxsize=32)
def _ignore_files(tracked: Index) -> list[str]:
    return [path for path in tracked.paths if path.endswith(".gitignore")]


@lru_cache(maxsize=32)
def _tracked_but_ignored(found: Repository, more_rules: Path, _digest: str, _stamp: git.Stamp) -> list[str]:
    return git.fields(git.ask(found, "ls-files", "-zci", f"--exclude-from={more_rules}", "--exclude-standard"))


def blob(found: Repository, name: str) -> bytes | None:
    """None also for one that is too large to hold, or that a partial clone has not fetched."""
    size = git.ask(found, "cat-file", "-s", name)
    return git.ask(found, "cat-file", "blob", name) if size and int(size) <= limits.FILE_BYTES else None


def blob_name(data: bytes) -> str:
    """The name that git gives this content, unless the repository uses SHA-256."""
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def locate(file: Path) -> tuple[Repository, str] | None:
    """The innermost repository above the file, and the file's path in it."""
    found = git.repository(file.parent)
    return (found, file.relative_to(found.top).as_posix()) if found else None


def is_sparse(found: Repository) -> bool:
    return (found.git_dir / "info" / "sparse-checkout").exists()


def has_submodules(found: Repository) -> bool:
    return (found.top / ".gitmodules").exists()


def submodules(found: Repository) -> Iterator[Path]:
    """The folders of those that are checked out, at any depth."""
    for path in index(found).submodules if has_submodules(found) else ():
        if inner := git.repository_at(found.top / path):
            yield inner.top
            yield from submodules(inner)


def why_absent(file: Path) -> str | None:
    """Why git's file or folder is not on disk, so that making it anew would replace what nobody has seen."""
    if os.path.lexists(file) or not (located := locate(file)):
        return None
    found, path = located
    if has_submodules(found) and any(path.startswith(f"{each}/") for each in index(found).submodules):
        return SUBMODULE_NOT_CHECKED_OUT
    if is_sparse(found):
        tracked = index(found)
        if any(each in tracked.skipped for each in (path, *tracked.below(path)[:1])):
            return OUTSIDE_SPARSE_CHECKOUT
    return None


def skipped_file(file: Path) -> File | None:
    """Git's version of a file that the sparse checkout leaves out."""
    if os.path.lexists(file) or not (located := locate(file)) or not is_sparse(located[0]):
        return None
    found, path = located
    mode, name = index(found).skipped.get(path, (0, ""))
    data = blob(found, name) if name else None
    return None if data is None else File(data, mode)
