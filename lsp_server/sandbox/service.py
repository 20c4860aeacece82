"""The sandbox as the rest of the server sees it."""

from collections.abc import Collection, Mapping
from pathlib import Path

from lsp_server.config.rules import Rule
from lsp_server.config.settings import Settings
from lsp_server.drafts.draft import Draft
from lsp_server.sandbox.backends import Backend, Backends
from lsp_server.sandbox.draft_sandbox import DraftSandbox
from lsp_server.sandbox.folders import Folders
from lsp_server.sandbox.mirror import Mirror
from lsp_server.sandbox.process import SandboxError
from lsp_server.sandbox.shell import CommandResult, Shell
from lsp_server.sandbox.spare_copies import SpareCopies

__all__ = ["Backend", "CommandResult", "Sandbox", "SandboxError", "Shell"]


class Sandbox:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._folders = Folders(environ)
        self._backends = Backends(environ, self._folders)
        self._spare = SpareCopies(self._folders)
        self._sandboxes: dict[str, DraftSandbox] = {}

    async def backend(self, settings: Settings, root: Path | None = None) -> Backend:
        """Probes at first use. A workspace may rule out an overlay that the machine has."""
        return await self._backends.choose(settings.sandbox_backend, root)

    def shell(self, draft: Draft, key: str, environ: Mapping[str, str]) -> Shell:
        """Touches no disk. The draft shows the artifacts kept under `key`, an earlier process's too."""
        if key not in self._sandboxes:
            self._sandboxes[key] = DraftSandbox(self._folders.of(key, draft.root), self._folders, self._spare, draft)
        sandbox = self._sandboxes[key]
        draft.artifacts, sandbox.artifacts.draft = sandbox.artifacts, draft
        return Shell(draft, sandbox, self._backends, environ)

    def mirror(self, root: Path, key: str, backend: Backend, rules: tuple[Rule, ...]) -> Mirror:
        return Mirror(root, self._folders, key, backend, rules)

    def discard(self, key: str) -> None:
        """Blocks."""
        if sandbox := self._sandboxes.pop(key, None):
            sandbox.close()
        self._folders.discard(key)
        if sandbox:
            sandbox.artifacts.refresh()

    def close(self) -> None:
        """Blocks. If the process ends first, the next one prunes the rest."""
        self._spare.trim(0)

    def leftovers(self, key: str) -> list[str]:
        """Blocks. What its commands made that does not land, and that a build may need."""
        sandbox = self._sandboxes.get(key)
        return [*sandbox.artifacts.ignored_tops(), *sorted(sandbox.caches.downloaded)] if sandbox else []

    @property
    def agents_at_work(self) -> int:
        return sum(sandbox.is_open for sandbox in self._sandboxes.values())

    def made_by(self, key: str) -> Mapping[str, str]:
        return self._sandboxes[key].artifacts.made_by

    def shell_beside(self, draft: Draft, key: str, environ: Mapping[str, str]) -> Shell:
        """Another draft, with this key's artifacts and caches. Keep none of its writes."""
        draft.artifacts = self._sandboxes[key].artifacts
        return Shell(draft, self._sandboxes[key], self._backends, environ)

    def prune(self, keep: Collection[str]) -> None:
        """Blocks. Removes the folders of all other keys, unless a live process uses them."""
        self._folders.prune({*keep, *self._sandboxes.copy()})
