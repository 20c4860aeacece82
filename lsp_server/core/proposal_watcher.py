"""Keeps the proposals of agents that have ended true, while the user types, saves, discards and renames."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import anyio

from lsp_server.concurrency import Flag
from lsp_server.core.registry import Registry
from lsp_server.drafts.buffers import Buffer
from lsp_server.drafts.file_merge import FileMerge
from lsp_server.drafts.hunk_context import HunkContext
from lsp_server.drafts.hunk_set import HunkSet, by_path
from lsp_server.drafts.patches import RenamePatch, sides
from lsp_server.drafts.view import relative
from lsp_server.proposals.service import Proposals
from lsp_server.protocol.errors import InvalidState, RequestError
from lsp_server.protocol.types import UNCLOSED_STATES
from lsp_server.state.agent import AgentState
from lsp_server.state.client import Client
from lsp_server.state.events import AgentTouched, ClientEvent, FileChanged, FileRenamed
from lsp_server.store.database import StoreError

_TYPING_PAUSE_SECONDS = 0.3
_MOST_RENAMES = 100_000  # that wait. The hunks of a file whose rename is missed conflict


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
    """For one client."""

    def __init__(self, client: Client, registry: Registry, writers: Callable[[], Iterable[AgentState]]) -> None:
        self._client = client
        self._registry = registry
        self._proposals = Proposals(client)
        self._writers = writers
        self._watched: dict[AgentState, None] = {}
        self._contexts: dict[AgentState, _HunkContexts] = {}
        self._touched: set[Path] = set()
        self._renames: deque[FileRenamed] = deque(maxlen=_MOST_RENAMES)
        self._following_renames = anyio.Lock(fast_acquire=True)
        self._typed, self._renamed = Flag(), Flag()

    async def follow_typing(self) -> None:
        """A conflict comes or goes, a late edit shows, a buffer is discarded."""
        with self._client.reporting("Looking at the open proposals"), suppress(RequestError):
            for agent in await self._registry.undecided(self._client):
                self.watch(agent)
            await self.settle_unsaved()
        while True:
            await self._typed.wait()
            await anyio.sleep(_TYPING_PAUSE_SECONDS)
            self._typed.clear()
            touched, self._touched = self._touched, set()
            for agent in [agent for agent in self._watched if self._is_affected(agent, touched)]:
                with self._client.reporting("Merging a proposal with your typing"), suppress(RequestError):
                    await self.refresh_if_free(await self._registry.find(agent.id, self._client))

    async def follow_renames(self) -> None:
        while True:
            await self._renamed.wait()
            self._renamed.clear()
            with self._client.reporting("Following a rename"):
                await self.catch_up()

    async def catch_up(self) -> None:
        """Returns once the hunks have followed every rename so far."""
        async with self._following_renames:
            while self._renames:
                rename = self._renames.popleft()
                with suppress(RequestError):
                    for each in await self._registry.agents(self._client, UNCLOSED_STATES, None):
                        if each.proposal and not each.active:
                            await self._follow_rename(await self._registry.find(each.id, self._client), rename)

    async def settle_unsaved(self) -> None:
        """Looks at what is applied to buffers alone, since another editor may have crashed with them."""
        for agent in await self._registry.unsaved(self._client):
            await self.refresh_if_free(agent)
            with suppress(StoreError):
                await agent.sink.flush()

    def heard(self, event: ClientEvent) -> None:
        match event:
            case AgentTouched(agent_id):
                self.watch(self._registry.loaded[agent_id])
            case FileChanged(path) if self._watched:
                self._touched.add(path)
                self._typed.set()
            case FileRenamed():
                for agent in self._writers():
                    agent.sync.moves += filter(None, [_move_in(agent, event)])
                self._renames.append(event)
                self._renamed.set()

    def watch(self, agent: AgentState) -> None:
        is_unsettled = agent.progress.landing_error or agent.progress.hunk_set.has_unsaved
        if agent.snapshot.has_open_proposal or (is_unsettled and agent.snapshot.state != "closed"):
            self._watched[agent] = None
        else:
            self._watched.pop(agent, None)
            self._contexts.pop(agent, None)

    async def refresh_if_free(self, agent: AgentState) -> None:
        if agent.snapshot.active or agent.snapshot.state == "closed" or agent.tree.lock.locked():
            return
        hunk_set, found, summary = await self._proposals.assess(agent)
        if agent in self._watched:
            self._contexts[agent] = _HunkContexts(agent.tree.folder, hunk_set, found)
        if hunk_set is not agent.progress.hunk_set or summary != agent.snapshot.proposal:
            with suppress(InvalidState):  # it is another process's to keep true
                async with self._registry.holding(agent.id, self._client), agent.tree.lock:
                    if not agent.snapshot.active:
                        await self._proposals.refresh(agent)
                        self.watch(agent)

    def _is_affected(self, agent: AgentState, touched: set[Path]) -> bool:
        if (known := self._contexts.get(agent)) and known.hunk_set is agent.progress.hunk_set:
            return not all(known.follows(path, self._client.workspace.buffers.open.get(path)) for path in touched)
        return any(agent.tree.folder / entry.path in touched for entry in agent.progress.hunk_set.entries)

    async def _follow_rename(self, agent: AgentState, rename: FileRenamed) -> None:
        hunk_set = agent.progress.hunk_set
        if (move := _move_in(agent, rename)) and hunk_set.after_move(*move) is not hunk_set:
            with suppress(InvalidState):  # it then conflicts
                async with self._registry.holding(agent.id, self._client), agent.tree.lock:
                    # Its own rename may have been taken back since. Any other name may be one step of a swap.
                    if os.path.lexists(rename.new) or not _renames_to(agent.progress.hunk_set, move[1]):
                        agent.sync.moves.append(move)
                    if not agent.snapshot.active:
                        await self._proposals.refresh(agent)


def _renames_to(hunk_set: HunkSet, path: str) -> bool:
    steps = (step for entry in hunk_set.entries for step in (entry.patch, entry.undo))
    return any(isinstance(step, RenamePatch) and step.new == path for step in steps)


def _move_in(agent: AgentState, rename: FileRenamed) -> tuple[str, str] | None:
    before, after = relative(agent.tree.view, rename.old), relative(agent.tree.view, rename.new)
    return (before, after) if before and after and ".git" not in after.split("/") else None
