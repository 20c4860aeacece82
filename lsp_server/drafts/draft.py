"""An agent's private view: its own writes, over its parent's view. Creating one touches no file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from attrs import frozen

from lsp_server.drafts.files import File, read_file
from lsp_server.drafts.merge import merge
from lsp_server.drafts.scope import Scope
from lsp_server.drafts.view import View, link_on_disk


@frozen
class Change:
    base: File | None
    new: File | None
    base_unknown: bool = False  # the file changed on disk while a command rewrote it: a conflict, never a guess


class Artifacts(Protocol):
    """Ignored files that commands wrote or removed. They stay in the sandbox's folder and are never proposed."""

    def locate(self, path: str) -> Path | None:
        """Where this file or folder really is, if a command wrote it."""

    def hides(self, path: str) -> bool: ...

    def drop(self, path: str) -> None:
        """Forgets what a command wrote there."""


class StaleWrite(Exception):
    """The file has changed since the agent read it, in the very lines that it would rewrite."""


class Draft:
    """One task at a time changes it. Others may read it, since a change replaces the whole mapping."""

    def __init__(self, parent: View, scope: Scope) -> None:
        self.parent = parent
        self.scope = scope
        self.changes: Mapping[str, Change] = {}
        self.seen: dict[str, File | None] = {}  # each file as the agent believes it to be
        self.artifacts: Artifacts | None = None
        self.left_out: Mapping[str, str] = {}  # paths whose change by a command cannot land, each with the reason

    @property
    def root(self) -> Path:
        return self.parent.root

    def read(self, path: str) -> File | None:
        if (change := self.changes.get(path)) is not None:
            return change.new
        if self.artifacts and (real := self.artifacts.locate(path)):
            return read_file(real)
        return None if self.artifacts and self.artifacts.hides(path) else self.parent.read(path)

    def link_target(self, path: str) -> str | None:
        if (change := self.changes.get(path)) is not None:
            return os.fsdecode(change.new.data) if change.new and change.new.is_link else None
        if self.artifacts and (real := self.artifacts.locate(path)):
            return link_on_disk(real)
        return None if self.artifacts and self.artifacts.hides(path) else self.parent.link_target(path)

    def overlay(self) -> dict[str, File | None]:
        return self.parent.overlay() | {path: change.new for path, change in self.changes.items()}

    def saw(self, path: str, file: File | None, *, whole: bool = True) -> None:
        """Notes a read. After a glimpse of a part, the agent still believes in the rest of what it read before."""
        if whole or path not in self.seen:
            self.seen[path] = file

    def change(self, path: str, before: File | None, after: File | None, *, base_unknown: bool = False) -> None:
        """Records an edit, or a command's write, that was made to `before` as this draft showed it."""
        self.change_many({path: Change(before, after, base_unknown)})

    def change_many(self, made: Mapping[str, Change]) -> None:
        changes = dict(self.changes)
        for path, step in made.items():
            if path in self.seen and (believed := _merged(step.base, step.new, self.seen[path])):
                self.seen[path] = believed
            else:
                self.seen[path] = step.new
            earlier = changes.pop(path, None)
            base = earlier.base if earlier else step.base
            if not earlier and self.artifacts and (self.artifacts.locate(path) or self.artifacts.hides(path)):
                base = self.parent.read(path)  # the user never had what a command left there
                self.artifacts.drop(path)  # or it would show again where this change cancels out
            unknown = step.base_unknown or bool(earlier and earlier.base_unknown)
            if base != step.new or unknown:
                changes[path] = Change(base, step.new, unknown)
        self.changes = changes

    def overwrite(self, path: str, file: File | None) -> None:
        """Records a whole-file write or a deletion, against the version that the agent last saw."""
        current = self.read(path)
        believed = self.seen.get(path, current)
        if believed == current:
            self.change(path, current, file)
        elif merged := _merged(believed, file, current):
            self.change(path, current, merged)
        elif path in self.changes:
            raise StaleWrite(path)
        else:
            self.change(path, believed, file)  # so the proposal shows the conflict
        self.seen[path] = file


def _merged(base: File | None, changed: File | None, current: File | None) -> File | None:
    if base is None or changed is None or current is None or not (base.is_text and changed.is_text and current.is_text):
        return None
    text = merge(base.text, changed.text, current.text)
    return None if text is None else current.with_text(text)
