"""Keeps the proposals of agents that have ended true, while the user types, saves, discards and renames."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import get_args

from lsp_server.drafts.buffers import Buffer
from lsp_server.drafts.file_merge import FileMerge
from lsp_server.drafts.hunk_context import HunkContext
from lsp_server.drafts.hunk_set import HunkSet, by_path
from lsp_server.drafts.patches import RenamePatch, sides
from lsp_server.drafts.view import relative
from lsp_server.protocol.errors import InvalidState, RequestError
from lsp_server.protocol.types import AgentStatus
from lsp_server.runtime.services import Services
from lsp_server.state.agent import AgentState

_TYPING_PAUSE_SECONDS = 0.3
_UNCLOSED = [state for state in get_args(AgentStatus) if state != "closed"]


class _HunkContexts:
    """Of one proposal, in each open file of it."""

    def __init__(self, folder: Path, hunk_set: HunkSet, found: Mapping[str, FileMerge]) -> None:
        self.hunk_set = hunk_set
        self._files: dict[Path, HunkContext | None] = {folder / entry.path: None for entry in hunk_set.entries}
        for path, group in by_path(hunk_set.open).items():
            buffer, edits = found[path].buffer, [placed.edit for placed in found[path].plan.placed]
            if buffer and all(edits) and not any(entry.sent for entry in hunk_set.entries):
                places = [(edit.start, edit.end) for edit in edits if edit]
                texts = (side for entry in group for side in sides(entry.patch))
                self._files[folder / path] = HunkContext.of(buffer, places, texts)

    def follows(self, path: Path, buffer: Buffer | None) -> bool:
        """Whether the proposal stays as it is, now that this file has changed."""
        if not (known := self._files.get(path)):
            return path not in self._files
        if moved := known.after(buffer):
            self._files[path] = moved[0]
        return bool(moved)


class ProposalWatcher:
    def __init__(self, services: Services, writers: Callable[[], Sequence[AgentState]]) -> None:
        self._services = services
        self._registry = services.registry
        self._proposals = services.proposals
        self._writers = writers
        self._watched: dict[AgentState, None] = {}
        self._contexts: dict[AgentState, _HunkContexts] = {}
        self._touched: set[Path] = set()
        self._typed = asyncio.Event()
        self._moves: asyncio.Queue[tuple[Path, Path]] = asyncio.Queue()
        self._follows_moves = False
        services.journal.listeners.append(self.watch)
        services.workspace.buffers.listeners.append(self._heard)
        services.workspace.on_rename.append(self._renamed)

    async def follow_typing(self) -> None:
        """A conflict comes or goes, a late edit shows, a buffer is discarded."""
        with suppress(RequestError):
            folders, journal = list(self._services.workspace.folders), self._services.journal
            for agent_id in await journal.call(journal.store.undecided, folders):
                self.watch(await self._registry.find(agent_id))
            await self.settle_unsaved()
        while True:
            await self._typed.wait()
            await asyncio.sleep(_TYPING_PAUSE_SECONDS)
            self._typed.clear()
            touched, self._touched = self._touched, set()
            for member in [member for member in self._watched if self._is_affected(member, touched)]:
                with suppress(RequestError):
                    await self.refresh_if_free(await self._registry.find(member.id))

    async def follow_renames(self) -> None:
        self._follows_moves = True
        while True:
            old, new = await self._moves.get()
            try:
                with suppress(RequestError):
                    for agent in await self._registry.agents(_UNCLOSED, None):
                        if agent.proposal and not agent.active:
                            await self._follow_rename(await self._registry.find(agent.id), old, new)
            finally:
                self._moves.task_done()

    async def settle_unsaved(self) -> None:
        """Looks at what is applied to buffers alone, since another editor may have crashed with them."""
        folders, journal = list(self._services.workspace.folders), self._services.journal
        for agent_id in await journal.call(journal.store.unsaved, folders):
            await self.refresh_if_free(await self._registry.find(agent_id))
            await journal.settle()

    async def caught_up(self) -> None:
        """Returns once the hunks have followed every rename so far."""
        await self._moves.join()

    def watch(self, member: AgentState) -> None:
        is_unsettled = member.work.landing_error or member.work.hunk_set.has_unsaved
        if member.has_open_proposal or (is_unsettled and member.agent.state != "closed"):
            self._watched[member] = None
        else:
            self._watched.pop(member, None)
            self._contexts.pop(member, None)

    async def refresh_if_free(self, member: AgentState) -> None:
        if member.agent.active or member.agent.state == "closed" or member.tree.deciding.locked():
            return
        hunk_set, found, summary = await self._proposals.assess(member)
        if member in self._watched:
            self._contexts[member] = _HunkContexts(member.tree.folder, hunk_set, found)
        if hunk_set is not member.work.hunk_set or summary != member.agent.proposal:
            with suppress(InvalidState):  # it is another process's to keep true
                async with self._registry.holding(member.id), member.tree.deciding:
                    if not member.agent.active:
                        await self._proposals.refresh(member)
                        self.watch(member)

    def _is_affected(self, member: AgentState, touched: set[Path]) -> bool:
        if (known := self._contexts.get(member)) and known.hunk_set is member.work.hunk_set:
            return not all(known.follows(path, self._services.workspace.buffers.open.get(path)) for path in touched)
        return any(member.tree.folder / entry.path in touched for entry in member.work.hunk_set.entries)

    def _heard(self, path: Path) -> None:
        if self._watched:
            self._touched.add(path)
            self._typed.set()

    def _renamed(self, old: Path, new: Path) -> None:
        for member in self._writers():
            member.sync.moves += filter(None, [_move_in(member, old, new)])
        if self._follows_moves:
            self._moves.put_nowait((old, new))

    async def _follow_rename(self, member: AgentState, old: Path, new: Path) -> None:
        hunk_set = member.work.hunk_set
        if (move := _move_in(member, old, new)) and hunk_set.after_move(*move) is not hunk_set:
            with suppress(InvalidState):  # it then conflicts
                async with self._registry.holding(member.id), member.tree.deciding:
                    # Its own rename may have been taken back since. Any other name may be one step of a swap.
                    if os.path.lexists(new) or not _renames_to(member.work.hunk_set, move[1]):
                        member.sync.moves.append(move)
                    if not member.agent.active:
                        await self._proposals.refresh(member)


def _renames_to(hunk_set: HunkSet, path: str) -> bool:
    steps = (step for entry in hunk_set.entries for step in (entry.patch, entry.undo))
    return any(isinstance(step, RenamePatch) and step.new == path for step in steps)


def _move_in(member: AgentState, old: Path, new: Path) -> tuple[str, str] | None:
    before, after = relative(member.tree.view, old), relative(member.tree.view, new)
    return (before, after) if before and after and ".git" not in after.split("/") else None
