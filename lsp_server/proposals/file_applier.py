"""Lands a set of files, in an order that leaves every text on disk under some name at every moment."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import anyio
from anyio import to_thread
from attrs import evolve

from lsp_server.drafts.file_merge import FileMerge, merge_file
from lsp_server.drafts.files import File, read_file
from lsp_server.drafts.patches import Patch
from lsp_server.drafts.view import UserView, folders_of, has_unsaved_text
from lsp_server.drafts.writing import write_file
from lsp_server.proposals import disk
from lsp_server.proposals.buffer_watch import watching
from lsp_server.proposals.edit_applier import CONFIRM_SECONDS, EditApplier, Outcome
from lsp_server.protocol.edits import RenameFile
from lsp_server.state.client import Client

_REOPEN_SECONDS = 2  # for an editor to show a renamed buffer under its new name


class FileApplier:
    def __init__(
        self,
        client: Client,
        view: UserView,
        label: str,
        patches: Mapping[str, Sequence[Patch]],
        steps: Sequence[FileMerge],
    ) -> None:
        self._client, self._label = client, label
        self._capabilities, self._workspace = client.editor.capabilities, client.workspace
        self._view = view
        self._patches = patches
        self._steps = steps
        self._vacated = {step.path for step in steps if step.vacates}
        self._outcome = Outcome()
        self._edits = EditApplier(client, view, label, patches, self._outcome, self._merge)

    async def run(self) -> Outcome:
        """What adds text comes first, and what removes it only once all of that has landed.

        The exception is a file that takes the place of a folder, or the reverse. The stored undo covers that moment.
        """
        await to_thread.run_sync(self._check)
        places = self._vacated | {folder for path in self._vacated for folder in folders_of(path)}

        def must_wait(path: str) -> bool:
            return path in places or not self._vacated.isdisjoint(folders_of(path))

        kept = [step for step in self._steps if step.plan.target]
        late = [step for step in kept if step.current is None and must_wait(step.path)]
        moves = [(step.path, step.plan.new_path) for step in kept if step.plan.new_path]
        await self._write([step for step in kept if step.current or not must_wait(step.path)])
        await self._rename([(old, new) for old, new in moves if not must_wait(new)])
        deleted = [step.path for step in self._steps if step.plan.target is None]
        await self._write(await to_thread.run_sync(lambda: [self._merge(path) for path in deleted]))
        await self._write(late)
        await self._rename([(old, new) for old, new in moves if must_wait(new)])
        return self._outcome

    def _merge(self, path: str) -> FileMerge:
        return merge_file(self._view, path, self._patches[path], self._vacated)

    def _check(self) -> None:
        for step in self._steps:
            with self._noting_faults(step.path):
                disk.check(self._view.root, step, self._capabilities)

    async def _write(self, steps: Sequence[FileMerge]) -> None:
        faults = self._outcome.faults
        if not faults:
            faults |= {step.path: "it changed meanwhile" for step in steps if step.plan.conflicts}
        if faults:
            return
        sent = {step.path: step for step in steps if disk.is_for_the_editor(step, self._capabilities)}
        together = [list(sent.values())] if self._capabilities.transactional else [[step] for step in sent.values()]
        await anyio.gather(*(self._edits.apply(group) for group in together if group))
        direct = [] if faults else [step for step in steps if step.path not in sent]
        for step in [*(self._outcome.landed[path] for path in sent if path in self._outcome.landed), *direct]:
            with self._noting_faults(step.path):
                # The user may have typed in it, or opened it, while the editor was busy with the other files.
                real = self._view.root / step.path
                buffer = self._view.buffers.open.get(real)
                wrote = await to_thread.run_sync(self._finish, evolve(step, buffer=buffer), step.path not in sent)
                self._outcome.landed[step.path] = step
                if step.plan.target is None and step.plan.new_path:
                    self._outcome.renamed[step.path] = step.plan.new_path  # only its hunks are left to move
                self._workspace.changed_by_us(real, under_buffer=wrote and self._view.buffers.open.get(real) == buffer)

    def _finish(self, step: FileMerge, writes: bool) -> bool:
        if writes and (where := self._client.unsaved_elsewhere(self._view.root, step.path)):
            raise OSError(f"it has unsaved text in {where}")
        wrote = writes and disk.write(self._view.root, step, self._capabilities)
        disk.set_mode(self._view.root, step)
        if step.current and step.plan.target is None:
            disk.remove_emptied_folders(self._view.root, step.path)
        return wrote

    async def _rename(self, moves: Sequence[tuple[str, str]]) -> None:
        root = self._view.root
        for old, new in moves:
            if self._outcome.faults:
                return
            with self._noting_faults(old):
                step = await to_thread.run_sync(merge_file, self._view, old, [])
                if disk.is_renamed_by_the_editor(step, self._capabilities):
                    await self._rename_in_editor(step, new)
                else:
                    await to_thread.run_sync(disk.rename, root, step, new, self._capabilities)
                await to_thread.run_sync(disk.remove_emptied_folders, root, old)
                self._outcome.renamed[old] = new
                self._workspace.changed_by_us(root / old, under_buffer=True)
                self._workspace.renamed(root / old, root / new)

    async def _rename_in_editor(self, step: FileMerge, new_path: str) -> None:
        old, new, buffers = self._view.root / step.path, self._view.root / new_path, self._view.buffers
        on_disk = await to_thread.run_sync(read_file, old)
        with watching(self._client, [old, new]) as watch:
            uri_of = partial(self._workspace.uri_of, self._view.root)
            answer = watch.send(self._label, [RenameFile(uri_of(step.path), uri_of(new_path))])

            def has_moved() -> bool:
                return os.path.lexists(new) and not os.path.lexists(old)

            await watch.until(lambda: has_moved() or answer.refusal, CONFIRM_SECONDS)
            if not has_moved():
                refusal = answer.refusal
                self._outcome.unconfirmed.update(() if refusal else [step.path])
                raise OSError(f"the editor refused: {refusal}" if refusal else "the editor did not rename it in time")
            is_unsaved = step.current and step.current.is_utf8 and has_unsaved_text(step.buffer, on_disk)
            if step.current and is_unsaved and not await watch.until(lambda: new in buffers.open, _REOPEN_SECONDS):
                await to_thread.run_sync(_keep_text, self._view, new_path, step, on_disk)

    @contextmanager
    def _noting_faults(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._outcome.faults[path] = error.strerror or str(error)


def _keep_text(view: UserView, new_path: str, before: FileMerge, on_disk: File | None) -> None:
    """The editor has moved the file without its unsaved text, so far as we can see."""
    if before.current and read_file(view.root / new_path) == on_disk:
        write_file(view.root / new_path, before.current, replacing=on_disk)
