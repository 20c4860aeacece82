"""Which paths the ignore files leave out, with git's rules but without git."""

import re
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import regex
from wcmatch import glob

from lsp_server.drafts.files import read_file
from lsp_server.drafts.text import bare_lines, split_lines
from lsp_server.drafts.view import View, relative, resolve

# Strongest first, as in ripgrep. Within one kind, the deepest file that has a matching line decides.
IGNORE_FILES = (".rgignore", ".ignore", ".gitignore", ".git/info/exclude")

DEFAULTS_FILE = Path(__file__).with_name("defaults.ignore")  # a file, so that ripgrep can read it too

_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.CASE | glob.FORCEUNIX
_TRAILING_SPACES = re.compile(r"(?<![\\ ]) +$|(?<=\\ ) +$")


class _Kind(NamedTuple):
    folders_only: bool
    anchored: bool  # matched against the path; otherwise against the name


class _Run(NamedTuple):
    """Neighbouring lines that all ignore, or all take back, so that their order does not matter."""

    ignores: bool
    patterns: dict[_Kind, regex.Pattern[str]]


_Rules = tuple[_Run, ...]


@lru_cache(maxsize=256)
def _parse(text: str) -> _Rules:
    """The last lines first, since the last match wins."""
    lines = [_TRAILING_SPACES.sub("", line) for line in bare_lines(split_lines(text)) if not line.startswith("#")]
    runs = []
    for negated, run in groupby(filter(None, reversed(lines)), key=lambda line: line.startswith("!")):
        sources: dict[_Kind, list[str]] = {}
        for line in run:
            pattern = line[negated:].removesuffix("/")
            if translated := glob.translate(pattern.removeprefix("/"), flags=_FLAGS)[0]:
                sources.setdefault(_Kind(line.endswith("/"), "/" in pattern), []).extend(translated)
        runs.append(_Run(not negated, {kind: regex.compile("|".join(each)) for kind, each in sources.items()}))
    return tuple(runs)


@cache
def _defaults() -> _Rules:
    return _parse(DEFAULTS_FILE.read_text("utf-8"))


def _verdict(rules: _Rules, path: str, name: str, is_folder: bool) -> bool | None:
    for run in rules:
        for kind, pattern in run.patterns.items():
            try:
                if (is_folder or not kind.folders_only) and pattern.match(path if kind.anchored else name, timeout=1):
                    return run.ignores
            except TimeoutError:
                continue
    return None


class IgnoreRules:
    """Reads each ignore file once, when a path first needs it. Make a new one to see later changes."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._ignored_folders = {"": False}
        self._in_force: dict[str, list[tuple[int, int, _Rules]]] = {}

    def ignores(self, path: str, is_folder: bool = False) -> bool:
        """True also for whatever lies in an ignored folder."""
        folder = path if is_folder else path.rpartition("/")[0]
        if folder not in self._ignored_folders:
            here, ignored = "", False
            for part in folder.split("/"):
                here = f"{here}/{part}" if here else part
                if here not in self._ignored_folders:
                    self._ignored_folders[here] = ignored or self.names(here, True)
                ignored = self._ignored_folders[here]
        return self._ignored_folders[folder] or (not is_folder and self.names(path, False))

    def names(self, path: str, is_folder: bool) -> bool:
        """Whether a rule ignores this very entry, whatever holds for the folders above it."""
        folder, _, name = path.rpartition("/")
        if name == ".git":
            return True
        for _, skip, rules in self._rules_in(folder):
            if (verdict := _verdict(rules, path[skip:], name, is_folder)) is not None:
                return verdict
        return False

    def _rules_in(self, folder: str) -> list[tuple[int, int, _Rules]]:
        """Strongest first: each file's rank, the length of its folder's prefix, and its rules."""
        if folder not in self._in_force:
            prefix, found = "", [(len(IGNORE_FILES), 0, _defaults())]
            for part in ["", *folder.split("/")] if folder else [""]:
                prefix += part and part + "/"
                if (here := prefix[:-1]) not in self._in_force:
                    texts = enumerate(self._text(prefix + name) for name in IGNORE_FILES)
                    own = [(rank, len(prefix), _parse(text)) for rank, text in texts if text]
                    self._in_force[here] = sorted(own + found, key=lambda entry: entry[0])
                found = self._in_force[here]
        return self._in_force[folder]

    def _text(self, path: str) -> str:
        try:
            file = self._view.read(path)
            if file and file.is_link:
                real = resolve(self._view, path)
                file = self._view.read(inside) if (inside := relative(self._view, real)) else read_file(real)
        except OSError:
            return ""
        return file.text if file else ""
