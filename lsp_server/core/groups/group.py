"""What both kinds of group do: wake their members, pass messages on, and wait."""

from collections.abc import Awaitable, Callable, Iterable, Sequence

import anyio

from lsp_server.core.supervisor import Supervisor
from lsp_server.proposals.service import Proposals
from lsp_server.runtime.run import Run
from lsp_server.state.agent import AgentState


class Group:
    """For one run of the parent."""

    def __init__(self, supervisor: Supervisor, agent: AgentState) -> None:
        self._supervisor, self._runs, self._agent = supervisor, supervisor.runs, agent
        self._client = agent.tree.client
        self._proposals = Proposals(self._client)

    def _take_message(self) -> str | None:
        inbox = self._agent.progress.inbox
        self._agent.update_progress(inbox=())
        return "\n\n".join(inbox) or None

    async def _wake(self, members: Iterable[AgentState], message: str | None) -> None:
        """Without a message they go on with their task."""
        with anyio.CancelScope(shield=True):
            for member in members:
                if member.snapshot.state == "closed":
                    continue
                member.update_progress(approved=True)
                if message:
                    await self._supervisor.deliver(self._client, member, message)
                elif not member.is_running:
                    async with member.tree.lock:
                        await self._supervisor.go_on(self._client, member)

    async def _until_all_ended(self, run: Run, ended: Callable[[Sequence[AgentState]], Awaitable[None]]) -> None:
        """`ended` hears of each member that has. A message that comes meanwhile goes to those at work."""
        members = self._agent.children
        while True:
            if (at_work := [each for each in members if each.is_running]) and (message := self._take_message()):
                await self._wake(at_work, message)
            if run.ended_children:
                done, run.ended_children = run.ended_children, []
                await ended(done)
            elif any(each.is_running for each in members):
                await run.news.wait()
                run.news.clear()
            else:
                return
