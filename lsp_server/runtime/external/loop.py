"""An agent that is a program of its own, behind the same face as the model loop."""

from typing import Unpack

import anyio
from attrs import evolve

from lsp_server.config.settings import ExternalAgent
from lsp_server.drafts.masks import MaskedStream
from lsp_server.models.messages import Message
from lsp_server.proposals.service import Proposals
from lsp_server.protocol.types import EventKind
from lsp_server.runtime.budget import TokenBudget
from lsp_server.runtime.context import Context
from lsp_server.runtime.external.outcome import ExternalFailure
from lsp_server.runtime.external.run import run_external
from lsp_server.runtime.history import History
from lsp_server.runtime.masking import Masking
from lsp_server.sandbox.service import Shell
from lsp_server.state.agent import AgentState, EventFields
from lsp_server.state.run_result import RunResult


class ExternalLoop:
    has_rounds_left = True  # it keeps its own count

    def __init__(
        self, program: ExternalAgent, shell: Shell, history: History, context: Context, budget: TokenBudget
    ) -> None:
        self._program, self._shell, self._history = program, shell, history
        self._context, self._budget = context, budget

    async def run(self) -> RunResult:
        while True:
            await self._context.permit.take()
            self._budget.check()
            with self._context.interruptible():
                return RunResult("done", await self._step())
            self._history.note_interruption()

    async def _step(self) -> str:
        agent, masking = self._context.agent, self._context.masking
        agent.set_activity(f"Running {self._program.name}")
        await masking.refresh()
        earlier, before = tuple(self._history.messages), agent.draft.changes
        try:
            result = await run_external(
                self._program,
                self._shell,
                self._context,
                self._next_message() or "Go on.",
                MaskedEvents(agent, masking),
                self._next_message,
                earlier=earlier,
                spent=self._budget.spend,
            )
        except ExternalFailure as failure:
            raise ExternalFailure(masking.masker.mask(str(failure))) from None
        finally:
            with anyio.CancelScope(shield=True):
                refused = await anyio.to_thread.run_sync(masking.refuse_masks_written, before)
                await Proposals(agent.tree.client).record(agent)
        if refused:
            raise ExternalFailure(f"{self._program.name} wrote a mask in place of a secret value. {refused}")
        text = masking.masker.mask(result.text)
        self._history.append(evolve(result.message, text=text))
        return text

    def _next_message(self) -> str | None:
        if text := "\n\n".join(self._history.drain_inbox()):
            self._history.append(Message("user", text))
        return text or None


class MaskedEvents:
    def __init__(self, agent: AgentState, masking: Masking) -> None:
        self._agent = agent
        self._masking = masking
        self._streams: dict[str | None, MaskedStream] = {}  # by call, since its calls may overlap

    def __call__(self, kind: EventKind, text: str, **fields: Unpack[EventFields]) -> None:
        call_id, masker = fields.get("call_id"), self._masking.masker
        if kind == "delta":
            self._delta(self._streams.setdefault(call_id, MaskedStream(masker)).feed(text), call_id)
            return
        if kind in ("message", "toolResult") and (stream := self._streams.pop(call_id, None)):
            self._delta(stream.flush(), call_id)
        if "arguments" in fields:
            fields["arguments"] = self._masking.mask_arguments(fields["arguments"])
        self._agent.emit(kind, masker.mask(text), **fields)

    def _delta(self, text: str, call_id: str | None) -> None:
        if text:
            self._agent.emit("delta", text, call_id=call_id)
