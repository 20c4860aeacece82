"""Sends edits to the editor, and believes only what a buffer or the disk then shows."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import anyio
from anyio import to_thread
from attrs import Factory, define

from lsp_server.drafts.buffers import Buffer
from lsp_server.drafts.file_merge import FileMerge
from lsp_server.drafts.files import read_file
from lsp_server.drafts.patches import FilePatch, LinePatch, Patch
from lsp_server.drafts.rebase import Where, plan, same_content
from lsp_server.drafts.view import UserView, as_saved
from lsp_server.proposals.buffer_watch import BufferWatch, watching
from lsp_server.proposals.edits import edits_of, file_edits
from lsp_server.proposals.late_typing import PAUSE_SECONDS, await_pause, take_back_misplaced
from lsp_server.protocol.edits import empty_edit
from lsp_server.state.client import Client

CONFIRM_SECONDS = 5
_ATTEMPTS = 8  # an editor refuses an edit for a version that a keystroke has overtaken
_LATE_KEYSTROKE_SECONDS = 1  # editors send changes in batches, so the keystroke may arrive after the refusal
_TRAILING_EDIT_SECONDS = 0.7  # and an edit that was made may follow the keystroke by a batch


@define
class Outcome:
    landed: dict[str, FileMerge] = Factory(dict)
    renamed: dict[str, str] = Factory(dict)
    unconfirmed: set[str] = Factory(set)  # the editor may yet apply these
    faults: dict[str, str] = Factory(dict)

    @property
    def error(self) -> str | None:
        listed = [f"{path}: {fault}" for path, fault in sorted(self.faults.items())]
        return "; ".join(listed if len(listed) <= 5 else [*listed[:5], f"and {len(listed) - 5} more"]) or None


class EditApplier:
    def __init__(
        self,
        client: Client,
        view: UserView,
        label: str,
        patches: Mapping[str, Sequence[Patch]],
        outcome: Outcome,
        merge: Callable[[str], FileMerge],
    ) -> None:
        self._client = client
        self._capabilities = client.editor.capabilities
        self._view = view
        self._label = label
        self._patches = patches
        self._outcome = outcome
        self._merge = merge

    async def apply(self, steps: Sequence[FileMerge]) -> None:
        """In one edit."""
        await self._draw_out_typing([step for step in map(self._as_of_now, steps) if self._is_unguarded(step)])
        for step in steps:
            if not await await_pause(self._client, self._view.root / step.path):
                self._outcome.faults[step.path] = "it was not applied, since the editor did not report its text"
                return
        refusal: str | None = None
        for _ in range(_ATTEMPTS):
            # Nothing pauses from here to the sending, so the edit is for the latest version that we know.
            steps = [self._as_of_now(step) for step in steps]
            if any(step.plan.conflicts for step in steps):
                refusal = "it was not applied, since what you typed meanwhile conflicts"
                break
            with self._watching(steps) as watch:
                steps, refusal = await self._send(steps, watch)
                if not steps or refusal is None or not await self._moves(steps, watch):
                    break
        for step in steps:
            fault = f"the editor did not show it within {CONFIRM_SECONDS} s"
            if self._may_be_misplaced(step):
                fault = "your typing crossed the edit, so it did not land as meant. The editor's undo takes it back"
            self._outcome.faults[step.path] = refusal or fault
            if refusal is None:
                self._outcome.unconfirmed.add(step.path)

    def _as_of_now(self, step: FileMerge) -> FileMerge:
        return self._merge(step.path) if self._has_moved(step) else step

    async def _send(self, steps: Sequence[FileMerge], watch: BufferWatch) -> tuple[list[FileMerge], str | None]:
        """The steps that do not show, and why the editor refused, if it did."""
        encoding, uri_of = self._capabilities.encoding, partial(self._client.workspace.uri_of, self._view.root)
        answer = watch.send(
            self._label, [edit for step in steps for edit in file_edits(step, uri_of(step.path), encoding)]
        )
        waiting, refusal = list(steps), None
        skipped_by, judged = math.inf, False
        with anyio.move_on_after(PAUSE_SECONDS if self._capabilities.reports_at_pause else CONFIRM_SECONDS) as limit:
            while waiting and refusal is None:
                await watch.pause()
                refusal = answer.refusal
                shown = await to_thread.run_sync(self._shown, waiting, watch.versions())
                self._outcome.landed.update((step.path, step) for step in shown)
                waiting = [step for step in waiting if step.path not in self._outcome.landed]
                is_overdue = waiting and answer.has_come and not refusal
                if is_overdue and not judged and self._may_be_misplaced(waiting[0]):
                    limit.deadline = math.inf
                    if await self._take_back(waiting[0]):
                        return waiting, "your typing moved the edit, so it was taken back"
                    limit.deadline, judged = anyio.current_time() + _TRAILING_EDIT_SECONDS, True
                if is_overdue and all(map(self._may_be_skipped, waiting)):
                    skipped_by = min(skipped_by, anyio.current_time() + _TRAILING_EDIT_SECONDS)
                    refusal = "your typing overtook the edit" if anyio.current_time() > skipped_by else None
        return waiting, refusal and f"the editor refused: {refusal}"

    def _may_be_misplaced(self, step: FileMerge) -> bool:
        return self._capabilities.may_misplace and step.buffer is not None and self._has_moved(step)

    async def _take_back(self, step: FileMerge) -> bool:
        assert step.buffer
        path, edits = self._view.root / step.path, edits_of(step, self._capabilities.encoding)
        return await take_back_misplaced(self._client, path, step.buffer, edits)

    def _may_be_skipped(self, step: FileMerge) -> bool:
        """Neovim answers yes to a stale edit. All that shows is a later version without it."""
        now = self._view.buffers.open.get(self._view.root / step.path)
        capabilities = self._capabilities
        is_silent = capabilities.versions_edits and not (capabilities.reports_failures or capabilities.may_misplace)
        return is_silent and now is not None and step.buffer is not None and now.version > step.buffer.version

    def _shown(self, steps: Sequence[FileMerge], versions: Mapping[Path, Sequence[Buffer]]) -> list[FileMerge]:
        return [step for step in steps if self._shows(step, versions.get(self._view.root / step.path, ()))]

    def _shows(self, step: FileMerge, versions: Sequence[Buffer]) -> bool:
        real = self._view.root / step.path
        try:
            on_disk = read_file(real)
        except OSError:
            return False
        if step.plan.target is None:
            return on_disk is None
        patches = [patch for patch in self._patches[step.path] if isinstance(patch, (LinePatch, FilePatch))]
        where = Where(self._view.root, step.path)
        return any(
            same_content(file, step.plan.target)
            or all(each.fit == "present" for each in plan(file, patches, where).placed)
            for file in (as_saved(buffer, on_disk) for buffer in (*versions, self._view.buffers.open.get(real)))
            if file != step.current
        )

    def _is_unguarded(self, step: FileMerge) -> bool:
        """Whether the editor might make this change over typing that it has not sent yet."""
        if step.buffer is None or self._capabilities.transactional or self._capabilities.reports_at_pause:
            return False
        if step.plan.target is None or not self._capabilities.versions_edits:
            return True  # no version goes with it
        return step.buffer.version == 0 and not self._capabilities.reports_failures

    async def _draw_out_typing(self, steps: Sequence[FileMerge]) -> None:
        if buffers := [step.buffer for step in steps if step.buffer]:
            with self._watching(steps) as watch:
                answer = watch.send(self._label, [empty_edit(buffer.uri, buffer.version) for buffer in buffers])
                await watch.until(lambda: answer.has_come, CONFIRM_SECONDS)
                await self._moves(steps, watch)

    def _watching(self, steps: Sequence[FileMerge]) -> AbstractContextManager[BufferWatch]:
        return watching(self._client, (self._view.root / step.path for step in steps))

    async def _moves(self, steps: Sequence[FileMerge], watch: BufferWatch) -> bool:
        """Whether a buffer is, or soon will be, another than the one that a step was planned for."""
        return await watch.until(lambda: any(map(self._has_moved, steps)), _LATE_KEYSTROKE_SECONDS)

    def _has_moved(self, step: FileMerge) -> bool:
        return self._view.buffers.open.get(self._view.root / step.path) != step.buffer
