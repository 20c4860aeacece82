"""A patch is one hunk's change together with its base, so it can be placed on any later version of its file."""

import stat
from collections.abc import Sequence

from attrs import frozen

from lsp_server.drafts.draft import Change
from lsp_server.drafts.edits import Edit, apply_edits, edits_between
from lsp_server.drafts.files import File
from lsp_server.protocol.text import readable, split_lines


@frozen
class LinePatch:
    base: File
    edit: Edit
    old: tuple[str, ...]  # the lines of `base` that the edit replaces


@frozen
class FilePatch:
    """What has no lines to merge: a creation, a deletion, a binary file, a link."""

    before: File | None
    after: File | None
    base_unknown: bool = False


@frozen
class ModePatch:
    before: int
    after: int

    @property
    def modes(self) -> tuple[int, int]:
        return self.before, self.after


@frozen
class RenamePatch:
    """Moves the file with whatever it holds by then. Changes to its text are patches of their own."""

    old: str
    new: str
    base: File  # to know it by, once it has moved


Patch = LinePatch | FilePatch | ModePatch | RenamePatch


def patches_of(change: Change) -> list[Patch]:
    base, new = change.base, change.new
    if base and new and base.data == new.data and not (base.is_link or new.is_link):
        return [ModePatch(base.mode, new.mode)] if base.mode != new.mode else []
    # A conversion to another encoding is whole or nothing.
    if not (base and new and base.is_text and new.is_text and (base.bom, base.is_utf8) == (new.bom, new.is_utf8)):
        return [FilePatch(base, new)]
    lines = split_lines(base.text)
    edits = edits_between(base.text, new.text)
    patches: list[Patch] = [LinePatch(base, edit, tuple(lines[edit.start : edit.end])) for edit in edits]
    return patches + ([ModePatch(base.mode, new.mode)] if base.mode != new.mode else [])


def opposite(patch: LinePatch | FilePatch) -> Patch:
    if isinstance(patch, FilePatch):
        return FilePatch(patch.after, patch.before)
    text, [back] = apply_edits(patch.base.text, [patch.edit])
    return LinePatch(patch.base.with_text(text), back, patch.edit.lines)


def sides(patch: Patch) -> tuple[str, str]:
    """The old and the new text, for a person."""
    match patch:
        case LinePatch():
            return readable("".join(patch.old)), readable("".join(patch.edit.lines))
        case FilePatch():
            return shown(patch.before), shown(patch.after)
        case ModePatch():
            return f"mode {stat.S_IMODE(patch.before):o}\n", f"mode {stat.S_IMODE(patch.after):o}\n"
        case RenamePatch():
            return readable(f"{patch.old}\n"), readable(f"{patch.new}\n")


def shown(file: File | None) -> str:
    if file is None:
        return ""
    if file.is_link:
        return f"link to {readable(file.text)}\n"
    return readable(file.text) if file.is_text else f"binary, {len(file.data):,} bytes\n"


def identity(patch: Patch) -> object:
    """Equal for two patches that make the same change, wherever the lines have moved."""
    if isinstance(patch, RenamePatch):
        return patch.new
    return (patch.old, patch.edit.lines) if isinstance(patch, LinePatch) else patch


def line_counts(patches: Sequence[Patch]) -> tuple[int, int]:
    """Added and removed."""
    added = removed = 0
    for patch in patches:
        if isinstance(patch, LinePatch):
            added, removed = added + len(patch.edit.lines), removed + len(patch.old)
        elif isinstance(patch, FilePatch):
            added, removed = added + _line_count(patch.after), removed + _line_count(patch.before)
    return added, removed


def _line_count(file: File | None) -> int:
    return len(file.data.splitlines()) if file and file.is_text else 0
