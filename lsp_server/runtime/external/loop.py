"""An agent that is a program of its own, behind the same face as the model loop."""

import anyio
from attrs import evolve

from lsp_server.config.settings import ExternalAgent
from lsp_server.models.messages import Message
from lsp_server.protocol.types import Usage
from lsp_server.runtime.budget import check_budget, spend
from lsp_server.runtime.context import Context
from lsp_server.runtime.external import ExternalFailure, run_external
from lsp_server.runtime.external.masked_events import MaskedThread
from lsp_server.runtime.loop import note_interruption, take_mail
from lsp_server.sandbox.service import Shell
from lsp_server.state.run_result import RunResult


class ExternalLoop:
    has_rounds_left = True  # it keeps its own count

    def __init__(self, context: Context, agent: ExternalAgent, shell: Shell) -> None:
        self._context = context
        self._member = context.member
        self._agent = agent
        self._shell = shell

    async def until_answer(self) -> RunResult:
        context, member = self._context, self._member
        while True:
            await context.permit.take()
            check_budget(context)
            earlier = tuple(member.messages)
            member.update(activity=f"Running {self._agent.name}")
            with context.step():
                await context.masking.refresh()
                before = member.draft.changes
                try:
                    result = await run_external(
                        self._agent,
                        self._shell,
                        context,
                        self._next_message() or "Go on.",
                        MaskedThread(member, context.masking),
                        self._next_message,
                        earlier=earlier,
                        spent=self._spent,
                    )
                except ExternalFailure as failure:
                    raise ExternalFailure(context.masking.masker.mask(str(failure))) from None
                finally:
                    with anyio.CancelScope(shield=True):
                        refused = await anyio.to_thread.run_sync(context.masking.refuse_masks_written, before)
                        await context.services.proposals.record(member)
                if refused:
                    raise ExternalFailure(f"{self._agent.name} wrote a mask in place of a secret value. {refused}")
                text = context.masking.masker.mask(result.text)
                member.say(evolve(result.message, text=text))
                return RunResult("done", text)
            note_interruption(context)

    def _next_message(self) -> str | None:
        if text := "\n\n".join(take_mail(self._context)):
            self._member.say(Message("user", text))
        return text or None

    def _spent(self, usage: Usage) -> None:
        self._member.update(rounds=self._member.agent.rounds + 1)
        spend(self._context, usage)
