"""One agent's folder: its artifacts, its /tmp, its caches, and what shows its draft. Its methods block."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

import anyio
from attrs import evolve

from lsp_server.drafts import git
from lsp_server.drafts.buffers import Buffers
from lsp_server.drafts.draft import Draft
from lsp_server.drafts.scope import Scope
from lsp_server.drafts.view import UserView, View
from lsp_server.sandbox import disk, surroundings
from lsp_server.sandbox.artifacts import ArtifactFolder
from lsp_server.sandbox.backends import Backend
from lsp_server.sandbox.caches import CacheViews
from lsp_server.sandbox.collect import Collected
from lsp_server.sandbox.folders import Folders
from lsp_server.sandbox.layers import artifact_folders, buffers_of
from lsp_server.sandbox.mounted_folder import MountedFolder
from lsp_server.sandbox.policy import TMP, SandboxPolicy
from lsp_server.sandbox.process import SandboxError
from lsp_server.sandbox.redirects import Redirects
from lsp_server.sandbox.spare_copies import SpareCopies
from lsp_server.sandbox.strategy import Kept, Mount
from lsp_server.sandbox.watch import Watch


class DraftSandbox:
    """Git's folder, where it lies outside the workspace, is shown like a second workspace that is all ignored."""

    def __init__(self, folder: Path, folders: Folders, spare: SpareCopies, draft: Draft) -> None:
        self.folder = folder
        self.artifacts = ArtifactFolder(folder, draft)
        self.caches = CacheViews(folder / "caches", self._outside_caches)
        self.in_use = anyio.Lock()
        self.is_open = False  # for a run of its agent
        self._folders = folders
        self.is_claimed = False
        self._workspace = MountedFolder(folder, spare)
        self._git = MountedFolder(folder / "git", spare, is_git_folder=True)
        self._has_git = False
        self._kept: Kept = "refused"  # of the mount that is not finished yet
        self._redirects: Redirects | None = None
        self._watch: Watch | None = None
        self._short_temporary: Path | None = None

    def claim(self) -> None:
        if not (self.is_claimed and (self.folder / "tmp").is_dir()):  # anyone may empty a cache
            self._folders.claim(self.folder)
            self.artifacts.refresh()
            self.is_claimed = True

    def temporary(self, backend: Backend) -> Path:
        """Where it cannot be mounted at /tmp, its own path must be short enough to hold a socket."""
        if backend.mounts:
            return self.folder / "tmp"
        if not (self._short_temporary and disk.is_folder(self._short_temporary)):
            shared = TMP if os.access(TMP, os.W_OK) else None
            self._short_temporary = Path(tempfile.mkdtemp(prefix="subagent-", dir=shared)).resolve()
        return self._short_temporary

    def prepare(self, draft: Draft, backend: Backend, policy: SandboxPolicy, kept: Kept, *, is_live: bool) -> Mount:
        root = draft.root
        rest = [place for place in surroundings.rest_of_repository(root) if not _hides(policy, place)]
        git_draft, redirects = _git_draft(draft, backend, policy), None
        if not backend.mounts:
            copies = {root: self._workspace.copy_of(root, backend)}
            copies |= {git_draft.root: self._git.copy_of(git_draft.root, backend)} if git_draft else {}
            redirects = Redirects(copies, rest, self.folder / "not-in-the-draft", self.caches.pnpm_store)
        mount = self._workspace.prepare(draft, backend, redirects, kept, is_live=is_live)
        git_mount = self._git.prepare(git_draft, backend, redirects, kept, is_live=is_live) if git_draft else None
        unsaved = (
            surroundings.unsaved_beside(root, buffers_of(draft), self.folder / "unsaved") if backend.mounts else {}
        )
        unsaved = {path: file for path, file in unsaved.items() if not _hides(policy, path)}
        self._has_git, self._kept, self._redirects = git_draft is not None, kept, redirects
        self._watch = Watch(self.folder, self._workspace.observe) if kept in ("all", "output") else None
        return evolve(mount, git=git_mount, rest=rest, unsaved=unsaved)

    def redirected(self, variables: Mapping[str, str], root: Path, backend: Backend) -> Mapping[str, str]:
        return self._redirects.environment(variables, root, self.temporary(backend)) if self._redirects else variables

    def was_git_reset(self) -> bool:
        """Since this was last asked."""
        folders = [self.artifacts, *filter(None, [self.artifacts.git])]
        was_reset = any(folder.was_reset for folder in folders)
        for folder in folders:
            folder.was_reset = False
        return was_reset

    def finish(self, output: str) -> Collected:
        """Takes what was written since `prepare`, once."""
        (watch, self._watch), (kept, self._kept) = (self._watch, None), (self._kept, "refused")
        if kept == "refused":
            return Collected()
        try:
            room, only_output = watch.end(output) if watch else None, kept == "output"
            beside = self._git.look() if self._has_git else None
            collected = self._workspace.finish(self._workspace.look(beside), room, only_output=only_output)
            if beside:
                room = None if collected.ran_out_of_room or only_output else room
                if self._git.finish(beside, room, only_output=False).changed_refs:
                    collected = evolve(collected, changed_refs=True)
        except OSError as error:
            raise SandboxError(f"Not all that the command wrote could be kept: {error}") from error
        return collected

    def rest(self) -> None:
        """Between commands, a copy that holds little of this agent's own may serve another."""
        if not self.artifacts.has_files:
            for each in (self._workspace, self._git):
                each.release(self.folder.parent, must=False)

    def close(self) -> None:
        """At the end of a run. The artifacts stay for a follow-up."""
        for each in (self._workspace, self._git):
            each.release(self.folder.parent, must=True)
        if self._short_temporary:
            disk.remove(self._short_temporary)

    def _outside_caches(self) -> Path:
        if not (folder := self._folders.outside_caches(self.folder)).is_dir():
            self._folders.claim(folder)
        return folder / "caches"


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
