"""What lands when the user decides a conflict."""

from collections.abc import Sequence
from typing import Literal

from attrs import evolve

from lsp_server.drafts.edits import Edit
from lsp_server.drafts.file_merge import FileMerge
from lsp_server.drafts.files import File
from lsp_server.drafts.hunk_set import DraftHunk
from lsp_server.drafts.patches import FilePatch, LinePatch, Patch, RenamePatch, sides
from lsp_server.drafts.rebase import own_sides
from lsp_server.protocol.errors import InvalidState
from lsp_server.protocol.text import readable, split_lines, usual_line_end, with_line_ends

Side = Literal["theirs", "both"]


def resolution(
    now: FileMerge, group: Sequence[DraftHunk], entry: DraftHunk, choice: Side | None, text: str
) -> tuple[list[DraftHunk], Patch]:
    """The hunks that this decides, and their patch. `group` are the file's undecided hunks, as `now` placed them."""
    if now.obstacle or isinstance(entry.patch, RenamePatch):
        why = now.obstacle or now.rename_obstacle or "it is gone"
        raise InvalidState("notText", f"{entry.path} cannot be changed: {why}. Clear the way, or reject the hunk.")
    current, place = now.current, now.plan.placed[group.index(entry)].edit
    if choice is None and text == sides(entry.patch)[1] and not place:
        choice = "theirs"  # whose text alone cannot say that a file goes, or what else is in it
    if choice is None and current and not (current.is_utf8 or (current.is_text and text.isascii())):
        why = "it is not UTF-8, so only ASCII can go into it" if current.is_text else "it is not text"
        raise InvalidState("notText", f"{entry.path} cannot be edited: {why}.")
    if current and place:
        old = tuple(split_lines(current.text)[place.start : place.end])
        own = (
            with_line_ends(readable(text), usual_line_end(current.text) or "\n") if "\r" not in text else readable(text)
        )
        lines = {"theirs": place.lines, "both": old + place.lines, None: tuple(split_lines(own))}[choice]
        return [entry], LinePatch(current, Edit(place.start, place.end, _ended(lines, current)), old)
    # It conflicts with the file as a whole, and so may others of its hunks.
    pairs = zip(group, now.plan.placed, strict=True)
    whole = [e for e, placed in pairs if placed.fit == "conflict" and not isinstance(e.patch, RenamePatch)]
    theirs = own_sides([each.patch for each in whole])[-1][1]
    target = theirs if choice == "theirs" else _with_text(current, theirs, choice, text, entry.path)
    if target is None:
        whole = [each for each in group if not isinstance(each.patch, RenamePatch)]
    return whole, FilePatch(current, target)


def _with_text(current: File | None, theirs: File | None, choice: Side | None, text: str, path: str) -> File:
    if choice is None:
        return (current or evolve(theirs or File(b""), data=b"")).with_text(readable(text))
    if not (current and theirs and current.is_utf8 and theirs.is_utf8):
        raise InvalidState("notText", f"Both sides of {path} cannot be kept: one is deleted, or is not UTF-8 text.")
    return current.with_text("".join(_ended((*split_lines(current.text), *split_lines(theirs.text)), current)))


def _ended(lines: tuple[str, ...], file: File) -> tuple[str, ...]:
    """A last line that others now follow needs an end."""
    end = usual_line_end(file.text) or "\n"
    return (*(line if line[-1] in "\r\n" else line + end for line in lines[:-1]), *lines[-1:])
