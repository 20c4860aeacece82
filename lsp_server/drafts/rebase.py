"""Places patches on a file as it is now, and works out the result and the way back."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from attrs import evolve, frozen

from lsp_server.drafts.edits import Edit, apply_edits
from lsp_server.drafts.files import File
from lsp_server.drafts.git import is_mergeable
from lsp_server.drafts.merge import Fit, Placement, place_edits
from lsp_server.drafts.patches import FilePatch, LinePatch, ModePatch, Patch, RenamePatch, sides
from lsp_server.protocol.text import readable, split_lines, with_line_ends


class Where(NamedTuple):
    """Tells a file's language, and whether git allows merging it."""

    root: Path | None = None
    path: str = ""


_ANYWHERE = Where()


@frozen
class Placed:
    fit: Fit
    edit: Edit | None = None  # its lines in the current file; None for the file as a whole
    inverse: Patch | None = None  # None for a conflict
    old: tuple[str, ...] | None = None  # of a conflict: the base's version of its lines

    def sides(self, patch: Patch) -> tuple[str, str]:
        """The old and the new text, for a person. Those of a conflict are of all the lines that it covers."""
        if self.edit and self.old is not None:
            return readable("".join(self.old)), readable("".join(self.edit.lines))
        return sides(patch)


@frozen
class Plan:
    """`target` is the file with every patch that is no conflict."""

    placed: tuple[Placed, ...]
    target: File | None
    new_path: str | None = None

    @property
    def conflicts(self) -> bool:
        return any(each.fit == "conflict" for each in self.placed)


def plan(current: File | None, patches: Sequence[Patch], where: Where = _ANYWHERE) -> Plan:
    """A patch may build on another, as a follow-up's does, so what conflicts is tried again on the result."""
    placed, target = _place(current, patches, where)
    while target != current and (left := _to_try_again(patches, placed)):
        current = target
        again, target = _place(current, [patches[n] for n in left], where)
        for n, later in zip(left, again, strict=True):
            placed[n] = evolve(later, edit=placed[n].edit)
    pairs = zip(patches, placed, strict=True)
    moves = [patch.new for patch, each in pairs if isinstance(patch, RenamePatch) and each.fit == "clean"]
    return Plan(tuple(placed), target, moves[-1] if moves else None)


def _to_try_again(patches: Sequence[Patch], placed: Sequence[Placed]) -> list[int]:
    """Not those whose fellows of the same base have landed: they were judged together, and the verdict stands."""
    bases = [patch.base if isinstance(patch, LinePatch) else None for patch in patches]
    landed = {base for base, each in zip(bases, placed, strict=True) if each.fit == "clean"}
    return [n for n, each in enumerate(placed) if each.fit == "conflict" and (not bases[n] or landed - {bases[n]})]


def as_they_fall(current: File | None, patches: Sequence[Patch], where: Where = _ANYWHERE) -> list[Placed]:
    """On the file as it is, and not on what some of them would make of it."""
    return _place(current, patches, where)[0]


def carried(
    current: File | None, landing: Plan, others: Sequence[Patch], where: Where = _ANYWHERE
) -> list[LinePatch | None]:
    """Other patches of the file, restated against what a landing makes of it. None where one is not clear of it.

    Among repeated lines a diff could only guess where they have moved to.
    """
    edits = sorted({each.edit for each in landing.placed if each.fit == "clean" and each.edit}, key=_span)
    restated: list[LinePatch | None] = [None] * len(others)
    target = landing.target
    if not (others and current and target and current.is_text) or apply_edits(current.text, edits)[0] != target.text:
        return restated
    ends, lines = [edit.end for edit in edits], split_lines(target.text)
    shifts = [0, *accumulate(len(edit.lines) - (edit.end - edit.start) for edit in edits)]
    for n, each in enumerate(as_they_fall(current, others, where)):
        if each.fit == "clean" and (edit := each.edit):
            above = bisect_right(ends, edit.start)
            if not any(edit.collides(near.start, near.end) for near in edits[max(above - 1, 0) : above + 1]):
                start, end = edit.start + shifts[above], edit.end + shifts[above]
                restated[n] = LinePatch(target, Edit(start, end, edit.lines), tuple(lines[start:end]))
    return restated


def blocked(patches: Sequence[Patch]) -> Plan:
    """For a path that cannot be read or written as it was."""
    return Plan((Placed("conflict"),) * len(patches), None)


def own_sides(patches: Sequence[Patch]) -> list[tuple[File | None, File | None]]:
    """Each base among the patches, with what they make of it."""
    bases: dict[File | None, list[Patch]] = {}
    for patch in patches:
        if isinstance(patch, FilePatch):
            bases.setdefault(patch.before, []).append(evolve(patch, base_unknown=False))
        elif isinstance(patch, LinePatch):
            bases.setdefault(patch.base, []).append(patch)
    for patch in patches:
        if isinstance(patch, RenamePatch) and not bases:
            bases[patch.base] = []
    for patch in patches:
        if isinstance(patch, ModePatch):
            bases.setdefault(next(iter(bases), None) or File(b"", patch.before), []).append(patch)
    return [(base, plan(base, group).target) for base, group in bases.items()]


def same_content(first: File | None, second: File | None) -> bool:
    """As far as an editor can tell: it may change the line ends of what it is given, and knows no modes."""
    if first is None or second is None or not (first.is_text and second.is_text):
        return (first and (first.data, first.is_link)) == (second and (second.data, second.is_link))
    return first.bom == second.bom and with_line_ends(first.text, "\n") == with_line_ends(second.text, "\n")


def _place(current: File | None, patches: Sequence[Patch], where: Where) -> tuple[list[Placed], File | None]:
    placed = [Placed("conflict")] * len(patches)
    by_lines = {n: patch for n, patch in enumerate(patches) if isinstance(patch, LinePatch)}
    target = current
    if by_lines and current and current.is_text:
        found, target = _place_lines(current, by_lines, where)
        placed = [found.get(n, each) for n, each in enumerate(placed)]
    for n, patch in enumerate(patches):
        if isinstance(patch, FilePatch) and n and patch == patches[n - 1]:
            placed[n] = placed[n - 1]  # hunks that were resolved as one
        elif isinstance(patch, FilePatch):
            placed[n], target = _place_file(target, patch)
        elif isinstance(patch, RenamePatch) and current:
            placed[n] = Placed("clean", None, RenamePatch(patch.new, where.path, target or current))
        elif isinstance(patch, ModePatch) and target and not target.is_link and target.mode in patch.modes:
            fit: Fit = "present" if target.mode == patch.after else "clean"
            placed[n], target = Placed(fit, None, ModePatch(patch.after, patch.before)), File(target.data, patch.after)
    return placed, target


def _place_file(current: File | None, patch: FilePatch) -> tuple[Placed, File | None]:
    mode_changes = patch.before and patch.after and patch.before.mode != patch.after.mode
    if same_content(current, patch.after) and not (mode_changes and current != patch.after):
        return Placed("present", None, FilePatch(current, patch.before)), current
    is_blank = patch.before is None and current is not None and not current.data  # as an editor leaves a new file
    if patch.base_unknown or not (is_blank or same_content(current, patch.before)):
        return Placed("conflict"), current
    after = (
        File(patch.after.data, current.mode) if patch.after and patch.before and current and not mode_changes else None
    )
    target = after or patch.after
    return Placed("clean", None, FilePatch(target, current)), target


def _place_lines(current: File, patches: dict[int, LinePatch], where: Where) -> tuple[dict[int, Placed], File]:
    text, placements = current.text, _placements(current, patches, where)
    lines = split_lines(text) if any(each.fit == "present" for each in placements.values()) else []
    placed: dict[int, Placed] = {}
    clean: list[tuple[Edit, list[int]]] = []  # hunks that have come to share lines share an edit
    for n, placement in sorted(placements.items(), key=lambda item: _span(item[1].edit)):
        edit = placement.edit
        if placement.fit == "present":
            shown = tuple(lines[edit.start : edit.end])
            placed[n] = Placed("present", edit, LinePatch(current, evolve(edit, lines=patches[n].old), shown))
        elif placement.fit == "clean" and clean and clean[-1][0] == edit:
            clean[-1][1].append(n)
        elif placement.fit == "conflict" or (clean and clean[-1][0].collides(edit.start, edit.end)):
            placed[n] = Placed("conflict", edit, None, placement.old)
        else:
            clean.append((edit, [n]))
    if not clean:
        return placed, current
    new_text, inverses = apply_edits(text, (edit for edit, _ in clean))
    target = current.with_text(new_text)
    for (edit, numbers), inverse in zip(clean, inverses, strict=True):
        placed |= dict.fromkeys(numbers, Placed("clean", edit, LinePatch(target, inverse, edit.lines)))
    return placed, target


def _placements(current: File, patches: dict[int, LinePatch], where: Where) -> dict[int, Placement]:
    """Without the patches that can only conflict with the file as a whole."""
    by_base: dict[File, dict[Edit, list[int]]] = {}
    for n, patch in patches.items():
        by_base.setdefault(patch.base, {}).setdefault(patch.edit, []).append(n)
    found: dict[int, Placement] = {}
    for base, edits in by_base.items():
        placements = place_edits(base.text, current.text, list(edits), where.path)
        may_merge = base.data == current.data or not where.root or is_mergeable(where.root, where.path)
        for numbers, placement in zip(edits.values(), placements, strict=True):
            # Lines of one encoding must not go into a file that has been converted to another.
            fits = base.is_utf8 == current.is_utf8 or "".join(placement.edit.lines).isascii()
            if placement.fit == "present" or (may_merge and fits):
                found |= dict.fromkeys(numbers, placement)
    return found


def _span(edit: Edit) -> tuple[int, int]:
    return edit.start, edit.end
