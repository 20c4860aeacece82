"""Looks for a file that the user may have moved without their editor telling us. Blocks."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from lsp_server.drafts import git
from lsp_server.drafts.files import File
from lsp_server.drafts.renames import are_alike
from lsp_server.drafts.view import UserView, relative

_MOST_FILES = 1000


def moved_to(view: UserView, path: str, file: File) -> str | None:
    """Among the open files, those that are new to git, and those nearest to where it was."""
    candidates = chain(view.buffers.open, _new_to_git(view.root), _nearest(view.root, path))
    for real in dict.fromkeys(islice(candidates, _MOST_FILES)) if file.data.strip() else ():
        with suppress(OSError):
            is_near_in_size = real in view.buffers.open or real.lstat().st_size <= 4 * len(file.data)
            inside = relative(view, real) if is_near_in_size else None
            if inside and (other := view.read(inside)) and are_alike(file, other):
                return inside
    return None


def _new_to_git(root: Path) -> Iterator[Path]:
    if found := git.repository(root):
        added = git.ask(found, "diff-index", "--cached", "-z", "--name-only", "--diff-filter=A", "HEAD")
        untracked = git.ask(found, "ls-files", "-z", "--others", "--exclude-standard")
        yield from (found.top / name for name in (*git.fields(added), *git.fields(untracked)))


def _nearest(root: Path, path: str) -> Iterator[Path]:
    for top in Path(path).parents:
        for folder, folders, names in os.walk(root / top):
            folders[:] = [name for name in folders if name[0] != "."]
            yield from (Path(folder, name) for name in names)
