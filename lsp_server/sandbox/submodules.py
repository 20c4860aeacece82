"""Holds back files that came with a submodule's other commit: a proposal cannot move a submodule. Calls may block."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from lsp_server.drafts import checkout, git
from lsp_server.sandbox import disk
from lsp_server.sandbox.reasons import SUBMODULE_ADDED, SUBMODULE_ELSEWHERE, SUBMODULE_MOVED, SUBMODULE_REMOVED


class Submodules:
    """`read` gives a file's text as the command left it, and `written` has the files that it wrote, by real path."""

    def __init__(self, root: Path, read: git.Reader, written: Mapping[Path, Path], changed: Iterable[str]) -> None:
        self._root, self._read, self._written = root, read, written
        self.apart: dict[str, str] = {}  # those that differ from the user's, with why that cannot land, if it is work
        recorded = dict(self._recorded())
        folders = {folder for path in changed for folder in disk.folders_above(path)}
        for folder in sorted(folders.union(recorded)):
            is_submodule = folder in recorded or read(root / folder / ".git")
            if is_submodule and self.around(folder) is None:
                self._compare(folder, recorded.get(folder))

    def around(self, path: str) -> str | None:
        return next((folder for folder in disk.folders_above(path) if folder in self.apart), None)

    def reason(self, folder: str, path: str) -> str | None:
        """For an edit in a submodule that the command brought to its recorded commit, as `update --init` does."""
        ours = git.repository_at(self._root / folder, self._read)
        head = self._written.get(ours.git_dir / "HEAD") if ours else None
        file = self._written.get(self._root / path)
        is_checkout = head and not (file and _time(file) > _time(head))  # git writes HEAD last
        is_inner = any(
            self._root / above / ".git" in self._written for above in disk.folders_above(path) if above > folder
        )
        return None if self.apart[folder] or is_checkout or is_inner else SUBMODULE_ELSEWHERE

    def _recorded(self) -> Iterable[tuple[str, str]]:
        outer = git.repository(self._root)
        inner = map(git.repository_at, checkout.submodules(outer)) if outer else ()
        for found in filter(None, (outer, *inner)):
            for path, commit in checkout.index(found).submodules.items() if checkout.has_submodules(found) else ():
                if self._root in (found.top / path).parents:
                    yield (found.top / path).relative_to(self._root).as_posix(), commit

    def _compare(self, folder: str, recorded: str | None) -> None:
        theirs, ours = git.repository_at(self._root / folder), git.repository_at(self._root / folder, self._read)
        commit = ours and git.head(ours, self._read)[1]
        if commit == (theirs and git.head(theirs)[1]):
            return
        if not ours:
            self.apart[folder] = SUBMODULE_REMOVED
        elif commit == recorded:
            self.apart[folder] = ""
        else:
            self.apart[folder] = SUBMODULE_MOVED if theirs or recorded else SUBMODULE_ADDED


def _time(path: Path) -> int:
    return os.lstat(path).st_mtime_ns
