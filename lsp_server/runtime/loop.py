"""Rounds of a request and its tool calls, until the model answers or a guard ends them."""

from collections.abc import Callable, Sequence
from typing import Protocol

from anyio import to_thread

from lsp_server.models.messages import Message, ModelError
from lsp_server.runtime.calls import Calls, answer_open_calls
from lsp_server.runtime.context import Context
from lsp_server.runtime.prompts import CLOSING, INTERRUPTED, system_prompt
from lsp_server.runtime.requests import Requests
from lsp_server.runtime.text_mode import replies
from lsp_server.state.run_result import RunResult, StopRun
from lsp_server.tools.tool import Tool

_TEXT_CORRECTIONS = 2


class Conversation(Protocol):
    @property
    def has_rounds_left(self) -> bool: ...

    async def until_answer(self) -> RunResult: ...


def take_mail(context: Context) -> list[str]:
    """Each message that waits, the first with the news since the model's last round."""
    member = context.member
    if not (inbox := list(member.work.inbox)):
        return []
    inbox[0] = "\n\n".join([*(f"[{context.masking.masker.mask(note)}]" for note in member.work.notes), inbox[0]])
    member.note(inbox=(), notes=())
    return inbox


def note_interruption(context: Context) -> None:
    if context.settings.agents.interrupt_message and INTERRUPTED not in context.member.work.notes:
        context.member.note(notes=(*context.member.work.notes, INTERRUPTED))


class ToolLoop:
    def __init__(
        self, context: Context, requests: Requests, tools: Callable[[], Sequence[Tool]], guidance: str
    ) -> None:
        self._context = context
        self._member = context.member
        self._requests = requests
        self._tools = tools
        self._guidance = guidance
        self._calls = Calls(context)
        self._rounds = 0

    @property
    def has_rounds_left(self) -> bool:
        asked = self._member.setup.max_rounds
        most = self._context.settings.agents.max_rounds if asked is None else asked
        return not most or self._rounds < most

    async def until_answer(self) -> RunResult:
        if not self.has_rounds_left:
            self._rounds = 0  # a message came as it ended, and starts a new task
        while True:
            await self._context.permit.take()
            answer_open_calls(self._member)
            with self._context.step():
                try:
                    result = await self._round()
                finally:
                    self._requests.abandon()
                if result:
                    return result
                continue
            note_interruption(self._context)

    async def _round(self) -> RunResult | None:
        self._read_mail()
        tools = {tool.name: tool for tool in self._tools()}
        system = system_prompt(self._context, self._guidance, delegates="task" in tools or "team" in tools)
        if not self.has_rounds_left:
            return await self._close(system)
        reply = await self._requests.send(system, [tool.spec for tool in tools.values()])
        self._rounds += 1
        if not reply.calls:
            return RunResult("done", reply.text)
        # Permissions may have changed while the model was thinking.
        await self._calls.run(reply.calls, {tool.name: tool for tool in self._tools()})
        return None

    def _read_mail(self) -> None:
        for text in take_mail(self._context):
            self._member.say(Message("user", text))
            self._calls.reset()

    async def _close(self, system: str) -> RunResult:
        self._member.say(Message("user", CLOSING))
        try:
            report = (await self._requests.send(system, (), closing=True)).text
        except ModelError as error:
            self._context.notice(f"The closing request failed: {error}")
            report = ""
        return RunResult(
            "maxRounds", report or f"Stopped at the limit of {self._rounds} round{'s' * (self._rounds != 1)}."
        )


class TextLoop(ToolLoop):
    """For a model that cannot call tools: it is shown the files, and its edits are read from its text."""

    _corrections = 0

    async def _round(self) -> RunResult | None:
        context, member = self._context, self._member
        system = replies.instructions(context.writes)
        budget = (context.window or 0) * 3 // 2 - len(system)  # characters: half of the window
        own = "" if context.role.built_in else context.role.instructions.strip()
        for extra in filter(None, [own, self._guidance]):
            if len(extra) <= budget // 4 or extra is own:
                system, budget = f"{system}\n\n{extra}", budget - len(extra)
        if inbox := member.work.inbox:
            task = "\n\n".join([*member.work.notes, *inbox])
            shown = await to_thread.run_sync(replies.present, member.draft, task, budget, member.setup.focus)
            member.sync.judge_seen(shown := await context.masking.result(shown))
            member.note(inbox=member.work.inbox[len(inbox) :], notes=(), seen=member.sync.seen_to_store())
            member.say(Message("user", shown))
            self._corrections = 0
        reply = await self._requests.send(system, ())
        self._rounds += 1
        calls = await to_thread.run_sync(replies.calls_in, member.draft, reply.text) if context.writes else []
        results = await self._calls.run(calls, {tool.name: tool for tool in self._tools()}, replies=False)
        if not (faults := "\n".join(result.text for result in results if result.is_error)):
            return RunResult("done", reply.text)
        if not self.has_rounds_left:
            return RunResult("maxRounds", reply.text)
        if self._corrections == _TEXT_CORRECTIONS:
            raise StopRun("error", f"The model's edits could not be applied: {faults}")
        self._corrections += 1
        member.say(Message("user", f"This did not work:\n{faults}\nSend again only what failed, corrected."))
        return None
