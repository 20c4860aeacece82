"""Where a model's path leads, and whether the agent may read or change what is there."""

import os
import stat
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from lsp_server.config.folders import UserDirs
from lsp_server.config.rules import Rule, Subject, restriction
from lsp_server.drafts.checkout import why_absent
from lsp_server.drafts.files import PLAIN_MODE, File
from lsp_server.drafts.secrets import is_guarded
from lsp_server.drafts.view import relative, resolve
from lsp_server.protocol import limits
from lsp_server.protocol.text import readable
from lsp_server.sandbox.policy import TMP
from lsp_server.tools.tool import ToolContext, ToolError, is_unguarded
from lsp_server.tools.walk import DraftTree, Kind, join, kind_on_disk, view_beside

_PATH_BYTES, _NAME_BYTES = 4096, 255


class ResolvedPath(NamedTuple):
    real: Path
    inside: str | None  # relative to the workspace folder, if it is there
    in_tmp: Path | None = None  # its path for commands, if it lies in the agent's own /tmp

    def __str__(self) -> str:
        return str(self.in_tmp or self.real) if self.inside is None else self.inside or "."


class NeedsConsent(Exception):
    """The call is made again once the user has agreed."""

    def __init__(self, place: ResolvedPath, rule: Rule | None = None) -> None:
        self.place, self.rule = place, rule


class NeedsTemporary(Exception):
    """The call is made again once the agent's /tmp is known, which takes the sandbox's probe."""


class Access:
    """One attempt at one call."""

    def __init__(self, context: ToolContext, consented: frozenset[Path], temporary: Path | None = None) -> None:
        self.draft = context.draft
        self.environ = context.environ
        self.result_limit = context.result_limit
        self.attach = context.attach
        self._context = context
        self._consented = consented
        self._temporary = temporary

    @cached_property
    def tree(self) -> DraftTree:
        return DraftTree(self.draft)

    def place(self, real: Path) -> ResolvedPath:
        if self._temporary and real.is_relative_to(self._temporary) and not real.is_relative_to(self.draft.root):
            return ResolvedPath(real, None, TMP / real.relative_to(self._temporary))
        return ResolvedPath(real, relative(self.draft, real))

    def kind(self, place: ResolvedPath) -> Kind | None:
        if place.inside is not None:
            return self.tree.kind(place.inside)
        return kind_on_disk(place.real) or (
            "file" if view_beside(self.draft, place.real.parent).read(place.real.name) else None
        )

    def is_guarded(self, place: ResolvedPath) -> bool:
        return is_guarded(str(place.in_tmp or place.real), self.environ) or bool(self.rule("read", place))

    def rule(self, about: Subject, place: ResolvedPath) -> Rule | None:
        return None if place.in_tmp else restriction(self._context.settings.rules, about, place.real.as_posix())

    def _obey(self, about: Subject, place: ResolvedPath) -> None:
        if (rule := self.rule(about, place)) and rule.decision == "forbidden":
            raise ToolError(f"Denied: {place} is barred by {rule.cited}. Do not try to get around that.")
        if rule and place.real not in self._consented:
            raise NeedsConsent(place, rule)

    def locate(self, given: str, *, follow_last: bool = True) -> ResolvedPath:
        """What commands left in /tmp comes before the user's file of that name."""
        if (own := self._in_tmp(given)) and os.path.lexists(own):
            given = str(own)
        return self.place(resolve(self.draft, self._spelled_out(given), follow_last=follow_last))

    def scratch_file(self, given: str) -> Path | None:
        """Where to write a file in /tmp, which is in no proposal and needs no scope."""
        if not (own := self._in_tmp(given)) or not self._temporary or own == self._temporary:
            return None
        if self._temporary == TMP.resolve() and os.path.lexists(own) and own not in self._context.scratch_files:
            raise ToolError(f"/tmp is shared here, and {given} is not one that write_file made. Choose a new name.")
        if own.resolve() != own or own.is_dir():
            raise ToolError(f"{given} is a folder, or leads through a link. Name a plain file.")
        self._context.scratch_files.add(own)
        return own

    def _in_tmp(self, given: str) -> Path | None:
        path = Path(os.path.normpath(self._spelled_out(given)))
        theirs = (self.draft.root, UserDirs.of(self.environ).user) if path.is_relative_to(TMP) else None
        if not theirs or any(map(Path(os.path.realpath(path)).is_relative_to, theirs)):
            return None
        if not self._temporary:
            raise NeedsTemporary
        return self._temporary / path.relative_to(TMP)

    def to_read(self, given: str) -> ResolvedPath:
        """A link counts as a secret by its own name as well as by its target's."""
        place, as_named = self.locate(given), os.path.normpath(self.draft.root / self._spelled_out(given))
        self._obey("read", place)
        if is_guarded(str(place.in_tmp or place.real), self.environ) or is_guarded(as_named, self.environ):
            self._need_consent(place)
        return place

    def to_change(self, given: str, *, follow_last: bool = True) -> tuple[ResolvedPath, str]:
        """The place, and its path in the draft."""
        place = self.locate(given, follow_last=follow_last)
        if place.inside and self.draft.scope.has(place.inside):
            self._obey("edit", place)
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
        how = "say so in your answer" if self._context.settings.why_nobody_is_asked else "give ask_user that `scope`"
        return (
            f"Your scope is {', within '.join(scopes)}; it never holds .git, nor agents' settings unless it names them."
            f" If the task needs more, {how}."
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


def write_scratch(place: Path, data: bytes) -> None:
    """Into a new file, since a command may have left a pipe or a hard link there."""
    check_size(len(data))
    place.parent.mkdir(parents=True, exist_ok=True)
    mode = place.stat().st_mode if place.is_file() else PLAIN_MODE
    place.unlink(missing_ok=True)
    with place.open("xb") as file:
        file.write(data)
    place.chmod(stat.S_IMODE(mode))
