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
from lsp_server.sandbox.spare_copies import SpareCopies
from lsp_server.sandbox.stamps import Stamps
from lsp_server.sandbox.strategy import Kept, Mount, MountStrategy
from lsp_server.sandbox.view_after import ViewAfter
from lsp_server.sandbox.watch import FreeSpace

_LOANS: dict[str, Loan] = {"overlay": "mount", "copy": "mount", "seatbelt": "link", "none": "omit"}


class MountedFolder:
    def __init__(self, folder: Path, spare: SpareCopies, *, is_git_folder: bool = False) -> None:
        self._folder, self._spare = folder, spare
        self._is_git_folder = is_git_folder
        self._stamps = Stamps()
        self._overlay = OverlayStrategy(folder, self._stamps)
        self._copy: CopyStrategy | None = None
        self._shown: tuple[Draft, MountStrategy, Layers] | None = None

    def copy_of(self, root: Path, backend: Backend) -> Path:
        return copy_of(root, self._folder, _LOANS[backend.name])

    def prepare(
        self, draft: Draft, backend: Backend, redirects: Redirects | None, kept: Kept, *, is_live: bool
    ) -> Mount:
        """What `is_live` changes while it is mounted, which an overlay's layers must not."""
        self._folder.mkdir(exist_ok=True)
        writable = kept != "refused"
        for artifacts in artifact_folders(draft):
            GitState(artifacts).follow()
        layers = Layers(draft, is_git_folder=self._is_git_folder)
        is_overlay = backend.name == "overlay" and not is_live
        strategy = self._overlay if is_overlay else self._copy_for(draft.root, _LOANS[backend.name], redirects)
        if self._copy and kept == "nothing" and not is_live:
            self._copy.unshare()
        if writable:
            layers.hold(self._stamps.altered)  # one that is back to the disk's version must not look old again
            layers.pin_open_files()
        self._stamps.begin(layers, is_worth_keeping=is_live or any(each.has_built for each in layers.artifacts))
        mount = strategy.prepare(layers, writable=writable)
        self._shown = (draft, strategy, layers) if writable else None
        self._stamps.wait()
        return mount

    def observe(self, ended: Callable[[], bool]) -> None:
        if self._shown:
            self._shown[1].observe(ended)

    def look(self, beside: ViewAfter | None = None) -> ViewAfter:
        assert self._shown
        _, strategy, layers = self._shown
        return ViewAfter(layers, strategy.writes(), beside)

    def finish(self, after: ViewAfter, room: FreeSpace | None, *, only_output: bool) -> Collected:
        """Without `room`, the writes are dropped."""
        assert self._shown
        (draft, strategy, layers), self._shown = self._shown, None
        collected, writes = Collected(), after.writes
        if room and isinstance(artifacts := draft.artifacts, ArtifactFolder):
            collector = Collector(draft, artifacts, strategy, after)
            collected = collector.collect_output() if only_output else collector.collect(room)
            GitState(artifacts).note([] if only_output else [*writes.files, *writes.removed], layers)
        for path in collected.changed:
            change = draft.changes.get(path)
            self._stamps.note_change(layers, path, change.new if change else None, writes.files.get(path))
        strategy.clear(writes)
        return collected

    def release(self, home: Path, *, must: bool) -> None:
        """Lets other agents have its copy."""
        if self._copy and self._spare.give(self._copy, home, must=must):
            self._copy = None

    def _copy_for(self, root: Path, loan: Loan, redirects: Redirects | None) -> CopyStrategy:
        if self._copy and (self._copy.root, self._copy.loan) != (root, loan):
            self._copy.close()
            self._copy = None
        self._copy = self._copy or self._spare.take(root, self._folder, loan)
        self._copy.stamps, self._copy.redirects = self._stamps, redirects
        return self._copy
