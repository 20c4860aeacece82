"""Shows a draft as overlayfs layers, at a cost that does not depend on the size of the workspace."""

import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from lsp_server.drafts.files import File
from lsp_server.sandbox import disk
from lsp_server.sandbox.layers import Layers
from lsp_server.sandbox.seen_versions import SeenVersions
from lsp_server.sandbox.stamps import Stamps
from lsp_server.sandbox.strategy import Base, Mount, Writes, is_opaque, is_too_deep


class OverlayStrategy:
    """The disk, the artifacts, then `held`: buffers and drafts. Each command writes to an empty `upper`."""

    def __init__(self, folder: Path, stamps: Stamps) -> None:
        self._held, self._upper, self._work = folder / "held", folder / "upper", folder / "work"
        self._stamps = stamps
        self._written: dict[str, File | None] | None = None
        self._seen_versions: SeenVersions | None = None

    def prepare(self, layers: Layers, *, writable: bool) -> Mount:
        wanted = _held_entries(layers)
        self._update(layers, wanted)
        artifacts = [layer for each in layers.artifacts for layer in each.layers]
        sources = [layers.root, *artifacts, *([self._held] if wanted else [])]
        if not writable:
            return Mount(layers.root, sources, False)
        for folder in (self._upper, self._work):  # anew, since the last command's mount may still hold them
            disk.remove(folder)
            folder.mkdir()
        self._seen_versions = SeenVersions(layers, self._upper)
        return Mount(layers.root, sources, True, self._upper, self._work)

    def _update(self, layers: Layers, wanted: dict[str, File | None]) -> None:
        written, self._written = self._written, None  # a failure half way starts the next one afresh
        if written is None or not disk.is_folder(self._held):
            disk.remove(self._held)
            self._held.mkdir()
            written = {}
        kept = {path for path, file in written.items() if path in wanted and wanted[path] == file}
        for path in written.keys() - kept:
            disk.remove(self._held / path)
            with suppress(OSError):
                for folder in disk.folders_above(path):
                    (self._held / folder).rmdir()
        for path in wanted.keys() - kept:
            place = disk.make_room(self._held, path)
            if file := wanted[path]:
                disk.write(place, file)
            else:
                disk.make_whiteout(place)
        for path, file in wanted.items():
            if file:
                self._stamps.stamp(layers, path, file, self._held / path)
        self._written = wanted

    def observe(self, ended: Callable[[], bool]) -> None:
        assert self._seen_versions
        self._seen_versions.observe(ended)

    def base(self, path: str, new: File | None) -> Base:
        assert self._seen_versions
        return self._seen_versions.base(path, new)

    def writes(self) -> Writes:
        assert self._seen_versions
        writes, folders = Writes(shown=self._seen_versions.files()), [""]
        for folder in folders:
            standing = bool(folder)
            for entry in disk.open_up(self._upper / folder):
                path = disk.join(folder, entry.name)
                if entry.is_dir(follow_symlinks=False) and is_too_deep(path):
                    writes.too_deep.append(path)
                elif entry.is_dir(follow_symlinks=False):
                    disk.open_up(entry.path)
                    folders.append(path)
                    if is_opaque(entry.path):
                        writes.removed.append(path)
                elif entry.is_file(follow_symlinks=False) or entry.is_symlink():
                    writes.files[path] = Path(entry.path)
                    standing = False
                elif (status := disk.status_of(entry.path)) and stat.S_ISCHR(status.st_mode):
                    writes.removed.append(path)
            if standing:
                writes.folders.append(folder)
        return writes

    def clear(self, writes: Writes) -> None:
        self._seen_versions = None
        disk.remove(self._upper)


def _held_entries(layers: Layers) -> dict[str, File | None]:
    """None is a whiteout, for the topmost entry that is gone."""
    held: dict[str, File | None] = {}
    for path in layers.files.keys() | layers.thinned:
        entry = layers.entry(path)
        if entry and entry.file:
            held[path] = entry.file
        elif not entry and layers.below(path):
            held[path] = None
    return {path: file for path, file in held.items() if held.keys().isdisjoint(disk.folders_above(path))}
