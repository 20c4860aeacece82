"""What keeps a command's change from landing, apart from its size, and for how long. Every call may block."""

from collections.abc import Collection, Mapping
from pathlib import Path

from lsp_server.drafts import checkout, git
from lsp_server.sandbox import disk, reasons
from lsp_server.sandbox.artifacts import ArtifactFolder
from lsp_server.sandbox.submodules import Submodules
from lsp_server.sandbox.view_after import ViewAfter


class Obstacles:
    """`work` has each file that the command wrote, and None for each that it deleted, without its output."""

    def __init__(self, after: ViewAfter, work: Mapping[str, Path | None], earlier: Mapping[str, str]) -> None:
        self.held_back: dict[str, str | None] = {}  # without a reason: what git put there, which is nobody's work
        self.submodules: dict[str, str] = {}
        self._after = after
        self._repositories: dict[str, git.Repository | None] = {}
        apart = [f"{folder}/.git" for folder, reason in earlier.items() if reason in reasons.OF_SUBMODULES]
        if after.layers.is_git_folder or not (after.written or after.writes.removed or apart):
            return
        submodules = Submodules(after.root, after.read_text, after.written, [*work, *apart])
        self.submodules = {folder: reason for folder, reason in submodules.apart.items() if reason}
        for path in work.keys() - after.layers.proposed:
            if (folder := submodules.around(path)) is not None:
                self.held_back[path] = submodules.reason(folder, path)
            elif path == ".gitmodules" and set(self.submodules.values()) - {reasons.SUBMODULE_MOVED}:
                self.held_back[path] = reasons.SUBMODULE_LIST
            elif work[path]:
                self._check_write(path)
            else:
                self._check_deletion(path)

    def _repository(self, path: str) -> git.Repository | None:
        """Only one that leaves some of its files out."""
        folder = path.rpartition("/")[0]
        if folder not in self._repositories:
            found = git.repository(self._after.root / folder)
            is_partial = found and (
                self._is_made_sparse(found) or checkout.is_sparse(found) or checkout.has_submodules(found)
            )
            self._repositories[folder] = found if is_partial else None
        return self._repositories[folder]

    def _is_made_sparse(self, found: git.Repository) -> bool:
        return found.git_dir / "info" / "sparse-checkout" in self._after.written

    def _check_write(self, path: str) -> None:
        real = self._after.root / path
        if (found := self._repository(path)) and (why := checkout.why_absent(real)):
            _, name = checkout.index(found).skipped.get(real.relative_to(found.top).as_posix(), (0, ""))
            self.held_back[path] = None if name and self._is_checked_out(path, name) else why

    def _is_checked_out(self, path: str, name: str) -> bool:
        try:
            data = file.data if (file := self._after.read(path)) else b""
        except OSError:
            return False
        return name in (checkout.blob_name(data), checkout.blob_name(data.replace(b"\r\n", b"\n")))

    def _check_deletion(self, path: str) -> None:
        if (found := self._repository(path)) and self._is_made_sparse(found):
            self.held_back[path] = reasons.SPARSE_CHANGED
        elif self._after.writes.too_deep:
            self.held_back[path] = reasons.MAY_BE_MOVED


def still_left_out(
    earlier: Mapping[str, str], artifacts: ArtifactFolder, after: ViewAfter, changed: Collection[str]
) -> dict[str, str]:
    """Of the earlier entries, once the command's writes have joined the draft. Submodules are looked at anew."""
    if not earlier:
        return {}
    redone = {each for path in (*changed, *after.writes.removed) for each in (path, *disk.folders_above(path), ".")}

    def holds(path: str, reason: str) -> bool:
        if reason == reasons.DISK_FULL:
            return path not in redone
        if reason == reasons.TOO_DEEP:
            return not after.is_removed(path)
        if reason in reasons.OF_ARTIFACTS:
            return not all(map(after.outputs.has, artifacts.files("" if path == "." else path)))
        return reason not in reasons.OF_SUBMODULES

    return {path: reason for path, reason in earlier.items() if holds(path, reason)}
