"""One agent's folder: its artifacts, its /tmp, and the stage that shows its draft. Its methods block."""

from pathlib import Path

import anyio

from lsp_server.drafts.draft import Draft
from lsp_server.sandbox.artifacts import ArtifactFolder
from lsp_server.sandbox.backends import Backend
from lsp_server.sandbox.collect import Collected, Collector
from lsp_server.sandbox.copy import CopyStage
from lsp_server.sandbox.folders import Folders
from lsp_server.sandbox.layers import Layers
from lsp_server.sandbox.overlay import OverlayStage
from lsp_server.sandbox.process import SandboxError
from lsp_server.sandbox.stage import Mount, Stage
from lsp_server.sandbox.stamps import Stamps


class Site:
    def __init__(self, folder: Path, folders: Folders, draft: Draft) -> None:
        self.folder = folder
        self.temporary = folder / "tmp"
        self.artifacts = ArtifactFolder(folder, draft)
        self.in_use = anyio.Lock()
        self._folders = folders
        self._claimed = False
        self._stamps = Stamps()
        self._stages: dict[str, Stage] = {}
        self._shown: tuple[Stage, Layers] | None = None

    def prepare(self, draft: Draft, backend: Backend, *, writable: bool) -> Mount:
        try:
            if not (self._claimed and self.temporary.is_dir()):  # anyone may empty a cache
                self._folders.claim(self.folder)
                self.artifacts.refresh()
                self._claimed = True
            layers, stage = Layers(draft), self._stage(backend)
            if writable:
                layers.hold(self._stamps.altered)  # one that is back to the disk's version must not look old again
                layers.pin_open_files()
                self._shown = stage, layers
            return stage.prepare(layers, writable=writable)
        except OSError as error:
            raise SandboxError(f"The draft could not be laid out for the command: {error}") from error

    def finish(self, draft: Draft, keep: bool) -> Collected:
        assert self._shown
        (stage, layers), self._shown = self._shown, None
        try:
            writes = stage.writes()
            collected = Collector(draft, layers, self.artifacts, writes).collect() if keep else Collected()
            for path in collected.changed:
                change = draft.changes.get(path)
                self._stamps.note_change(layers, path, change.new if change else None, writes.files.get(path))
            stage.clear(writes)
        except OSError as error:
            raise SandboxError(f"Not all that the command wrote could be kept: {error}") from error
        return collected

    def _stage(self, backend: Backend) -> Stage:
        kind = backend.name if backend.mounts else "linked"
        if kind not in self._stages:
            self._stages[kind] = (
                OverlayStage(self.folder, self._stamps)
                if kind == "overlay"
                else CopyStage(self.folder, self._stamps, mounts=backend.mounts)
            )
        return self._stages[kind]
