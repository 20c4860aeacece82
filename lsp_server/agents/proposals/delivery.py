"""Lands files through the editor, and believes only what a buffer or the disk then shows."""

import asyncio
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from anyio import to_thread
from attrs import Factory, define

from lsp_server.agents.editor import Editor
from lsp_server.agents.proposals import disk
from lsp_server.agents.proposals.assessment import Standing, standing
from lsp_server.agents.proposals.edits import Operation, empty_edit, operations, workspace_edit
from lsp_server.drafts.buffers import Buffer
from lsp_server.drafts.files import read_file
from lsp_server.drafts.patches import ModePatch, Patch
from lsp_server.drafts.placing import plan, same_content
from lsp_server.drafts.view import UserView, as_saved

CONFIRM_SECONDS = 5
_ATTEMPTS = 8  # an editor refuses an edit for a version that a keystroke has overtaken
_LATE_KEYSTROKE_SECONDS = 1  # editors send changes in batches, so the keystroke may arrive after the refusal
_TRAILING_EDIT_SECONDS = 0.7  # and an edit that was made may follow the keystroke by a batch
_DISK_POLL_SECONDS = 0.1


@define
class Outcome:
    landed: dict[str, Standing] = Factory(dict)
    unconfirmed: set[str] = Factory(set)  # the editor may yet apply these
    faults: dict[str, str] = Factory(dict)

    @property
    def error(self) -> str | None:
        listed = [f"{path}: {fault}" for path, fault in sorted(self.faults.items())]
        return "; ".join(listed[:5] + [f"and {len(listed) - 5} more"] * (len(listed) > 5)) or None


class Delivery:
    def __init__(
        self,
        editor: Editor,
        view: UserView,
        uri_of: Callable[[str], str],
        label: str,
        patches: Mapping[str, Sequence[Patch]],
    ) -> None:
        self._editor = editor
        self._abilities = editor.abilities
        self._view = view
        self._uri_of = uri_of
        self._label = label
        self._patches = patches
        self._outcome = Outcome()

    async def land(self, steps: Sequence[Standing]) -> Outcome:
        """Deletions go first, since a new file may need a deleted one's place."""
        deleted = {step.path for step in steps if step.plan.target is None}
        in_the_way = any(step.path not in deleted and _nests(step.path, deleted) for step in steps)
        if self._abilities.transactional and not in_the_way:
            await self._land_together(sorted(steps, key=lambda step: step.path not in deleted))
            return self._outcome
        for deleting in (True, False):
            wave = [step for step in steps if (step.path in deleted) == deleting]
            await asyncio.gather(*(self._land_together([step]) for step in wave))
        return self._outcome

    async def _land_together(self, steps: Sequence[Standing]) -> None:
        for_editor = [step for step in steps if self._needs_editor(step)]
        if for_editor:
            await self._through_editor(for_editor)
        refused = any(step.path in self._outcome.faults for step in for_editor)
        for step in steps:
            if step.path not in self._outcome.faults and not (refused and step not in for_editor):
                await self._finish(step, written=step in for_editor)

    def _needs_editor(self, step: Standing) -> bool:
        return step.plan.target != step.current and disk.is_for_the_editor(step, self._abilities)

    async def _finish(self, step: Standing, *, written: bool) -> None:
        step = self._outcome.landed.setdefault(step.path, step)

        def on_disk() -> None:
            if not written:
                disk.write(self._view.root, step)
            disk.set_mode(self._view.root, step)

        try:
            await to_thread.run_sync(on_disk)
        except OSError as error:
            del self._outcome.landed[step.path]
            self._outcome.faults[step.path] = error.strerror or str(error)

    async def _through_editor(self, steps: Sequence[Standing]) -> None:
        await self._draw_out_typing([step for step in map(self._as_of_now, steps) if self._is_unguarded(step)])
        refusal: str | None = None
        for _ in range(_ATTEMPTS):
            # Nothing pauses from here to the sending, so the edit is for the latest version that we know.
            steps = [self._as_of_now(step) for step in steps]
            if any(step.plan.conflicts for step in steps):
                refusal = "it was not applied, since what you typed meanwhile conflicts"
                break
            with self._watching(steps) as watch:
                steps, refusal = await self._send(steps, watch)
                if not steps or refusal is None or not await watch.moves(steps):
                    break
        for step in steps:
            self._outcome.faults[step.path] = refusal or f"the editor did not show it within {CONFIRM_SECONDS} s"
            if refusal is None:
                self._outcome.unconfirmed.add(step.path)

    def _as_of_now(self, step: Standing) -> Standing:
        moved = self._view.buffers.open.get(self._view.root / step.path) != step.buffer
        return standing(self._view, step.path, self._patches[step.path]) if moved else step

    async def _send(self, steps: Sequence[Standing], watch: "_Watch") -> tuple[list[Standing], str | None]:
        """The steps that do not show, and why the editor refused, if it did."""
        encoding = self._abilities.encoding
        request = self._request([op for step in steps for op in operations(step, self._uri_of(step.path), encoding)])
        request.add_done_callback(lambda _: watch.stirred.set())
        waiting, refusal, clock = list(steps), None, asyncio.get_running_loop().time
        skipped_by = math.inf
        with suppress(TimeoutError):
            async with asyncio.timeout(CONFIRM_SECONDS):
                while waiting and refusal is None:
                    await watch.pause()
                    refusal = request.result() if request.done() else None
                    shown = await to_thread.run_sync(self._shown, waiting, watch.versions())
                    self._outcome.landed.update((step.path, step) for step in shown)
                    waiting = [step for step in waiting if step.path not in self._outcome.landed]
                    if waiting and request.done() and not refusal and all(map(self._may_be_skipped, waiting)):
                        skipped_by = min(skipped_by, clock() + _TRAILING_EDIT_SECONDS)
                        refusal = "your typing overtook the edit" if clock() > skipped_by else None
        return waiting, refusal and f"the editor refused: {refusal}"

    def _may_be_skipped(self, step: Standing) -> bool:
        """Neovim answers yes to a stale edit. All that shows is a later version without it."""
        now = self._view.buffers.open.get(self._view.root / step.path)
        is_silent = self._abilities.versions_edits and not self._abilities.reports_failures
        return is_silent and now is not None and step.buffer is not None and now.version > step.buffer.version

    def _request(self, parts: Sequence[Operation]) -> asyncio.Future[str | None]:
        edit = workspace_edit(parts, versioned=self._abilities.versions_edits)
        return self._editor.apply_edit(self._label, edit)

    def _shown(self, steps: Sequence[Standing], versions: Mapping[Path, Sequence[Buffer]]) -> list[Standing]:
        return [step for step in steps if self._shows(step, versions.get(self._view.root / step.path, ()))]

    def _shows(self, step: Standing, versions: Sequence[Buffer]) -> bool:
        real = self._view.root / step.path
        try:
            on_disk = read_file(real)
        except OSError:
            return False
        if step.plan.target is None:
            return on_disk is None
        patches = [patch for patch in self._patches[step.path] if not isinstance(patch, ModePatch)]
        return any(
            same_content(file, step.plan.target) or all(each.fit == "present" for each in plan(file, patches).placed)
            for file in (as_saved(buffer, on_disk) for buffer in (*versions, self._view.buffers.open.get(real)))
            if file != step.current
        )

    def _is_unguarded(self, step: Standing) -> bool:
        """Whether the editor might make this change over typing that it has not sent yet."""
        if step.buffer is None or self._abilities.transactional:
            return False
        if step.plan.target is None or not self._abilities.versions_edits:
            return True  # no version goes with it
        return step.buffer.version == 0 and not self._abilities.reports_failures

    async def _draw_out_typing(self, steps: Sequence[Standing]) -> None:
        if buffers := [step.buffer for step in steps if step.buffer]:
            with self._watching(steps) as watch:
                answer = self._request([empty_edit(buffer.uri, buffer.version) for buffer in buffers])
                await asyncio.wait([answer], timeout=CONFIRM_SECONDS)
                await watch.moves(steps)

    @contextmanager
    def _watching(self, steps: Sequence[Standing]) -> Iterator["_Watch"]:
        watch = _Watch(self._view, {self._view.root / step.path for step in steps})
        self._view.buffers.listeners.append(watch.heard)
        try:
            yield watch
        finally:
            self._view.buffers.listeners.remove(watch.heard)


class _Watch:
    """Keeps every version, since the next keystroke may fall inside the edit and hide it."""

    def __init__(self, view: UserView, paths: set[Path]) -> None:
        self.stirred = asyncio.Event()
        self._view = view
        self._paths = paths
        self._versions: dict[Path, list[Buffer]] = {}

    def heard(self, path: Path) -> None:
        if path in self._paths:
            if buffer := self._view.buffers.open.get(path):
                self._versions.setdefault(path, []).append(buffer)
            self.stirred.set()

    def versions(self) -> dict[Path, list[Buffer]]:
        versions, self._versions = self._versions, {}
        return versions

    async def pause(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_DISK_POLL_SECONDS):
                await self.stirred.wait()
        self.stirred.clear()

    async def moves(self, steps: Sequence[Standing]) -> bool:
        """Whether a buffer is, or soon will be, another than the one that a step was planned for."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LATE_KEYSTROKE_SECONDS):
                while all(self._view.buffers.open.get(self._view.root / s.path) == s.buffer for s in steps):
                    await self.pause()
                return True
        return False


def _nests(path: str, others: set[str]) -> bool:
    return any(path.startswith(f"{other}/") or other.startswith(f"{path}/") for other in others)
