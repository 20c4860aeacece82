"""Which paths are ignored. The rules are read through a view, since git cannot see a draft's. Every call may block."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import regex

from lsp_server.drafts import checkout, git
from lsp_server.drafts.files import read_file
from lsp_server.drafts.view import View, relative, resolve
from lsp_server.protocol.text import bare_lines, split_lines

# Strongest first, as in ripgrep. Within one kind, the deepest file that has a matching line decides.
IGNORE_FILES = (".rgignore", ".ignore", ".gitignore")
_GITIGNORE, _EXCLUDE, _DEFAULT = 2, 3, 4

DEFAULTS_FILE = Path(__file__).with_name("defaults.ignore")  # a file, so that ripgrep can read it too

# pathspec knows no named classes. It also matches all below a folder, unless a pattern ends in a name of its own.
_CLASSES = {"alpha": "a-zA-Z", "digit": "0-9", "alnum": "a-zA-Z0-9", "upper": "A-Z", "lower": "a-z", "space": "\t-\r "}
_NAMED_CLASS = re.compile(rf"\[:({'|'.join(_CLASSES)}):\]")
_LAST_STARS = re.compile(r"(^!?|/)(\*\*?)(/?) *$")

# Neighbouring lines that all ignore, or all take back. The last come first, since the last match wins.
_Rules = tuple[tuple[bool, regex.Pattern[str]], ...]


@lru_cache(maxsize=256)
def _parse(text: str) -> _Rules:
    runs = groupby(_translated(text), key=lambda line: line[0])
    return tuple((ignores, regex.compile("|".join(line[1] for line in run), regex.DOTALL)) for ignores, run in runs)


def _translated(text: str) -> Iterator[tuple[bool, str]]:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern  # slow to import

    for line in reversed(bare_lines(split_lines(text))):
        line = _NAMED_CLASS.sub(lambda named: _CLASSES[named[1]], line)
        line = _LAST_STARS.sub(lambda end: f"{end[1]}{'**/' if end[2] == '**' else ''}?*{end[3]}", line)
        with suppress(ValueError, regex.error):  # as git, which skips a malformed line
            source, ignores = GitIgnoreSpecPattern.pattern_to_regex(line)
            if source and regex.compile(source):
                yield bool(ignores), source


@cache
def _defaults() -> _Rules:
    return _parse(DEFAULTS_FILE.read_text("utf-8"))


class _File(NamedTuple):
    rank: int
    skip: int  # the length of its folder's path
    prefix: str  # for a file above the workspace: the way down to it
    rules: _Rules

    def verdict(self, path: str) -> bool | None:
        for ignores, pattern in self.rules:
            with suppress(TimeoutError):
                if pattern.fullmatch(self.prefix + path[self.skip :], timeout=1):
                    return ignores
        return None


def is_ignored_by_default(path: str, is_folder: bool) -> bool:
    parts = path.split("/")
    names = [f"{part}/" for part in parts[:-1]] + [parts[-1] + ("/" if is_folder else "")]
    return any(map(_File(_DEFAULT, 0, "", _defaults()).verdict, names))


class _Folder(NamedTuple):
    files: list[_File]  # strongest first
    rank: int | None  # of the strongest rule that ignores it, or a folder above it
    repository: git.Repository | None
    skip: int = 0
    prefix: str = ""  # with `skip`, turns a path into the repository's


class IgnoreRules:
    """Reads each ignore file once, when a path first needs it. Make a new one to see later changes.

    What git tracks is never ignored, except that `.ignore` and `.rgignore` keep it out of a search.
    """

    def __init__(self, view: View, *, searching: bool = False) -> None:
        self._view = view
        self._searching = searching
        self._folders: dict[str, _Folder] = {}
        self._indexes: dict[git.Repository, checkout.Index] = {}

    def ignores(self, path: str, is_folder: bool = False) -> bool:
        """True also for whatever lies in an ignored folder. A folder is ignored only if all in it is."""
        if ".git" in path.split("/"):
            return True
        if not path or (rank := self._rank(path, is_folder)) is None:
            return False
        return (self._searching and rank < _GITIGNORE) or not self._is_tracked(path, is_folder)

    def matches(self, path: str, is_folder: bool = False) -> bool:
        """Whether a rule covers it, tracked or not."""
        return ".git" in path.split("/") or (bool(path) and self._rank(path, is_folder) is not None)

    def _is_tracked(self, path: str, is_folder: bool) -> bool:
        folder = self._folder(path.rpartition("/")[0])
        if not (found := folder.repository):
            return False
        if found not in self._indexes:
            self._indexes[found] = checkout.index(found)
        index, inside = self._indexes[found], folder.prefix + path[folder.skip :]
        return index.tracks(inside) or (is_folder and bool(index.below(inside)))

    def _rank(self, path: str, is_folder: bool) -> int | None:
        folder = self._folder(path.rpartition("/")[0])
        for file in folder.files:
            ignores = file.verdict(path + ("/" if is_folder else ""))
            if ignores is not None and (not file.prefix or self._is_part_of_repository):
                return folder.rank if not ignores else min(file.rank, _DEFAULT if folder.rank is None else folder.rank)
        return folder.rank

    @cached_property
    def _is_part_of_repository(self) -> bool:
        """One that tracks nothing in the workspace has no say there, such as one of dot files that ignores all else."""
        top = self._folder("")
        return bool(top.repository and checkout.index(top.repository).below(top.prefix[:-1]))

    def _folder(self, path: str) -> _Folder:
        missing: list[str] = []
        while path not in self._folders and path not in missing[-1:]:
            missing.append(path)
            path = path.rpartition("/")[0]
        for each in reversed(missing):
            self._folders[each] = self._with_own_files(each, self._entered(each) if each else self._top())
        return self._folders[missing[0] if missing else path]

    def _top(self) -> _Folder:
        root, files = self._view.root, [_File(_DEFAULT, 0, "", _defaults())]
        if not (found := git.repository(root)):
            return _Folder(files, None, None)
        parts = root.relative_to(found.top).parts
        prefixes = ["".join(f"{part}/" for part in parts[depth:]) for depth in range(len(parts) + 1)]
        for depth in range(len(parts)):
            text = _on_disk(found.top.joinpath(*parts[:depth], ".gitignore"))
            files.insert(0, _File(_GITIGNORE, 0, prefixes[depth], _parse(text)))
        return _Folder(files + _excludes(found, 0, prefixes[0]), None, found, 0, prefixes[0])

    def _entered(self, path: str) -> _Folder:
        """Git's rules end at the door of another repository."""
        above, rank = self._folders[path.rpartition("/")[0]], self._rank(path, True)
        inner = git.repository_at(self._view.root / path)
        if not inner or self.ignores(path, True):
            return above._replace(rank=rank)
        files = [file for file in above.files if file.rank not in (_GITIGNORE, _EXCLUDE)]
        return _Folder(files + _excludes(inner, len(path) + 1, ""), None, inner, len(path) + 1)

    def _with_own_files(self, path: str, folder: _Folder) -> _Folder:
        prefix = path and f"{path}/"
        texts = enumerate(self._text(prefix + name) for name in IGNORE_FILES)
        own = [_File(rank, len(prefix), "", _parse(text)) for rank, text in texts if text]
        files = sorted((file for file in own + folder.files if file.rules), key=lambda file: file.rank)
        return folder._replace(files=files)

    def _text(self, path: str) -> str:
        try:
            file = self._view.read(path)
            if file and file.is_link:
                real = resolve(self._view, path)
                file = self._view.read(inside) if (inside := relative(self._view, real)) else read_file(real)
        except OSError:
            return ""
        return file.text if file else ""


def _excludes(found: git.Repository, skip: int, prefix: str) -> list[_File]:
    return [_File(_EXCLUDE, skip, prefix, _parse(_on_disk(file))) for file in checkout.exclude_files(found)]


def _on_disk(path: Path) -> str:
    with suppress(OSError, RuntimeError):  # the latter for a loop of links
        if file := read_file(path.resolve()):
            return file.text
    return ""
