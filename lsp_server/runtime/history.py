"""The messages of one run, as the model sees them. Each change goes to the store."""

from collections.abc import Awaitable, Callable, Sequence

from anyio import to_thread
from attrs import evolve

from lsp_server.models.messages import Message, ToolCall
from lsp_server.protocol.visible import cut_middle
from lsp_server.runtime.compaction import compacted, summary_point, tokens_of, with_summary
from lsp_server.runtime.context import Context

_INTERRUPTED = "The user interrupted your last turn on purpose. A tool call that was under way may be partly done."
_UNANSWERED = "Interrupted before there was a result. It may be partly done: check before you repeat it."
_MOST_SUMMARY_WORDS = 1500
_MOST_IMAGE_BYTES = 16 * 1024 * 1024

Summarize = Callable[[Sequence[Message], int], Awaitable[str | None]]  # in at most so many words


class History:
    def __init__(self, context: Context, earlier: Sequence[Message]) -> None:
        self.messages = list(earlier)
        self.last_reply: str | None = None  # of this run
        self._context = context
        self._agent = context.agent
        self._counted = self._tokens = 0  # the first so many messages hold so many tokens

    def append(self, message: Message) -> None:
        self.messages.append(message)
        if message.role == "assistant" and message.text:
            self.last_reply = message.text
        self._agent.sink.messages_changed(self._agent, self.messages, len(self.messages) - 1)

    def drain_inbox(self) -> list[str]:
        """Each message that waits, the first with the news since the model's last round."""
        progress, masker = self._agent.progress, self._context.masking.masker
        if inbox := list(progress.inbox):
            inbox[0] = "\n\n".join([*(f"[{masker.mask(note)}]" for note in progress.notes), inbox[0]])
            self._agent.update_progress(inbox=(), notes=())
        return inbox

    def note_interruption(self) -> None:
        notes = self._agent.progress.notes
        if self._agent.settings.agents.interrupt_message and _INTERRUPTED not in notes:
            self._agent.update_progress(notes=(*notes, _INTERRUPTED))

    def answer_open_calls(self) -> None:
        """Providers refuse a thread in which a call has no result."""
        for call in self.open_calls():
            self.append(Message("tool", _UNANSWERED, call_id=call.id, is_error=True))
            self._agent.emit("toolResult", _UNANSWERED, call_id=call.id, tool=call.name, is_error=True)

    def open_calls(self) -> list[ToolCall]:
        answered: set[str | None] = set()
        for message in reversed(self.messages):
            if message.role != "tool":
                return [call for call in message.calls if call.id not in answered]
            answered.add(message.call_id)
        return []

    def limit_images(self) -> None:
        """Providers limit a request's bytes too. The oldest pictures go, several at once for the cache's sake."""
        if sum(len(image.data) for message in self.messages for image in message.images) <= _MOST_IMAGE_BYTES:
            return
        sizes = [sum(len(image.data) for image in message.images) for message in self.messages]
        for place, message in enumerate(self.messages[:-1]):
            if message.images and sum(sizes[place:]) > _MOST_IMAGE_BYTES // 2:
                self.messages[place] = evolve(
                    message, text=f"{message.text}\n[Its pictures were removed to save room.]", images=()
                )
        self._counted = self._tokens = 0
        self._agent.sink.messages_changed(self._agent, self.messages, 0)

    def tokens(self) -> int:
        self._tokens += sum(map(tokens_of, self.messages[self._counted :]))
        self._counted = len(self.messages)
        return self._tokens

    def holds_at_least(self, tokens: int) -> None:
        """As the provider has counted."""
        self._tokens = max(self.tokens(), tokens)

    async def compact(self, tokens: float, summarize: Summarize | None) -> bool:
        """Whether it became shorter."""
        estimated = sum(map(tokens_of, self.messages))
        room, shorter = int(tokens * estimated / max(self.tokens(), 1)), self.messages
        if summarize and (cut := summary_point(self.messages, room)):
            words = min(room // 12, _MOST_SUMMARY_WORDS)
            if summary := await summarize(self.messages[:cut], words):
                shorter = with_summary(self.messages, cut, cut_middle(summary, 12 * words), room)
        shorter = await to_thread.run_sync(compacted, shorter, room)
        if shorter == self.messages:
            return False
        self.messages, self._counted, self._tokens = shorter, 0, 0
        self._agent.sink.messages_changed(self._agent, shorter, 0)
        self._context.notice("The thread was compacted to fit the model's context window.")
        return True


def with_calls_open(messages: Sequence[Message]) -> list[Message]:
    """As they were when the run was cut off."""
    kept = list(messages)
    while kept and (kept[-1].role, kept[-1].text) == ("tool", _UNANSWERED):
        kept.pop()
    return kept
