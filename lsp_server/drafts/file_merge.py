"""Holds patches against a view as it is now. Every call here blocks on the disk."""

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from attrs import evolve, frozen

from lsp_server.drafts import git
from lsp_server.drafts.buffers import Buffer
from lsp_server.drafts.draft import Change
from lsp_server.drafts.files import File
from lsp_server.drafts.patches import FilePatch, Patch, RenamePatch
from lsp_server.drafts.rebase import Placed, Plan, Where, blocked, plan
from lsp_server.drafts.renames import are_alike
from lsp_server.drafts.view import UserView, View, folders_of, relative, resolve

_MOST_FILES = 1000


@frozen
class FileMerge:
    """One file, and where some patches fall in it."""

    path: str
    current: File | None
    buffer: Buffer | None
    plan: Plan
    obstacle: str | None = None  # why nothing can land at this path
    rename_obstacle: str | None = None  # why it cannot move to its new one

    @property
    def vacates(self) -> bool:
        return self.current is not None and (self.plan.target is None or self.plan.new_path is not None)

    @property
    def changes(self) -> dict[str, Change]:
        """What is no conflict, as a draft holds it."""
        if self.plan.new_path and self.plan.target:
            return {self.path: Change(self.current, None), self.plan.new_path: Change(None, self.plan.target)}
        return {self.path: Change(self.current, self.plan.target)} if self.plan.target != self.current else {}


def merge_file(view: View, path: str, patches: Sequence[Patch], vacated: Set[str] = frozenset()) -> FileMerge:
    """`vacated` are files that go at the same time, and so are in nobody's way."""
    try:
        if resolve(view, path, follow_last=False) != view.root / path and vacated.isdisjoint(folders_of(path)):
            return FileMerge(path, None, None, blocked(patches), "a link now leads it elsewhere")
        current, buffer = view.read_with_buffer(path) if isinstance(view, UserView) else (view.read(path), None)
        planned = plan(current, patches, Where(view.root, path))
        if current is None and planned.target and (obstacle := _in_the_way(view, path, vacated)):
            return FileMerge(path, None, None, blocked(patches), obstacle)
        if current is None and (place := _moved_instead(view, path, patches)):
            return FileMerge(path, None, None, blocked(patches), f"it seems to have moved to {place}")
        if planned.new_path and (obstacle := _why_taken(view, planned.new_path, vacated)):
            pairs = zip(patches, planned.placed, strict=True)
            placed = tuple(Placed("conflict") if isinstance(patch, RenamePatch) else each for patch, each in pairs)
            return FileMerge(path, current, buffer, evolve(planned, placed=placed, new_path=None), None, obstacle)
    except OSError as error:
        return FileMerge(path, None, None, blocked(patches), error.strerror)
    return FileMerge(path, current, buffer, planned)


def merge_files(view: View, patches: Mapping[str, Sequence[Patch]]) -> dict[str, FileMerge]:
    found = {path: merge_file(view, path, each) for path, each in patches.items()}
    if vacated := {path for path, each in found.items() if each.vacates}:
        hindered = [path for path, each in found.items() if each.obstacle or each.rename_obstacle]
        found |= {path: merge_file(view, path, patches[path], vacated) for path in hindered}
    return found


def _moved_instead(view: View, path: str, patches: Sequence[Patch]) -> str | None:
    """A file that is to be deleted, and is gone, may still be there under another name."""
    doomed = next((each.before for each in patches if isinstance(each, FilePatch) and each.after is None), None)
    return moved_to(view, path, doomed) if doomed and isinstance(view, UserView) else None


def _why_taken(view: View, path: str, vacated: Set[str]) -> str | None:
    if resolve(view, path, follow_last=False) != view.root / path:
        return f"a link now leads {path} elsewhere"
    return f"{path} exists" if view.read(path) else _in_the_way(view, path, vacated)


def _in_the_way(view: View, path: str, vacated: Set[str]) -> str | None:
    """What keeps a new file from this path."""
    for above in folders_of(path):
        if above not in vacated and view.read(above):
            return f"{above} is a file, not a folder"
    if isinstance(view, UserView):
        for folder, folders, names in os.walk(view.root / path):
            here = view.root.joinpath(folder)
            for name in [*names, *(name for name in folders if (here / name).is_symlink())]:
                if (inside := (here / name).relative_to(view.root).as_posix()) not in vacated:
                    return f"a folder is in its place, and holds {inside}"
    return None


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
