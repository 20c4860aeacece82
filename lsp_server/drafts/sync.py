"""Keeps a working agent's draft on the user's latest text, its hunks on its draft, and its model informed."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from lsp_server.drafts.blind_writes import reconcile
from lsp_server.drafts.draft import Change, Draft
from lsp_server.drafts.file_merge import merge_files
from lsp_server.drafts.files import File
from lsp_server.drafts.hunk_set import HunkSet, by_path, forward, names_of, still_is
from lsp_server.drafts.masks import masks_in
from lsp_server.drafts.memory import Memory, StartingPoint, words_of
from lsp_server.drafts.news import changes_in_words, conflicts_in_words
from lsp_server.drafts.recording import recorded, touched_paths
from lsp_server.drafts.renames import moved
from lsp_server.drafts.view import relative, resolve
from lsp_server.protocol.visible import one_line

_MOST_NAMED = 20
_FEW_FILES = 20
_REST = 30  # times as long as the latest look at all changed files took
_FILE_TEXT = (
    "content",
    "old_string",
    "new_string",
    "search",
    "replace",
    "prompt",
    "input",
)  # arguments that name no file
_MEND = "Until you read those places and change them again, the user has to decide between the two sides."


class DraftSync:
    """Only the agent's own run uses it, or whoever holds its tree. Every call blocks."""

    def __init__(self, draft: Draft, start: StartingPoint) -> None:
        self.memory = Memory(draft, start)
        self.moves: list[tuple[str, str]] = []  # the user's renames, for the hunks to follow
        self.is_widened = False  # the scope has grown, so withheld changes may now be proposed
        self._draft = draft
        self._recorded: Mapping[str, Change] = {}  # the draft's changes, as far as the hunk set has them
        self._named: dict[str, File] = {}
        self._differing: set[str] = set()  # may be other than the model believes
        self._told: set[str] = set()  # conflicted hunks
        self._remarks: list[str] = []
        self._next_look = 0.0
        self._stored: dict[str, bool] = {}  # for each file that was seen, whether its text may go into the store

    def has_news(self, hunk_set: HunkSet) -> bool:
        is_changed = self._draft.changes is not self._recorded or self._draft.left_out != hunk_set.left_out
        return is_changed or bool(self.moves) or self.is_widened

    def record(self, hunk_set: HunkSet) -> HunkSet:
        """Brings the hunk set up to the draft."""
        draft, before = self._draft, self._recorded
        written = touched_paths(before, draft.changes)
        done = reconcile(draft, before, self.memory)
        taken_back = {path: f"a command's change was taken back, since {why}" for path, why in done.refused.items()}
        draft.left_out = {**draft.left_out, **taken_back}
        if self.is_widened:
            self.is_widened, freed = False, set(filter(draft.scope.allows, hunk_set.withheld))
            before = {path: change for path, change in before.items() if path not in freed}
        after = recorded(hunk_set, before, draft, done.conflicts)
        ours = done.refused.keys() | (after.withheld.keys() & after.left_out.keys() - hunk_set.left_out.keys())
        self._remarks += [f"{one_line(path, 200)}: {after.left_out[path]}." for path in sorted(ours)[:_MOST_NAMED]]
        self._recorded, draft.left_out = draft.changes, after.left_out
        self._differing |= done.merged
        self._named = {path: file for path, file in self._named.items() if path not in written} | {
            path: change.new
            for path in written & self._named.keys()
            if (change := draft.changes.get(path)) and change.new
        }
        if self.moves:
            return self.lay_out(self.follow_moves(after))
        return self.lay_out(after) if done.conflicts else after

    def follow_moves(self, hunk_set: HunkSet) -> HunkSet:
        while self.moves:
            old, new = self.moves.pop(0)
            self.memory.follow_move(old, new)
            self._stored |= {moved(path, old, new): may for path, may in self._stored.items()}
            if (after := hunk_set.after_move(old, new)) is not hunk_set:
                self._remarks.append(f"{one_line(old, 200)} was moved to {one_line(new, 200)}, with your changes.")
            hunk_set = after
        return hunk_set

    def catch_up(self, hunk_set: HunkSet, *, may_wait: bool = False) -> HunkSet:
        """Carries the draft onto whatever the user has changed below it.

        That reads every changed file, so where it `may_wait`, it gets only a small share of the time.
        """
        hunk_set = self.record(hunk_set) if self.has_news(hunk_set) else hunk_set
        draft, began = self._draft, time.monotonic()
        if may_wait and began < self._next_look and len(draft.changes) > _FEW_FILES:
            return hunk_set
        is_current = all(still_is(draft.parent, path, change.base) for path, change in draft.changes.items())
        self._next_look = began + _REST * (time.monotonic() - began)
        return hunk_set if is_current and all(entry.drafted for entry in hunk_set.open) else self.lay_out(hunk_set)

    def lay_out(self, hunk_set: HunkSet) -> HunkSet:
        """Makes the draft anew from the undecided hunks."""
        draft = self._draft
        found = merge_files(draft.parent, forward(hunk_set.open))
        after, changes = hunk_set.laid_out(draft.parent, found)
        self._differing |= touched_paths(draft.changes, changes)
        draft.changes = self._recorded = changes
        draft.left_out = after.left_out
        if fresh := {entry.id for entry in after.open if not entry.drafted} - self._told:
            self._told |= fresh
            if clashes := conflicts_in_words(after, found, fresh):
                self._remarks += [*clashes, _MEND]
        return hunk_set if after == hunk_set else after

    def resume(self, hunk_set: HunkSet, seen: Mapping[str, File | None]) -> HunkSet:
        """For an agent that has ended, and whose hunks the user may have decided since."""
        self._draft.seen, self._remarks, self._told = dict(seen), [], set()
        self._stored = dict.fromkeys(seen, True)
        hunk_set = self.lay_out(self.follow_moves(hunk_set))
        self._differing |= {path for group in by_path(hunk_set.proposed).values() for path in names_of(group)}
        return hunk_set

    def before_call(self, hunk_set: HunkSet, arguments: Mapping[str, Any]) -> HunkSet:
        path = arguments.get("file_path")  # a call that names one file sees no other
        hunk_set = self.catch_up(hunk_set, may_wait=isinstance(path, str) and not self._has_changed(path))
        texts = [value for value in arguments.values() if isinstance(value, str)]
        self.memory.spelled = "\n".join(texts)
        naming = [value for key, value in arguments.items() if isinstance(value, str) and key not in _FILE_TEXT]
        self._named = self.memory.files_named(word for value in naming for word in words_of(value))
        return hunk_set

    def _has_changed(self, given: str) -> bool:
        try:
            return relative(self._draft, resolve(self._draft, given)) in self._draft.changes
        except (OSError, ValueError):
            return True

    def seen_to_store(self) -> dict[str, File | None]:
        """Not what was only read and may hold a secret. Without it, a later rewrite of that file may conflict."""
        draft, stored = self._draft, self._stored
        return {path: file for path, file in draft.seen.items() if stored.get(path) or path in draft.changes}

    def judge_seen(self, shown: str, paths: Iterable[str] = ()) -> None:
        """By the masked text in which the model was shown these files, and any new ones."""
        draft, is_plain = self._draft, not masks_in(shown)
        for path in [*paths, *(draft.seen.keys() - self._stored.keys())]:
            self._stored[path] = is_plain and self._stored.get(path, True) and draft.scope.allows(path)

    def after_call(self, result: str) -> None:
        self.memory.spelled = ""
        self.judge_seen(result, self._named)
        self.memory.learn(self._named, result)
        self._named = {}

    def take_news(self) -> str:
        """What the model has yet to hear. Empty if there is nothing."""
        self.memory.end_round()
        remarks, self._remarks = self._remarks, []
        differing, self._differing = self._differing, set()
        return "\n\n".join([*changes_in_words(self._draft, differing), *remarks])
