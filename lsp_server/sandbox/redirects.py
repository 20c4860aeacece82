"""Where a copy has a path of its own: turns links and git's pointers away from the real files. Calls may block."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import frozen

from lsp_server.drafts.files import File

_POINTERS = {
    ".git": re.compile(r"\A(gitdir: )(.+?)(\r?\n|\Z)"),
    "gitdir": re.compile(r"\A()(.+?)(\r?\n|\Z)"),
    "commondir": re.compile(r"\A()(.+?)(\r?\n|\Z)"),
    "config": re.compile(r'(?im)^(\s*worktree\s*=\s*"?)(.+?)("?\s*$)'),
}
_POINTERS["config.worktree"] = _POINTERS["config"]


@frozen
class Redirects:
    copies: Mapping[Path, Path]  # each real folder that has a copy, with that copy
    guarded: Sequence[Path]  # the rest of the repository, which has none
    nowhere: Path  # never exists

    def may_point(self, path: str, in_git_folder: bool) -> bool:
        name = path.rpartition("/")[2]
        return name == ".git" or (in_git_folder and name in _POINTERS and "refs" not in path.split("/"))

    def turned(self, place: Path, file: File) -> File:
        """The link or the pointer as the copy should have it. `place` is its real path."""
        text = os.fsdecode(file.data)
        if file.is_link:
            real = Path(os.path.realpath(text)) if Path(text).is_absolute() else None
            if real and any(map(real.is_relative_to, (*self.copies, *self.guarded))):
                text = str(self._stand_in(real))
        else:
            text = _POINTERS[place.name].sub(lambda found: found[1] + self._pointer(place, found[2]) + found[3], text)
        return File(os.fsencode(text), file.mode)

    def turn_back(self, link: Path) -> None:
        """A link that a command made or moved must not land with a copy's path in it."""
        target = link.readlink()
        for real, copy in (*self.copies.items(), (Path(self.nowhere.anchor), self.nowhere)):
            if target.is_relative_to(copy):
                link.unlink()
                link.symlink_to(real / target.relative_to(copy))
                return

    def _pointer(self, place: Path, target: str) -> str:
        real = Path(os.path.realpath(place.parent / target))
        stays_within = any(place.is_relative_to(each) and real.is_relative_to(each) for each in self.copies)
        if (stays_within and not Path(target).is_absolute()) or any(map(real.is_relative_to, self.copies.values())):
            return target
        return self._stand_in(real).as_posix()

    def _stand_in(self, real: Path) -> Path:
        copies = (copy / real.relative_to(each) for each, copy in self.copies.items() if real.is_relative_to(each))
        return next(copies, self.nowhere.joinpath(*real.parts[1:]))
