"""An agent that is a program of its own, behind the same face as the model loop."""

import anyio

from lsp_server.agents.context import Context
from lsp_server.agents.conversation.loop import note_interruption, take_mail
from lsp_server.agents.conversation.spending import check_budget, spend
from lsp_server.agents.ending import Ending
from lsp_server.agents.external import run_external
from lsp_server.config.settings import ExternalAgent
from lsp_server.models.messages import Message
from lsp_server.protocol.types import Usage
from lsp_server.sandbox.service import Shell


class ExternalLoop:
    has_rounds_left = True  # it keeps its own count

    def __init__(self, context: Context, agent: ExternalAgent, shell: Shell) -> None:
        self._context = context
        self._member = context.member
        self._agent = agent
        self._shell = shell

    async def until_answer(self) -> Ending:
        context, member = self._context, self._member
        while True:
            await context.seat.take()
            check_budget(context)
            earlier = tuple(member.messages)
            member.update(activity=f"Running {self._agent.name}")
            with context.step():
                try:
                    result = await run_external(
                        self._agent,
                        self._shell,
                        context,
                        self._next_message() or "Go on.",
                        member.emit,
                        self._next_message,
                        earlier=earlier,
                        spent=self._spent,
                    )
                finally:
                    with anyio.CancelScope(shield=True):
                        await context.services.proposals.record(member)
                member.say(result.message)
                return Ending("done", result.text)
            note_interruption(context)

    def _next_message(self) -> str | None:
        if text := "\n\n".join(take_mail(self._member)):
            self._member.say(Message("user", text))
        return text or None

    def _spent(self, usage: Usage) -> None:
        self._member.update(rounds=self._member.agent.rounds + 1)
        spend(self._context, usage)
