"""What belongs to one connection, and reaches no other's agents."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal
from weakref import WeakKeyDictionary

from lsp_server.config.folders import UserDirs
from lsp_server.models.pool import ModelPool
from lsp_server.protocol.codec import merged
from lsp_server.protocol.types import Event, FileProblems
from lsp_server.protocol.visible import one_line
from lsp_server.roles.catalog import RoleCatalog
from lsp_server.state.editor import Editor
from lsp_server.state.settings import LivePermissions, SettingsResolver
from lsp_server.state.workspace import Workspace
from lsp_server.store.owners import Owners

log = logging.getLogger(__name__)

# "waived" is for a client whose agents cannot write: nobody is asked, and nothing counts as approved later.
ScopeApproval = Literal["asked", "given", "waived"]

_FILES_TOLD = 5  # each is a message of its own in the editor


class Client:
    """An editor, a script or a command: its buffers, settings, environment, permissions and subscriptions."""

    def __init__(
        self,
        editor: Editor,
        workspace: Workspace,
        environ: Mapping[str, str],
        owners: Owners,
        attached: Collection["Client"],
    ) -> None:
        self.attached = attached  # to its core, itself included
        self.has_left = False
        self.is_editor = False  # it stays, and tells of typing
        self.editor = editor
        self.workspace = workspace
        self.environ = environ
        self.owners = owners  # under its own name, which tells others that its buffers are still there
        self.dirs = UserDirs.of(environ)
        self.models = ModelPool(environ)
        self.permissions = LivePermissions()
        self.settings = SettingsResolver(environ, self.permissions, self._tell_of_faults)
        self.overrides: Mapping[str, Any] = {}
        self.scope_approval: ScopeApproval = "asked"
        self.followed: dict[str, int] = {}  # the last `seq` that it has of each transcript
        self.follows_its_trees = False
        self.followed_trees: set[str] = set()  # other clients', with the agents that they may yet start
        self._resolvers = WeakKeyDictionary[SettingsResolver, Mapping[str, Any]]({self.settings: {}})
        self._told: set[object] = set()

    @property
    def id(self) -> str:
        return self.owners.me

    @property
    def folders(self) -> list[Path]:
        return list(self.workspace.folders)

    def unsaved_elsewhere(self, folder: Path, path: str) -> str | None:
        """The name of another client that holds unsaved text of this file. Blocks."""
        for other in list(self.attached):
            view = other.workspace.view(folder)
            if other is not self and folder / path in view.buffers.open and view.is_unsaved(path):
                return other.editor.capabilities.name
        return None

    def configure(self, overrides: Mapping[str, Any]) -> None:
        self.overrides = overrides
        for resolver, kept in self._resolvers.items():
            resolver.configuration.set_overrides(merged(kept, overrides))

    def settings_over(self, kept: Mapping[str, Any]) -> SettingsResolver:
        """For a tree that began with other overrides. This client's own go on top."""
        if known := next((resolver for resolver, under in self._resolvers.items() if under == kept), None):
            return known
        resolver = SettingsResolver(self.environ, self.permissions, self._tell_of_faults)
        resolver.configuration.set_overrides(merged(kept, self.overrides))
        self._resolvers[resolver] = kept
        return resolver

    async def reload_settings(self) -> None:
        for resolver in list(self._resolvers):
            for folder in self.folders if resolver is self.settings else list(resolver.catalogs):
                await resolver.load(folder)

    def forward(self, event: Event, *, is_of_its_trees: bool = False) -> None:
        """An event out of turn is left for whoever next reads the store."""
        if is_of_its_trees or self.followed.get(event.agent_id) == event.seq - 1:
            self.followed[event.agent_id] = event.seq
            self.editor.event(event)

    @contextmanager
    def reporting(self, what: str) -> Iterator[None]:
        """For work that no request waits for. It goes on after an error of ours, but never in silence."""
        try:
            yield
        except Exception as error:
            log.exception("%s failed", what)
            if what not in self._told:
                self._told.add(what)
                self.editor.tell(f"{what} failed with an internal error, which the log shows in full: {error!r:.200}")

    def _tell_of_faults(self, catalog: RoleCatalog) -> None:
        new: list[FileProblems] = [
            each for each in (*catalog.loaded.problems, *catalog.problems) if each not in self._told
        ]
        self._told.update(new)
        for each in new[:_FILES_TOLD]:
            self.editor.tell(f"{one_line(each.path, 300)}: {one_line('; '.join(each.messages), 2000)}")
        if more := new[_FILES_TOLD:]:
            self.editor.tell(f"{len(more)} more role or config files have faults. `subagent-lsp roles` lists them.")
