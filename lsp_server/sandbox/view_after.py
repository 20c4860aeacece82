"""The view once a command has ended, before its writes are sorted. Every call may block."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from lsp_server.drafts import git
from lsp_server.drafts.files import File, read_file
from lsp_server.drafts.view import link_on_disk, relative
from lsp_server.sandbox import disk
from lsp_server.sandbox.layers import Layers
from lsp_server.sandbox.outputs import Outputs
from lsp_server.sandbox.strategy import Writes


class ViewAfter:
    """A View. `beside` is that of git's folder, where it lies outside the workspace."""

    def __init__(self, layers: Layers, writes: Writes, beside: "ViewAfter | None" = None) -> None:
        self.root, self.layers, self.writes = layers.root, layers, writes
        self._removed = frozenset(writes.removed)
        self._beside = beside

    @cached_property
    def outputs(self) -> Outputs:
        """By the ignore files as the command left them."""
        return self.layers.outputs_in(self)

    @cached_property
    def written(self) -> dict[Path, Path]:
        """Where each file that the command wrote is now, by the path that it has for the command."""
        own = {self.root / path: place for path, place in self.writes.files.items()}
        return own | self._beside.written if self._beside else own

    def is_removed(self, path: str) -> bool:
        return path not in self.writes.files and not self._removed.isdisjoint([path, *disk.folders_above(path)])

    def read(self, path: str) -> File | None:
        if path in self.writes.files:
            return read_file(self.writes.files[path])
        return None if self.is_removed(path) else self.layers.read(path)

    def link_target(self, path: str) -> str | None:
        written = self.writes.files.get(path)
        return link_on_disk(written) if written else self.layers.link_target(path)

    def overlay(self) -> dict[str, File | None]:
        return self.layers.overlay()

    def read_text(self, real: Path) -> str:
        """Of one of git's small files, wherever it lies."""
        if (path := relative(self, real)) is None:
            return self._beside.read_text(real) if self._beside else git.read_text(real)
        with suppress(OSError):
            if file := self.read(path):
                return git.read_text(real) if file.is_link else os.fsdecode(file.data)
        return ""
