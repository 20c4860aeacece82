"""Where a model's path leads, and whether the agent may read or change what is there."""

import os
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from lsp_server.config.folders import UserDirs
from lsp_server.drafts.checkout import why_absent
from lsp_server.drafts.files import File
from lsp_server.drafts.secrets import is_guarded
from lsp_server.drafts.view import relative, resolve
from lsp_server.protocol import limits
from lsp_server.protocol.text import readable
from lsp_server.tools.tool import ToolContext, ToolError, is_unguarded
from lsp_server.tools.walk import DraftTree, Kind, join, kind_on_disk, view_beside

_PATH_BYTES, _NAME_BYTES = 4096, 255


class ResolvedPath(NamedTuple):
    real: Path
    inside: str | None  # relative to the workspace folder, if it is there

    def __str__(self) -> str:
        return str(self.real) if self.inside is None else self.inside or "."


class NeedsConsent(Exception):
    """The call is made again once the user has agreed."""

    def __init__(self, place: ResolvedPath) -> None:
        self.place = place


class Access:
    """One attempt at one call."""

    def __init__(self, context: ToolContext, consented: frozenset[Path]) -> None:
        self.draft = context.draft
        self.environ = context.environ
        self.result_limit = context.result_limit
        self._context = context
        self._consented = consented

    @cached_property
    def tree(self) -> DraftTree:
        return DraftTree(self.draft)

    def place(self, real: Path) -> ResolvedPath:
        return ResolvedPath(real, relative(self.draft, real))

    def kind(self, place: ResolvedPath) -> Kind | None:
        if place.inside is not None:
            return self.tree.kind(place.inside)
        return kind_on_disk(place.real) or (
            "file" if view_beside(self.draft, place.real.parent).read(place.real.name) else None
        )

    def is_guarded(self, place: ResolvedPath) -> bool:
        return is_guarded(str(place.real), self.environ)

    def locate(self, given: str, *, follow_last: bool = True) -> ResolvedPath:
        return self.place(resolve(self.draft, self._spelled_out(given), follow_last=follow_last))

    def to_read(self, given: str) -> ResolvedPath:
        """A link counts as a secret by its own name as well as by its target's."""
        place, as_named = self.locate(given), os.path.normpath(self.draft.root / self._spelled_out(given))
        if self.is_guarded(place) or is_guarded(as_named, self.environ):
            self._need_consent(place)
        return place

    def to_change(self, given: str, *, follow_last: bool = True) -> tuple[ResolvedPath, str]:
        """The place, and its path in the draft."""
        place = self.locate(given, follow_last=follow_last)
        if place.inside is None or (place.inside and not self.draft.scope.allows(place.inside)):
            raise ToolError(f"Denied: {place} is outside your scope. {self.scope_note}")
        kind = self.kind(place)
        if kind == "folder" or given.endswith("/"):
            raise ToolError(f"{given} names a folder. Name one file.")
        if kind == "special":
            raise self.not_a_file(place)
        if place.inside not in self.tree.overlay and (why := why_absent(place.real)):
            raise ToolError(
                f"{place} is {why}, so a change there cannot land. If the task needs one, say so in your answer."
            )
        return place, place.inside

    @property
    def scope_note(self) -> str:
        scopes, scope = [", ".join(self.draft.scope.globs) or "empty"], self.draft.scope.parent
        while scope:
            scopes.append(", ".join(scope.globs) or "empty")
            scope = scope.parent
        return (
            f"Your scope is {', within '.join(scopes)}; it never holds .git, nor agents' settings unless it names them."
            " If the task needs more, say so in your answer."
        )

    def not_a_file(self, place: ResolvedPath) -> ToolError:
        kind = self.kind(place)
        if kind == "folder":
            return ToolError(f"{place} is a folder. Use list_directory.")
        return ToolError(f"{place} is a device, pipe or socket, not a file.") if kind else self.missing(place)

    def missing(self, place: ResolvedPath) -> ToolError:
        if why := why_absent(place.real):
            return ToolError(f"{place} is {why}.")
        hint = "Find it with glob or list_directory."
        if place.inside:
            folder, _, name = place.inside.rpartition("/")
            if near := get_close_matches(name, list(self.tree.entries(folder))[:2000]):
                hint = f"Did you mean {' or '.join(join(folder, each) for each in near)}?"
        return ToolError(f"{place} does not exist. {hint}")

    def _spelled_out(self, given: str) -> str:
        parts = readable(given).encode().split(b"/")
        if readable(given) != given or len(b"/".join(parts)) > _PATH_BYTES or max(map(len, parts)) > _NAME_BYTES:
            raise ToolError(
                f"That path is not valid, or is past the limit of {_NAME_BYTES} bytes a name or {_PATH_BYTES} in all."
            )
        return f"{UserDirs.of(self.environ).user}{given[1:]}" if parts[0] == b"~" else given

    def _need_consent(self, place: ResolvedPath) -> None:
        allowed = is_unguarded(self._context.settings) or place.real in self._consented
        if not (allowed or (place.inside and self.kind(place) is None and not why_absent(place.real))):
            raise NeedsConsent(place)


def check_size(size: int) -> None:
    if size > limits.FILE_BYTES:
        raise ToolError(f"The result would be past the limit of {limits.FILE_BYTES // limits.MIB} MiB a file.")


def checked(file: File) -> File:
    check_size(len(file.data))
    return file
