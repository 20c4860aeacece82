"""The files that the user's rules keep from commands, which the sandbox then hides. Every call may block."""

import os
import re
import time
from collections import deque
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from tempfile import gettempdir

from lsp_server.config.rules import Rule, lies_in
from lsp_server.drafts.buffers import Buffers
from lsp_server.drafts.ignore import IgnoreRules
from lsp_server.drafts.secrets import is_secret
from lsp_server.drafts.view import UserView
from lsp_server.sandbox import disk
from lsp_server.sandbox.policy import TMP

_MOST = 200  # each is a mount
_MOST_SEARCHED = 50_000  # names, in ignored folders and outside the workspace
_LOCK_FILE = re.compile(r"(?i)[.-]lock(\.json|\.yaml|b)?$|go\.sum$")


def is_kept_from_commands(rule: Rule, path: str, root: Path, ignored: IgnoreRules) -> bool:
    """Claude Code's rules often name `node_modules` or a lock file only to spare tokens, and builds need those."""
    if rule.is_of_sandbox or is_secret(path) or not Path(path).is_relative_to(root):
        return True
    inside = Path(path).relative_to(root).as_posix()
    is_built = ignored.ignores(inside, disk.is_folder(path)) and "secret" not in inside.lower()
    return not (is_built or _LOCK_FILE.search(inside) or inside.split("/")[0] == ".git")


def denied_files(rules: tuple[Rule, ...], root: Path, *, is_check: bool) -> tuple[Path, ...]:
    """The check is the user's own command, and must see the project whole unless a sandbox's rule says otherwise."""
    wanted = _denying(rule for rule in rules if rule.is_of_sandbox or not is_check)
    return tuple(path for path in _searched(wanted, root).hidden if path.exists()) if wanted else ()


def not_hidden(rules: tuple[Rule, ...], root: Path) -> dict[Rule, str]:
    """The rules of whose files a command may still read some, each with a sentence for the user."""
    missed = _searched(wanted, root).missed if (wanted := _denying(rules)) else {}
    return {rule: f"The sandbox cannot hide all that {rule.text} bars: {why}." for rule, why in missed.items()}


def _denying(rules: Iterable[Rule]) -> tuple[Rule, ...]:
    return tuple(rule for rule in rules if (rule.about, rule.decision) == ("read", "forbidden"))


def _searched(rules: tuple[Rule, ...], root: Path) -> "_Search":
    return _recent(rules, root, time.monotonic() // 5)


@lru_cache(maxsize=8)
def _recent(rules: tuple[Rule, ...], root: Path, _period: float) -> "_Search":
    return _Search(rules, root)


class _Search:
    """Searches the project's own files in full, and the rest from the top down as far as the limit goes."""

    def __init__(self, rules: tuple[Rule, ...], root: Path) -> None:
        self.missed: dict[Rule, str] = {}
        self._root, self._top = root, root.as_posix()
        self._ignored = IgnoreRules(UserView(root, Buffers()))
        self._found: dict[str, Rule] = {}
        self._near = deque([(self._top, [rule for rule in rules if rule.reaches_into(self._top)])])
        self._far: deque[tuple[str, list[Rule]]] = deque()
        for rule in rules:
            if rule.folder == "/":
                self.missed[rule] = "it holds for the whole disk"
            elif rule.folder == TMP.as_posix():
                pass  # a command has a /tmp of its own
            elif rule.depth == 0 and rule.folder == Path(gettempdir()).resolve().as_posix():
                self.missed[rule] = "drafts are kept there"
            elif not lies_in(rule.folder, self._top) and os.path.lexists(rule.folder):
                self._visit(rule.folder, disk.is_folder(rule.folder), [rule], is_far=True)
        while self._near:
            self._list(*self._near.popleft(), is_far=False)
        searched = 0
        while self._far and searched < _MOST_SEARCHED:
            searched += self._list(*self._far.popleft(), is_far=True)
        self.missed |= {rule: "there are too many folders to search" for _, left in self._far for rule in left}
        paths = sorted(self._found, key=lambda path: (not is_secret(path), path.count("/")))
        self.missed |= {self._found[path]: f"the rules match more than {_MOST} files" for path in paths[_MOST:]}
        self.hidden = [Path(path) for path in paths[:_MOST]]

    def _list(self, folder: str, rules: list[Rule], *, is_far: bool) -> int:
        entries = disk.listing(folder) if rules else []
        for entry in entries:
            path, is_folder = entry.path.replace(os.sep, "/"), entry.is_dir(follow_symlinks=False)
            if is_folder or (any(rule.matches(path) for rule in rules) and not entry.is_symlink()):
                self._visit(path, is_folder, rules, is_far=is_far)
        return len(entries)

    def _visit(self, path: str, is_folder: bool, rules: list[Rule], *, is_far: bool) -> None:
        if path == self._top:
            return
        may_hide = not lies_in(self._top, path)
        for rule in rules if may_hide else ():
            if rule.covers(path) if is_folder else rule.matches(path):
                if is_kept_from_commands(rule, path, self._root, self._ignored):
                    self._found[path] = rule
                    return
                rules = [each for each in rules if each is not rule]
        if not is_folder or not (rules := [rule for rule in rules if rule.reaches_into(path)]):
            return
        if is_far:
            self._far.append((path, rules))
        elif path.endswith("/.git") or self._ignored.ignores(path[len(self._top) :].lstrip("/"), True):
            kept = [rule for rule in rules if rule.is_of_sandbox or lies_in(rule.folder, path)]
            self._far += [(path, kept)] if kept else []
        else:
            self._near.append((path, rules))
