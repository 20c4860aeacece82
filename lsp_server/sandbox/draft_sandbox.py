"""One agent's folder: its artifacts, its /tmp, and the stages that show its draft. Its methods block."""

from pathlib import Path

import anyio
from attrs import evolve

from lsp_server.drafts import git
from lsp_server.drafts.buffers import Buffers
from lsp_server.drafts.draft import Draft
from lsp_server.drafts.scope import Scope
from lsp_server.drafts.view import UserView, View
from lsp_server.sandbox import surroundings
from lsp_server.sandbox.artifacts import ArtifactFolder
from lsp_server.sandbox.backends import Backend
from lsp_server.sandbox.collect import Collected
from lsp_server.sandbox.folders import Folders
from lsp_server.sandbox.layers import artifact_folders, buffers_of
from lsp_server.sandbox.mounted_folder import MountedFolder
from lsp_server.sandbox.policy import SandboxPolicy
from lsp_server.sandbox.process import SandboxError
from lsp_server.sandbox.redirects import Redirects
from lsp_server.sandbox.strategy import Mount
from lsp_server.sandbox.watch import Watch


class DraftSandbox:
    """Git's folder, where it lies outside the workspace, is staged like a second workspace that is all ignored."""

    def __init__(self, folder: Path, folders: Folders, draft: Draft) -> None:
        self.folder = folder
        self.temporary = folder / "tmp"
        self.artifacts = ArtifactFolder(folder, draft)
        self.in_use = anyio.Lock()
        self._folders = folders
        self._claimed = False
        self._workspace = MountedFolder(folder)
        self._git = MountedFolder(folder / "git", is_git_folder=True)
        self._has_git = False
        self._watch: Watch | None = None

    def claim(self) -> None:
        if not (self._claimed and self.temporary.is_dir()):  # anyone may empty a cache
            self._folders.claim(self.folder)
            self.artifacts.refresh()
            self._claimed = True

    def prepare(self, draft: Draft, backend: Backend, policy: SandboxPolicy, *, writable: bool) -> Mount:
        root = draft.root
        rest = [place for place in surroundings.rest_of_repository(root) if not _hides(policy, place)]
        git_draft, redirects = _git_draft(draft, backend, policy), None
        if not backend.mounts:
            copies = {root: self._workspace.copy_of(root, backend)}
            copies |= {git_draft.root: self._git.copy_of(git_draft.root, backend)} if git_draft else {}
            redirects = Redirects(copies, rest, self.folder / "not-in-the-draft")
        mount = self._workspace.prepare(draft, backend, redirects, writable=writable)
        self._has_git = git_draft is not None
        git_mount = self._git.prepare(git_draft, backend, redirects, writable=writable) if git_draft else None
        unsaved = (
            surroundings.unsaved_beside(root, buffers_of(draft), self.folder / "unsaved") if backend.mounts else {}
        )
        unsaved = {path: file for path, file in unsaved.items() if not _hides(policy, path)}
        return evolve(mount, git=git_mount, rest=rest, unsaved=unsaved)

    def was_git_reset(self) -> bool:
        """Since this was last asked."""
        folders = [self.artifacts, *filter(None, [self.artifacts.git])]
        was_reset = any(folder.was_reset for folder in folders)
        for folder in folders:
            folder.was_reset = False
        return was_reset

    def watch(self) -> None:
        """Does not block. Call it as a command whose writes are to be kept starts."""
        self._watch = Watch(self.folder, self._workspace.observe)

    def finish(self, output: str) -> Collected:
        watch, self._watch = self._watch, None
        try:
            room = watch.end(output) if watch else None
            beside = self._git.look() if self._has_git else None
            collected = self._workspace.finish(self._workspace.look(beside), room)
            if beside:
                self._git.finish(beside, None if collected.ran_out_of_room else room)
        except OSError as error:
            raise SandboxError(f"Not all that the command wrote could be kept: {error}") from error
        return collected


def _hides(policy: SandboxPolicy, path: Path) -> bool:
    return any(map(path.is_relative_to, policy.hidden))


def _git_draft(draft: Draft, backend: Backend, policy: SandboxPolicy) -> Draft | None:
    """Otherwise git's folder is read-only, or for a copy with a path of its own, out of sight."""
    folder = surroundings.git_folder_outside(draft.root)
    if not folder or _hides(policy, folder) or not (backend.mounts or git.repository_at(draft.root)):
        return None
    if backend.name == "overlay" and folder.stat().st_dev != draft.root.stat().st_dev:
        return None  # the probe has not tried an overlay on that disk
    view: View = UserView(folder, Buffers())
    for artifacts in artifact_folders(draft):
        view = Draft(view, Scope())
        view.artifacts = artifacts.of_git_folder(view)
    return view if isinstance(view, Draft) else None
