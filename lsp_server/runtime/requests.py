"""Sends an agent's thread to its model, within the window and the tree's budget."""

from collections.abc import Sequence

from anyio import to_thread
from attrs import evolve

from lsp_server.models.messages import ContextOverflow, Message, Model, Request, ToolSpec
from lsp_server.models.tokens import estimate_tokens
from lsp_server.runtime.budget import check_budget, spend
from lsp_server.runtime.compaction import compacted, tokens_of
from lsp_server.runtime.context import Context

_COMPACT_AT = 0.8  # of the window; the rest is for the reply
_COMPACT_TO = 0.5  # far enough that it is rare, since each time spoils the provider's cache
_OVERFLOW_RETRIES = 3


class Requests:
    def __init__(self, context: Context, model: Model, effort: str | None) -> None:
        self._context = context
        self._member = context.member
        self._model = model
        self._effort = effort
        self._window = context.window = model.context_window
        self._counted = self._tokens = 0  # the first so many messages hold so many tokens
        self._is_streaming = False

    async def send(self, system: str, tools: Sequence[ToolSpec], *, closing: bool = False) -> Message:
        """The reply has joined the thread and the transcript."""
        member = self._member
        check_budget(self._context)
        fixed = estimate_tokens(system, (), tools)
        if fixed + self._thread_tokens() > self._window * _COMPACT_AT:
            await self._compact(fixed)
        for retries_left in reversed(range(_OVERFLOW_RETRIES + 1)):
            member.update(activity="Thinking")
            await member.tree.journal.flush()
            request = Request(system, tuple(member.messages), tools, self._effort, member.id, retry=not closing)
            try:
                reply = await self._model.complete(request, self)
                break
            except ContextOverflow as overflow:
                # The provider counts better than we do, so its refusal says how much room there really is.
                refused = fixed + self._thread_tokens()
                self._window = self._context.window = min(self._window, overflow.window or refused, refused)
                if closing or not retries_left or not await self._compact(fixed):
                    raise
        was_streaming, self._is_streaming = self._is_streaming, False
        message = evolve(reply.message, calls=()) if not tools else reply.message
        self._tokens, self._counted = max(self._thread_tokens(), reply.usage.input_tokens - fixed), len(member.messages)
        if message.text or message.calls:  # some providers refuse a thread that holds an empty turn
            member.say(message)
        if message.text or was_streaming:
            member.emit("message", message.text, role="assistant")
        member.update(rounds=member.agent.rounds + (not closing))
        spend(self._context, reply.usage)
        return message

    def abandon(self) -> None:
        if self._is_streaming:
            self.restarted("The reply was abandoned.")

    def text(self, delta: str) -> None:
        if not self._is_streaming:
            self._is_streaming = True
            self._member.update(activity="Writing")
        self._member.stream(delta)

    def waiting(self, why: str | None) -> None:
        self._member.update(activity=why or "Thinking")

    def restarted(self, why: str) -> None:
        self._is_streaming = False
        self._member.emit("notice", why, drops_deltas=True)

    def _thread_tokens(self) -> int:
        messages = self._member.messages
        self._tokens += sum(map(tokens_of, messages[self._counted :]))
        self._counted = len(messages)
        return self._tokens

    async def _compact(self, fixed: int) -> bool:
        messages = self._member.messages
        estimated = sum(map(tokens_of, messages))
        room = max(self._window * _COMPACT_TO - fixed, self._window / 8) * estimated / max(self._thread_tokens(), 1)
        shorter = await to_thread.run_sync(compacted, messages, int(room))
        if shorter == messages:
            return False
        self._member.rewrite(shorter)
        self._counted = self._tokens = 0
        self._context.notice("The thread was compacted to fit the model's context window.")
        return True
