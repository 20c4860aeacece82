"""The agents as the editor was last told of them."""

from contextlib import suppress
from pathlib import Path

import anyio
from attrs import frozen

from lsp_server.client.api import Api
from lsp_server.client.proposal_views import ProposalView
from lsp_server.protocol.errors import RequestError
from lsp_server.protocol.methods import ListParams
from lsp_server.protocol.types import Agent

_EARLIER_AGENTS = 200  # of those that were in the store at the start


@frozen
class Origin:
    """Where the user was on starting an agent."""

    uri: str
    line: int


class AgentCache:
    def __init__(self, api: Api) -> None:
        self.agents: dict[str, Agent] = {}  # oldest first, and none that is closed
        self.origins: dict[str, Origin] = {}
        self.unread: dict[str, None] = {}  # agents that ended with nothing to review, and were not looked at since
        self._api = api
        self._folders: set[Path] = set()
        self._loading = anyio.Lock(fast_acquire=True)
        self._heard_of: set[str] = set()

    async def load(self) -> None:
        """Reads the store, once for each set of folders. If it is damaged, whatever needs it says so."""
        async with self._loading:
            if self._folders != (folders := set(self._api.workspace.folders)):
                with suppress(RequestError):
                    stored = (await self._api.agents.list(ListParams(limit=_EARLIER_AGENTS))).agents
                    self.agents = {agent.id: agent for agent in stored} | self.agents
                self._folders = folders

    @property
    def has_news(self) -> bool:
        """Whether there is an agent to look at, beyond those that an earlier session has finished with."""
        return any(
            id_ in self._heard_of or agent.active or agent.has_open_proposal for id_, agent in self.agents.items()
        )

    def update(self, agent: Agent) -> Agent | None:
        """Gives it as it was before."""
        before, self.agents[agent.id] = self.agents.get(agent.id), agent
        self._heard_of.add(agent.id)
        if agent.state == "closed":
            for known in (self.agents, self.origins, self.unread):
                known.pop(agent.id, None)
        elif agent.active:
            self.unread.pop(agent.id, None)
        elif has_just_ended(before, agent) and not agent.proposal and agent.stop_reason not in ("stopped", "denied"):
            self.unread[agent.id] = None
        return before

    def root_of(self, agent_id: str) -> str:
        agent = self.agents.get(agent_id)
        return self.root_of(agent.parent_id) if agent and agent.parent_id else agent_id

    def is_for_the_user(self, agent: Agent) -> bool:
        """Whether its proposal has hunks that the user can decide on, or undo, at this moment."""
        parent = self.agents.get(agent.parent_id or "")
        if agent.proposal is None or agent.attempt or agent.active or (parent and parent.active):
            return False
        return agent.has_open_proposal or agent.proposal.applied_hunks > 0

    async def reviews(self, path: Path | None = None, *, undecided: bool = False) -> list[ProposalView]:
        """Newest first. With a path, only those that change that file."""
        agents = [
            a
            for a in reversed(self.agents.values())
            if self.is_for_the_user(a) and (a.has_open_proposal or not undecided)
        ]
        return [view for agent in agents if (view := await self._api.views.get(agent, path))]


def has_just_ended(before: Agent | None, agent: Agent) -> bool:
    """Of those that the user started."""
    return bool(before and before.active and not agent.active and agent.state != "closed" and not agent.parent_id)
