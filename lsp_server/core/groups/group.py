"""What both kinds of group do: wake their members, pass messages on, and wait."""

from collections.abc import Awaitable, Callable, Iterable, Sequence

import anyio

from lsp_server.core.supervisor import Supervisor
from lsp_server.proposals.service import Proposals
from lsp_server.protocol.errors import InvalidState
from lsp_server.runtime.run import Run
from lsp_server.state.agent import AgentState


class Group:
    """For one run of the parent."""

    def __init__(self, supervisor: Supervisor, agent: AgentState) -> None:
        self._supervisor, self._runs, self._agent = supervisor, supervisor.runs, agent
        self._client = agent.tree.client
        self._proposals = Proposals(self._client)
        self._is_fresh = not agent.snapshot.ended_at  # its members begin with it

    async def _pass_on(self, members: Sequence[AgentState]) -> None:
        """Gives them the group's messages. All have those before any is woken, so a kill keeps them from none."""
        inbox = self._agent.progress.inbox
        self._agent.update_progress(inbox=())
        if not (members := [each for each in members if each.snapshot.state != "closed"]):
            raise InvalidState("closed", "The agents that the message is for are closed. Start a new one.")
        for member in members:
            member.update_progress(approved=True)
            member.enqueue("\n\n".join(inbox))
        with anyio.CancelScope(shield=True):
            for member in members:
                if member.progress.inbox:
                    await self._supervisor.deliver(self._client, member, None)

    async def _resume(self, members: Iterable[AgentState]) -> None:
        with anyio.CancelScope(shield=True):
            for member in members:
                async with member.tree.lock:
                    if member.snapshot.state == "closed" or member.is_running:
                        continue
                    member.update_progress(approved=True)
                    if member.snapshot.state == "completed" and member.progress.inbox:
                        await self._supervisor.activate(self._client, member, None)
                    else:
                        await self._supervisor.go_on(self._client, member)

    async def _until_all_ended(
        self, run: Run, ended: Callable[[Sequence[AgentState]], Awaitable[None]], listeners: Sequence[AgentState]
    ) -> None:
        """`ended` hears of each member that has. A message goes to the `listeners`, or waits if there are none."""
        while True:
            if listeners and self._agent.progress.inbox:
                await self._pass_on(listeners)
            elif run.ended_children:
                done, run.ended_children = run.ended_children, []
                await ended(done)
            elif any(each.is_running for each in self._agent.children):
                await run.news.wait()
                run.news.clear()
            else:
                return
