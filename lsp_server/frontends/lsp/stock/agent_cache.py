"""The agents as the editor was last told of them, and their proposals against the buffers as they are now."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from operator import is_
from pathlib import Path

from attrs import evolve, frozen

from lsp_server.core.core import Core
from lsp_server.drafts.buffers import Buffer
from lsp_server.drafts.hunk_context import HunkContext, Typing
from lsp_server.protocol.errors import RequestError
from lsp_server.protocol.methods import ListParams
from lsp_server.protocol.types import Agent, Hunk, Position, Proposal, ProposalFile, Range
from lsp_server.state.agent import AgentState

_EARLIER_AGENTS = 200  # of those that were in the store at the start


@frozen
class Origin:
    """Where the user was on starting an agent."""

    uri: str
    line: int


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


class AgentCache:
    def __init__(self, core: Core) -> None:
        self.agents: dict[str, Agent] = {}  # oldest first, and none that is closed
        self.origins: dict[str, Origin] = {}
        self.unread: dict[str, None] = {}  # agents that ended with nothing to review, and were not looked at since
        self.on_end: list[Callable[[Agent], None]] = []
        self._core = core
        self._folders: set[Path] = set()
        self._loading = asyncio.Lock()
        self._heard_of: set[str] = set()
        self._members: dict[str, AgentState] = {}  # finding one waits for the store, which a keystroke must not
        self._reviews: dict[str, ProposalView] = {}
        self._paths: dict[str, set[Path]] = {}
        self._contexts: dict[str, dict[Path, HunkContext]] = {}
        self._changes = 0
        self._outdated: dict[str, int] = {}  # with the count of changes at that moment

    async def load(self) -> None:
        """Reads the store, once for each set of folders. If it is damaged, whatever needs it says so."""
        async with self._loading:
            if self._folders != (folders := set(self._core.services.workspace.folders)):
                with suppress(RequestError):
                    stored = (await self._core.agents(ListParams(limit=_EARLIER_AGENTS))).agents
                    self.agents = {agent.id: agent for agent in stored} | self.agents
                self._folders = folders

    @property
    def has_news(self) -> bool:
        """Whether there is an agent to look at, beyond those that an earlier session has finished with."""
        return any(
            id_ in self._heard_of or agent.active or agent.has_open_proposal for id_, agent in self.agents.items()
        )

    def agent_changed(self, agent: Agent) -> None:
        before, self.agents[agent.id] = self.agents.get(agent.id), agent
        self._heard_of.add(agent.id)
        self._members.pop(agent.id, None)  # another process may have changed it
        if agent.state == "closed":
            for known in (self.agents, self.origins, self.unread, self._reviews, self._paths, self._outdated):
                known.pop(agent.id, None)
            self._contexts.pop(agent.id, None)
        elif agent.active:
            self.unread.pop(agent.id, None)
        else:
            self.outdate(agent.id)
            if before and before.active and agent.parent_id is None:
                if agent.proposal is None and agent.stop_reason not in ("stopped", "denied"):
                    self.unread[agent.id] = None
                for listener in self.on_end:
                    listener(agent)

    def file_changed(self, path: Path) -> None:
        for agent_id, paths in self._paths.items():
            if not paths or path in paths:
                self._changes += 1
                self._outdated[agent_id] = self._changes

    def outdate(self, agent_id: str) -> None:
        self._contexts.pop(agent_id, None)
        self._changes += 1
        self._outdated[agent_id] = self._changes

    def root_of(self, agent_id: str) -> str:
        agent = self.agents.get(agent_id)
        return self.root_of(agent.parent_id) if agent and agent.parent_id else agent_id

    def is_for_the_user(self, agent: Agent) -> bool:
        """Whether its proposal has hunks that the user can decide on, or undo, at this moment."""
        parent = self.agents.get(agent.parent_id or "")
        if agent.proposal is None or agent.active or (parent and parent.active):
            return False
        return agent.has_open_proposal or agent.proposal.applied_hunks > 0

    async def reviews(self, path: Path | None = None, *, undecided: bool = False) -> list[ProposalView]:
        """Newest first. With a path, only those that change that file."""
        found = []
        for agent in [agent for agent in reversed(self.agents.values()) if self.is_for_the_user(agent)]:
            known = self._reviews.get(agent.id)
            is_elsewhere = path and known and known.agent == agent and path not in self._paths[agent.id]
            if is_elsewhere or (undecided and not agent.has_open_proposal):
                continue
            if (review := await self.review(agent)) and (path is None or path in self._paths.get(agent.id, ())):
                found.append(review)
        return found

    async def review(self, agent: Agent) -> ProposalView | None:
        if (known := self._reviews.get(agent.id)) and agent.id not in self._outdated:
            return known
        if known and (moved := self._after_typing(known)):
            del self._outdated[agent.id]
            self._reviews[agent.id] = moved
            return moved
        buffers = self._core.services.workspace.buffers.open
        asked_at, services = self._outdated.get(agent.id), self._core.services
        self._paths.setdefault(agent.id, set())
        try:
            member = self._members.get(agent.id) or await services.registry.find(agent.id)
            if self.agents.get(agent.id) is agent:
                self._members[agent.id] = member
            proposal = await services.proposals.get(member)
        except RequestError:
            return None
        review = ProposalView(
            agent, proposal, member.tree.folder, frozenset(each.id for each in member.work.hunk_set.undoable)
        )
        if self._outdated.get(agent.id) == asked_at:
            self._outdated.pop(agent.id, None)
            self._contexts[agent.id] = _contexts(review, buffers)
        self._reviews[agent.id] = review
        self._paths[agent.id] = {review.folder / location_of(file)[0] for file in review.files}
        return review

    def _after_typing(self, review: ProposalView) -> ProposalView | None:
        """None unless all that has happened is typing far from its hunks."""
        known, files = self._contexts.pop(review.agent.id, None), []
        if not known:
            return None
        for file in review.proposal.files:
            path = review.real(file.path)
            if not (moved := known[path].after(self._core.services.workspace.buffers.open.get(path))):
                return None
            known[path], typing = moved
            files.append(evolve(file, hunks=tuple(_moved(h, typing) for h in file.hunks)) if typing.growth else file)
        self._contexts[review.agent.id] = known
        is_same = all(map(is_, files, review.proposal.files))
        return review if is_same else evolve(review, proposal=evolve(review.proposal, files=tuple(files)))


def _contexts(review: ProposalView, buffers: Mapping[Path, Buffer]) -> dict[Path, HunkContext]:
    """Empty unless it only changes lines of open files."""
    found = {}
    for file in review.files:
        if review.proposal.earlier or file.kind != "modify" or not (buffer := buffers.get(review.folder / file.path)):
            return {}
        places = [(hunk.range.start.line, hunk.range.end.line) for hunk in file.hunks]
        sides = (side for hunk in file.hunks for side in (hunk.old_text, hunk.new_text))
        found[review.folder / file.path] = HunkContext.of(buffer, places, sides)
    return found


def _moved(hunk: Hunk, typing: Typing) -> Hunk:
    by, ends = typing.moves(hunk.range.start.line), (hunk.range.start, hunk.range.end)
    return evolve(hunk, range=Range(*(Position(end.line + by, end.character) for end in ends))) if by else hunk
