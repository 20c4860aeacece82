"""Proposals against the buffers as they are now, cheap enough to ask for at each keystroke."""

from collections.abc import Mapping
from functools import lru_cache
from operator import is_
from pathlib import Path

from attrs import define, evolve, frozen

from lsp_server.core.registry import Registry
from lsp_server.drafts.buffers import Buffer
from lsp_server.drafts.hunk_context import HunkContext, Typing
from lsp_server.proposals.service import Proposals
from lsp_server.protocol.errors import RequestError
from lsp_server.protocol.types import Agent, Hunk, Position, Proposal, ProposalFile, Range
from lsp_server.state.agent import AgentState
from lsp_server.state.client import Client
from lsp_server.state.events import AgentStored, ClientEvent, FileChanged


@frozen
class ProposalView:
    agent: Agent
    proposal: Proposal
    folder: Path
    undoable: frozenset[str]  # not those hunks that the user had typed already, or that went to a parent

    @property
    def files(self) -> tuple[ProposalFile, ...]:
        return (*self.proposal.files, *self.proposal.earlier)

    def real(self, path: str) -> Path:
        return _joined(self.folder, path)


@lru_cache(maxsize=1024)  # each keystroke asks for every proposal, and a new path is slow
def _joined(folder: Path, path: str) -> Path:
    return folder / path


def location_of(file: ProposalFile) -> tuple[str, str]:
    """The path and the URI under which the user has it now."""
    has_moved = any(hunk.renames and hunk.state == "applied" for hunk in file.hunks)
    return (file.old_path, file.old_uri) if file.old_path and file.old_uri and not has_moved else (file.path, file.uri)


@define
class _Cached:
    state: AgentState | None = None  # finding one waits for the store, which a keystroke must not
    view: ProposalView | None = None
    hunk_set: object = None
    paths: frozenset[Path] = frozenset()
    contexts: dict[Path, HunkContext] | None = None
    changes: int = 0  # of its files, since the view was made


class ProposalViews:
    def __init__(self, client: Client, registry: Registry) -> None:
        self._client, self._registry = client, registry
        self._cache: dict[str, _Cached] = {}

    def heard(self, event: ClientEvent) -> None:
        if isinstance(event, AgentStored):
            self._cache.pop(event.agent.id, None)
        elif isinstance(event, FileChanged):
            for cached in self._cache.values():
                if not cached.paths or event.path in cached.paths:
                    cached.changes += 1

    async def get(self, agent: Agent, changing: Path | None = None) -> ProposalView | None:
        """None if it has no proposal, or none that is `changing` this file."""
        cached = self._cache.get(agent.id) or self._cache.setdefault(agent.id, _Cached())
        if not (cached.state and cached.view) or cached.state.progress.hunk_set is not cached.hunk_set:
            await self._renew(agent, cached)
        elif changing and changing not in cached.paths:
            return None
        elif cached.changes and not self._follow_typing(cached):
            await self._renew(agent, cached)
        return cached.view if changing is None or changing in cached.paths else None

    async def _renew(self, agent: Agent, cached: _Cached) -> None:
        buffers, changes = self._client.workspace.buffers.open, cached.changes
        try:
            state = cached.state = cached.state or await self._registry.find(agent.id, self._client)
            hunk_set, proposal = state.progress.hunk_set, await Proposals(self._client).get(state)
        except RequestError:
            cached.view = None
            return
        view = ProposalView(agent, proposal, state.tree.folder, frozenset(each.id for each in hunk_set.undoable))
        cached.view, cached.hunk_set = view, hunk_set
        cached.paths = frozenset(view.folder / location_of(file)[0] for file in view.files)
        if cached.changes == changes:
            cached.changes, cached.contexts = 0, _contexts(view, buffers)
        else:
            cached.contexts = None

    def _follow_typing(self, cached: _Cached) -> bool:
        """Whether all that has happened is typing far from its hunks."""
        view, known, files = cached.view, cached.contexts, []
        cached.contexts = None
        if not (view and known):
            return False
        for file in view.proposal.files:
            path = view.real(file.path)
            if not (moved := known[path].after(self._client.workspace.buffers.open.get(path))):
                return False
            known[path], typing = moved
            files.append(evolve(file, hunks=tuple(_moved(h, typing) for h in file.hunks)) if typing.growth else file)
        cached.changes, cached.contexts = 0, known
        if not all(map(is_, files, view.proposal.files)):
            cached.view = evolve(view, proposal=evolve(view.proposal, files=tuple(files)))
        return True


def _contexts(view: ProposalView, buffers: Mapping[Path, Buffer]) -> dict[Path, HunkContext]:
    """Empty unless it only changes lines of open files."""
    found = {}
    for file in view.files:
        if view.proposal.earlier or file.kind != "modify" or not (buffer := buffers.get(view.folder / file.path)):
            return {}
        places = [(hunk.range.start.line, hunk.range.end.line) for hunk in file.hunks]
        sides = (side for hunk in file.hunks for side in (hunk.old_text, hunk.new_text))
        found[view.folder / file.path] = HunkContext.of(buffer, places, sides)
    return found


def _moved(hunk: Hunk, typing: Typing) -> Hunk:
    by, ends = typing.moves(hunk.range.start.line), (hunk.range.start, hunk.range.end)
    return evolve(hunk, range=Range(*(Position(end.line + by, end.character) for end in ends))) if by else hunk
