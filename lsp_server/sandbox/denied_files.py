"""The files that the user's rules keep from commands, which the sandbox then hides. Every call may block."""

import os
import re
import time
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

from lsp_server.config.rules import Rule, restriction
from lsp_server.drafts.buffers import Buffers
from lsp_server.drafts.ignore import IgnoreRules
from lsp_server.drafts.secrets import is_secret
from lsp_server.drafts.view import UserView
from lsp_server.sandbox import disk

_MOST = 200  # each is a mount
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
    wanted = (rule for rule in rules if (rule.about, rule.decision) == ("read", "forbidden"))
    rules = tuple(rule for rule in wanted if rule.is_of_sandbox or not is_check)
    return tuple(path for path in _found(rules, root, time.monotonic() // 5) if path.exists()) if rules else ()


@lru_cache(maxsize=8)
def _found(rules: tuple[Rule, ...], root: Path, _period: float) -> list[Path]:
    folders = (
        Path(rule.folder) for rule in rules if rule.folder and rule.matches(rule.folder) and rule.unless == "(?!)"
    )
    outside = [path for path in folders if not (path.is_relative_to(root) or root.is_relative_to(path))]
    inside = sorted(islice(_in_workspace(rules, root), 50 * _MOST), key=lambda path: not is_secret(path.name))
    return [*outside, *inside][:_MOST]


def _in_workspace(rules: tuple[Rule, ...], root: Path) -> Iterator[Path]:
    ignored, folders = IgnoreRules(UserView(root, Buffers())), [""]
    for folder in folders:
        for entry in disk.listing(root / folder):
            path, is_folder = disk.join(folder, entry.name), entry.is_dir(follow_symlinks=False)
            rule = restriction(rules, "read", entry.path.replace(os.sep, "/"))
            if rule and not entry.is_symlink() and (not is_folder or rule.unless == "(?!)"):
                yield from [Path(entry.path)] if is_kept_from_commands(rule, entry.path, root, ignored) else ()
            elif is_folder and entry.name != ".git":
                is_named = any(f"{each.folder}/".startswith(f"{entry.path}/") for each in rules)
                folders += [path] if is_named or not ignored.ignores(path, True) else []
