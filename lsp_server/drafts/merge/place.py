"""Gives each edit its place in the current text, or calls it a conflict."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Literal

from attrs import evolve, frozen

from lsp_server.drafts.edits import Edit, apply_edits, edits_between
from lsp_server.drafts.merge import syntax
from lsp_server.drafts.merge.alignment import Alignment, align
from lsp_server.drafts.merge.languages import Language, language_of
from lsp_server.drafts.merge.present import find_present
from lsp_server.drafts.merge.regions import Region, agents_literals, agents_version, merged, regions_of
from lsp_server.drafts.merge.repeats import clashes_afar, stays_elsewhere
from lsp_server.protocol.text import bare, line_ends, with_line_ends

Fit = Literal["clean", "conflict", "present"]

_MOST_SUSPECTS = 12  # that are parsed one by one, to find which of them breaks the file


@frozen(cache_hash=True)  # thousands of edits may share one large conflict
class Placement:
    """`edit` is against the current text.

    If the change is `present`, it spans the lines that show it. For a `conflict`, it has the agent's version of them.
    """

    fit: Fit
    edit: Edit
    old: tuple[str, ...] | None = None  # of a conflict: the base's version, which may be more than the edit replaces


def merge(base: str, changed: str, current: str, path: str = "") -> str | None:
    """`current` with what turned `base` into `changed`, or None on a conflict."""
    if current in (base, changed):
        return changed
    placements = place_edits(base, current, edits_between(base, changed), path)
    if any(placement.fit == "conflict" for placement in placements):
        return None
    return apply_edits(current, {placement.edit for placement in placements if placement.fit == "clean"})[0]


def place_edits(base: str, current: str, edits: Sequence[Edit], path: str) -> list[Placement]:
    """Where each of the edits, which are against `base`, falls in `current`. `path` tells the language.

    Clean placements never collide, but edits that have come to share lines all get one equal edit, to be applied once.
    """
    if base == current:
        return [Placement("clean", edit) for edit in edits]
    order = sorted(range(len(edits)), key=lambda n: (edits[n].start, edits[n].end))
    found = dict(zip(order, _place(base, current, tuple(edits[n] for n in order), language_of(path)), strict=True))
    return [found[n] for n in range(len(edits))]


@lru_cache(maxsize=4)  # after a keystroke, the state and the editor's marks ask the same
def _place(base: str, current: str, edits: tuple[Edit, ...], language: Language) -> list[Placement]:
    texts = original = align(base, current, language)
    present = find_present(texts, edits)
    moved, shift = [], 0
    for n, edit in enumerate(edits):
        moved.append(evolve(edit, start=edit.start + shift, end=edit.end + shift))
        shift += len(edit.lines) - (edit.end - edit.start) if n in present else 0
    rest = {n: edit for n, edit in enumerate(moved) if n not in present}
    if present:  # what both sides have is no change of either
        base = apply_edits(base, (edits[n] for n in present))[0]
        texts = align(base, current, language)
    found: dict[int, Placement] = {}
    removed = {n: original.base[edits[n].start : edits[n].end] for n in present}
    for n, (start, end) in present.items():
        fit: Fit = "conflict" if stays_elsewhere(texts, removed[n], edits[n].lines, moved[n].start) else "present"
        found[n] = Placement(fit, Edit(start, end, edits[n].lines))
    placed = _place_changes(texts, base, current, list(rest.values()), [line for n in removed for line in removed[n]])
    found |= zip(rest, placed, strict=True)
    new_end = _new_line_end(base, current)
    ended = {placement: _with_users_ends(texts, placement, new_end) for placement in set(found.values())}
    return [ended[found[n]] for n in range(len(edits))]


def _place_changes(
    texts: Alignment, base: str, current: str, edits: Sequence[Edit], deleted_by_both: Sequence[str]
) -> list[Placement]:
    if not edits:
        return []
    regions, clashing = regions_of(texts, edits), clashes_afar(texts, edits, deleted_by_both)
    own = {region: agents_version(texts, region) for region in regions}
    literals = agents_literals(texts, edits)
    clean: dict[Region, Edit] = {}
    last: Edit | None = None
    for region in regions:
        edit = merged(texts, region, own[region], literals) if clashing.isdisjoint(region.edits) else None
        if edit and not (last and last.collides(edit.start, edit.end)):
            last = clean[region] = edit if region.pieces else _with_last_line_end(texts, region, edit)
    sound = _Parsed(base, current, texts, clean).sound()
    placements: list[Placement] = []
    for region in regions:
        conflict = Placement("conflict", own[region], tuple(texts.base_lines[region.start : region.end]))
        placements += [Placement("clean", clean[region]) if region in sound else conflict] * len(region.edits)
    return placements


@frozen
class _Parsed:
    base: str
    current: str
    texts: Alignment
    clean: Mapping[Region, Edit]

    def sound(self) -> Collection[Region]:
        """Without the regions that a parser objects to. Those nearest to the user's changes are suspected first."""
        texts = self.texts
        near = [
            region for region in self.clean if texts.spans.touching(*syntax.near(texts.base, region.start, region.end))
        ]
        if not (texts.language.grammar and (near or self._reaches_far())) or self._holds(self.clean):
            return self.clean
        guilty = [region for region in near if not self._holds([region])] if len(near) <= _MOST_SUSPECTS else near
        for suspects in filter(None, (guilty, near)):
            if self._holds(others := self.clean.keys() - suspects):
                return others
        return ()

    def _reaches_far(self) -> bool:
        texts, edits = self.texts, (edit for region in self.clean for edit in region.edits.values())
        return any(syntax.reaches_far(texts.old(span), texts.new(span)) for span in texts.spans.all) or any(
            syntax.reaches_far(texts.base[edit.start : edit.end], edit.lines) for edit in edits
        )

    def _holds(self, regions: Collection[Region]) -> bool:
        language = self.texts.language
        if not regions:
            return True
        agent = apply_edits(self.base, (edit for region in regions for edit in region.edits.values()))[0]
        both = apply_edits(self.current, (self.clean[region] for region in regions))[0]
        base = apply_edits(self.base, (region.common for region in regions if region.common))[0]
        base, agent, user, both = versions = syntax.trimmed(self.base, (base, agent, self.current, both), language)
        if syntax.breaks(agent, user, both, language):
            return False
        if any(region.pieces for region in regions):
            return syntax.adds_up(base, agent, user, both, language)
        # The nodes of a text with errors are guesses, and would make a conflict of any half-typed line.
        if any(map(self._is_beside_a_change, regions)) and all(syntax.parses(text, language) for text in versions):
            return syntax.adds_up(base, agent, user, both, language, in_any_block=True)
        return True

    def _is_beside_a_change(self, region: Region) -> bool:
        return bool(self.texts.spans.touching(*syntax.beside(self.texts.base, region.start, region.end)))


def _with_last_line_end(texts: Alignment, region: Region, edit: Edit) -> Edit:
    """If the user added or removed the final newline, that stays."""
    if edit.lines and edit.end > edit.start:
        old, now = texts.base_lines[region.end - 1], texts.current_lines[edit.end - 1]
        if (bare(old) == old) != (bare(now) == now):
            last = bare(edit.lines[-1]) + now[len(bare(now)) :]
            return evolve(edit, lines=(*edit.lines[:-1], last or edit.lines[-1]))
    return edit


def _new_line_end(base: str, current: str) -> str | None:
    old, new = list(line_ends(base)), list(line_ends(current))
    return new[0] if len(new) == 1 and new != old else None


def _with_users_ends(texts: Alignment, placement: Placement, new_end: str | None) -> Placement:
    edit = placement.edit
    if new_end:
        edit = evolve(edit, lines=tuple(with_line_ends(line, new_end) for line in edit.lines))
    changes_nothing = placement.fit == "clean" and tuple(texts.current_lines[edit.start : edit.end]) == edit.lines
    return Placement("present" if changes_nothing else placement.fit, edit, placement.old)
