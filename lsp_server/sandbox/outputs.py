"""Which of a command's files are output, which stays in the draft and is never proposed. Every call may block."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from lsp_server.drafts.ignore import IgnoreRules, is_ignored_by_default
from lsp_server.drafts.scope import Scope

_WILDCARD = re.compile(r"[*?\[{]")
_INSTALLED = re.compile(r"(^|/)(node_modules|site-packages|\.?venv|\.tox|\.nox|__pycache__|\.\w+_cache)/")


def is_installed(path: str) -> bool:
    """Whether it lies in a folder that programs fill with other people's files, or with a cache."""
    return bool(_INSTALLED.search(path))


class _Naming(NamedTuple):
    """A glob that asks for something ignored."""

    scope: Scope
    stem: str  # the path before the first wildcard
    is_stem_ignored: bool


class Outputs:
    """What is ignored, unless the scope names it. Without `rules` everything is output, as in git's own folder."""

    def __init__(self, rules: IgnoreRules | None, scope: Scope) -> None:
        self._rules = rules
        self._scope = scope

    def has(self, path: str, is_folder: bool = False) -> bool:
        """Of a folder: whether all that may lie in it is output."""
        if not self._rules:
            return True
        return self._rules.ignores(path, is_folder) and not self._is_named(self._rules, path, is_folder)

    def has_most_of(self, folder: str) -> bool:
        """True also for an ignored folder with some files that are tracked or named."""
        return not self._rules or self._rules.matches(folder, True)

    def _is_named(self, rules: IgnoreRules, path: str, is_folder: bool) -> bool:
        for naming in () if ".git" in path.split("/") else self._namings:
            if is_folder and f"{naming.stem}/".startswith(f"{path}/"):
                return True
            if not (is_folder or (naming.scope.allows(path) and self._scope.allows(path))):
                continue
            if naming.is_stem_ignored and f"{path}/".startswith(f"{naming.stem}/"):
                # `dist/**` does not ask for the caches in there.
                if not is_ignored_by_default(path[len(naming.stem) + 1 :], is_folder):
                    return True
            elif not is_folder and not rules.matches(path.rpartition("/")[0], True):
                return True
        return False

    @cached_property
    def _namings(self) -> list[_Naming]:
        """`local_settings.py`, `*.log` and `dist/**` are ignored when read as paths. `**` and `src/**/*.py` are not."""
        assert self._rules
        found = []
        for glob in _globs(self._scope):
            parts = [part for part in glob.strip().split("/") if part not in ("", ".")]
            stem = "/".join(parts[: next((n for n, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))])
            is_stem_ignored = self._rules.matches(stem, True)
            is_a_list = "{" in glob and "*" not in glob
            names_files = parts and parts[-1].strip("*") and self._rules.matches("/".join(parts))
            if is_stem_ignored or is_a_list or names_files:
                found.append(_Naming(Scope((glob,)), stem, is_stem_ignored))
        return found


def _globs(scope: Scope | None) -> Iterator[str]:
    while scope:
        yield from scope.globs
        scope = scope.parent
