"""What commands wrote or removed but is never proposed: ignored files, mostly. Every call may block."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path

from lsp_server.drafts.files import File
from lsp_server.drafts.ignore import IgnoreRules
from lsp_server.drafts.view import View
from lsp_server.sandbox import disk
from lsp_server.sandbox.moves import Destinations
from lsp_server.sandbox.outputs import is_installed

_NOT_NEEDED = re.compile(r"(^|/)(\.git|__pycache__|\.\w+_cache|\.coverage|\.hypothesis|\.vite(-temp)?)(/|$)")


class ArtifactFolder:
    """Two overlayfs layers, `kept` over `removed`, which the copy back end and the file tools read too."""

    def __init__(self, folder: Path, draft: View) -> None:
        self.draft = draft
        self.kept = folder / "kept"
        self.removed = folder / "removed"
        self.was_reset = False  # git's state was dropped, and the model has not heard of it yet
        self.command = ""  # the one whose writes come next
        self.made_by: dict[str, str] = {}  # each kept file, with the first command that wrote it
        self.has_built = False  # something that a build would have to make again
        self.git: ArtifactFolder | None = None
        self._destinations: Destinations | None = None

    @cached_property
    def has_files(self) -> bool:
        return bool(disk.listing(self.kept))

    @cached_property
    def hidden(self) -> set[str]:
        return set(disk.files_below(self.removed, ""))

    @property
    def layers(self) -> list[Path]:
        """Lowest first."""
        return ([self.removed] if self.hidden else []) + ([self.kept] if self.has_files else [])

    def locate(self, path: str) -> Path | None:
        return disk.inside(self.kept, path) if self.has_files else None

    def hides(self, path: str) -> bool:
        hidden = self.hidden
        return bool(hidden) and (path in hidden or not hidden.isdisjoint(disk.folders_above(path)))

    def of_git_folder(self, draft: View) -> "ArtifactFolder":
        """What git wrote in its own folder, where that lies outside the workspace."""
        self.git = self.git or ArtifactFolder(self.kept.with_name("git"), draft)
        return self.git

    def names(self, folder: str) -> set[str]:
        """What was written or removed directly in the folder."""
        places = (disk.inside(layer, folder) for layer in (self.kept, self.removed))
        return {entry.name for place in places if place and disk.is_folder(place) for entry in disk.listing(place)}

    def files(self, top: str) -> Iterator[str]:
        """What was written or removed there, at any depth."""
        return chain(disk.files_below(self.kept, top), disk.files_below(self.removed, top))

    def folders(self) -> Iterator[str]:
        """Those in which something was written or removed, and those above."""
        for layer in self.layers:
            folders = [""]
            for folder in folders:
                yield folder
                entries = disk.listing(layer / folder)
                folders += [disk.join(folder, each.name) for each in entries if each.is_dir(follow_symlinks=False)]

    def ignored_tops(self) -> list[str]:
        """The topmost ignored files and folders that commands wrote, without git's and the usual caches."""
        rules, folders, found = IgnoreRules(self.draft), [""], []
        for folder in folders:
            for entry in disk.listing(self.kept / folder):
                path, is_folder = disk.join(folder, entry.name), entry.is_dir(follow_symlinks=False)
                if _NOT_NEEDED.fullmatch(entry.name):
                    continue
                if rules.ignores(path, is_folder):
                    found += [path] if not all(map(_NOT_NEEDED.search, disk.files_below(self.kept, path))) else []
                elif is_folder:
                    folders.append(path)
        return sorted(found)

    def copy_of(self, path: str, file: File) -> str | None:
        """The kept file that is plausibly where this deleted one went. A build's product is none."""
        if not self.has_files:
            return None
        destinations = self._destinations = self._destinations or Destinations(self.kept)
        return destinations.of(path, file, self.draft)

    def keep(self, path: str, written: Path) -> None:
        self.kept.mkdir(exist_ok=True)
        # A link, since a copy goes on using the file, and a job may have it open.
        os.link(written, disk.make_room(self.kept, path), follow_symlinks=os.link not in os.supports_follow_symlinks)
        if not _NOT_NEEDED.search(path):
            self.made_by.setdefault(path, self.command)
        self.has_built = self.has_built or not (is_installed(path) or ".git" in path.split("/"))
        self.has_files, self._destinations = True, None

    def keep_folder(self, path: str) -> None:
        self.kept.mkdir(exist_ok=True)
        disk.make_folder(self.kept, path)
        self.has_files = True

    def drop(self, path: str) -> None:
        """Forgets that a command wrote or removed it."""
        self.discard(path)
        if path in self.hidden:
            disk.remove(self.removed / path)
            self.hidden.discard(path)

    def forget(self, top: str) -> bool:
        """Drops all at or below the path. Returns whether there was anything."""
        paths = list(self.files(top))
        for layer in (self.kept, self.removed):
            if place := disk.inside(layer, top):
                disk.remove(place)
        if paths:
            self.refresh()
        return bool(paths)

    def discard(self, path: str) -> None:
        """Removes what is kept there. What is hidden stays so."""
        if place := self.locate(path):
            disk.remove(place)
            self._destinations = None

    def hide(self, path: str) -> None:
        if not self.hides(path):
            self.removed.mkdir(exist_ok=True)
            disk.make_whiteout(disk.make_room(self.removed, path))
            self.hidden.add(path)

    def refresh(self) -> None:
        """Another process, or a cleaner of caches, may have been at the folders."""
        self._destinations = None
        if self.git:
            self.git.refresh()
        for name in ("has_files", "hidden"):
            vars(self).pop(name, None)
