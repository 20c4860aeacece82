"""What commands wrote or removed but is never proposed: ignored files, mostly. Every call may block."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path

from lsp_server.drafts.files import File
from lsp_server.drafts.view import View
from lsp_server.sandbox import disk
from lsp_server.sandbox.moves import Destinations


class ArtifactFolder:
    """Two overlayfs layers, `kept` over `removed`, which the copy back end and the file tools read too."""

    def __init__(self, folder: Path, draft: View) -> None:
        self.draft = draft
        self.kept = folder / "kept"
        self.removed = folder / "removed"
        self.was_reset = False  # git's state was dropped, and the model has not heard of it yet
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

    def copy_of(self, path: str, file: File) -> str | None:
        """The kept file that is plausibly where this deleted one went. A build's product is none."""
        if not self.has_files:
            return None
        destinations = self._destinations = self._destinations or Destinations(self.kept)
        return destinations.of(path, file, self.draft)

    def keep(self, path: str, written: Path) -> None:
        self.kept.mkdir(exist_ok=True)
        written.rename(disk.make_room(self.kept, path))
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
