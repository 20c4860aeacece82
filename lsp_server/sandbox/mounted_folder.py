"""One real folder as a draft shows it to commands, and what they leave there. Its methods block."""

from collections.abc import Callable
from pathlib import Path

from lsp_server.drafts.draft import Draft
from lsp_server.sandbox.artifacts import ArtifactFolder
from lsp_server.sandbox.backends import Backend
from lsp_server.sandbox.collect import Collected, Collector
from lsp_server.sandbox.copy import CopyStrategy, copy_of
from lsp_server.sandbox.copy_plan import Loan
from lsp_server.sandbox.git_state import GitState
from lsp_server.sandbox.layers import Layers, artifact_folders
from lsp_server.sandbox.overlay import OverlayStrategy
from lsp_server.sandbox.redirects import Redirects
from lsp_server.sandbox.stamps import Stamps
from lsp_server.sandbox.strategy import Mount, MountStrategy
from lsp_server.sandbox.view_after import ViewAfter
from lsp_server.sandbox.watch import FreeSpace

_LOANS: dict[str, Loan] = {"copy": "mount", "seatbelt": "link", "none": "omit"}


class MountedFolder:
    def __init__(self, folder: Path, *, is_git_folder: bool = False) -> None:
        self._folder = folder
        self._is_git_folder = is_git_folder
        self._stamps = Stamps()
        self._strategies: dict[str, MountStrategy] = {}
        self._shown: tuple[Draft, MountStrategy, Layers] | None = None

    def copy_of(self, root: Path, backend: Backend) -> Path:
        return copy_of(root, self._folder, _LOANS[backend.name])

    def prepare(self, draft: Draft, backend: Backend, redirects: Redirects | None, *, writable: bool) -> Mount:
        self._folder.mkdir(exist_ok=True)
        for artifacts in artifact_folders(draft):
            GitState(artifacts).follow()
        layers, strategy = Layers(draft, is_git_folder=self._is_git_folder), self._strategy(backend)
        if isinstance(strategy, CopyStrategy):
            strategy.redirects = redirects
        if writable:
            layers.hold(self._stamps.altered)  # one that is back to the disk's version must not look old again
            layers.pin_open_files()
            self._shown = draft, strategy, layers
        return strategy.prepare(layers, writable=writable)

    def observe(self, ended: Callable[[], bool]) -> None:
        if self._shown:
            self._shown[1].observe(ended)

    def look(self, beside: ViewAfter | None = None) -> ViewAfter:
        assert self._shown
        _, strategy, layers = self._shown
        return ViewAfter(layers, strategy.writes(), beside)

    def finish(self, after: ViewAfter, room: FreeSpace | None) -> Collected:
        """Without `room`, the writes are dropped."""
        assert self._shown
        (draft, strategy, layers), self._shown = self._shown, None
        collected, writes = Collected(), after.writes
        if room and isinstance(artifacts := draft.artifacts, ArtifactFolder):
            collected = Collector(draft, artifacts, strategy, after).collect(room)
            GitState(artifacts).note([*writes.files, *writes.removed], layers)
        for path in collected.changed:
            change = draft.changes.get(path)
            self._stamps.note_change(layers, path, change.new if change else None, writes.files.get(path))
        strategy.clear(writes)
        return collected

    def _strategy(self, backend: Backend) -> MountStrategy:
        if backend.name not in self._strategies:
            loan = _LOANS.get(backend.name)
            strategy = (
                CopyStrategy(self._folder, self._stamps, loan) if loan else OverlayStrategy(self._folder, self._stamps)
            )
            self._strategies[backend.name] = strategy
        return self._strategies[backend.name]
