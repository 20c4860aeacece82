"""An agent's private view: its own writes, over its parent's view. Creating one touches no file."""

import os
from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import Protocol

from attrs import frozen

from lsp_server.drafts.files import File, read_file
from lsp_server.drafts.scope import Scope
from lsp_server.drafts.view import UserView, View, link_on_disk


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

    def copy_of(self, path: str, file: File) -> str | None:
        """Where among them this deleted file has gone, if it has."""


class Draft:
    """One task at a time changes it. Others may read it, since a change replaces the whole mapping."""

    def __init__(self, parent: View, scope: Scope) -> None:
        self.parent = parent
        self.scope = scope
        self.changes: Mapping[str, Change] = {}
        self.seen: dict[str, File | None] = {}  # each file as the agent believes it to be
        self.rewritten: set[str] = set()  # written whole since the changes were last recorded, perhaps from memory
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

    def saw(self, path: str, file: File | None) -> None:
        """Notes that the model was shown all of it."""
        self.seen[path] = file

    def change(self, path: str, before: File | None, after: File | None, *, exact: bool = False) -> None:
        self.change_many({path: Change(before, after)}, exact=exact)

    def change_many(self, made: Mapping[str, Change], *, exact: bool = False) -> None:
        """Records writes over the files as this draft showed them. `exact` ones were surely made from that text."""
        changes = dict(self.changes)
        for path, step in made.items():
            earlier = changes.pop(path, None)
            base = earlier.base if earlier else step.base
            if not earlier and self.artifacts and (self.artifacts.locate(path) or self.artifacts.hides(path)):
                base = self.parent.read(path)  # the user never had what a command left there
                self.artifacts.drop(path)  # or it would show again where this change cancels out
            if base != step.new or step.base_unknown:
                changes[path] = Change(base, step.new, step.base_unknown)
        self.changes = changes
        if not self.left_out.keys().isdisjoint(made):
            self.left_out = {path: why for path, why in self.left_out.items() if path not in made}
        self.rewritten.update(() if exact else made)


def as_of_now(view: View) -> View:
    """Later typing does not reach it. Files that are not open still come from the disk."""
    if isinstance(view, Draft):
        draft = copy(view)
        draft.parent = as_of_now(view.parent)
        return draft
    assert isinstance(view, UserView)
    return UserView(view.root, copy(view.buffers))
